#include <bit>

#include "base/error.h"
#include "cpu/loop/emitter.h"

namespace mind::cpu::loop {
namespace {

// x0 to x2, and x19, which a call keeps.
uint32_t number(Integer reg) { return reg == Integer::kFrame ? 19 : static_cast<uint32_t>(reg); }
// v16 to v31, which need no saving.
uint32_t vector(int reg) { return 16 + static_cast<uint32_t>(reg); }

class ArmEmitter final : public Emitter {
 public:
  // bti c; stp x19, x30, [sp, -16]!; mov x19, x0
  ArmEmitter() : code_{0xd503245f, 0xa9bf7bf3, 0xaa0003f3} {}

  void load_float(int to, Address from, int size) override {
    access(0x3d400000, vector(to), from, size);
  }
  void store_float(int from, Address to, int size) override {
    access(0x3d000000, vector(from), to, size);
  }
  void load_integer(Integer to, Address from, int size) override {
    access(0x39400000, number(to), from, size);
  }
  void store_integer(Integer from, Address to, int size) override {
    access(0x39000000, number(from), to, size);
  }

  void move_float(int to, int from) override { put(0x1e604000, vector(to), vector(from)); }
  void float_to_integer(Integer to, int from) override {
    put(0x9e660000, number(to), vector(from));
  }
  void integer_to_float(int to, Integer from) override {
    put(0x9e670000, vector(to), number(from));
  }

  void float_operation(Opcode op, int size, int to, int a, int b, int c) override {
    using enum Opcode;
    const uint32_t type = size == 8 ? 1 << 22 : 0;
    const auto binary = [&](uint32_t word) { put(word, vector(to), vector(a), vector(b)); };
    switch (op) {
      case kMul: return binary(0x1e200800 | type);
      case kDiv: return binary(0x1e201800 | type);
      case kAdd: return binary(0x1e202800 | type);
      case kSub: return binary(0x1e203800 | type);
      case kFma: return binary(0x1f000000 | type | vector(c) << 10);
      case kFloatAnd: return binary(0x0e201c00);
      case kFloatXor: return binary(0x2e201c00);
      case kSqrt: return put(0x1e21c000 | type, vector(to), vector(a));
      case kConvert: return put(size == 8 ? 0x1e22c000 : 0x1e624000, vector(to), vector(a));
      case kFromInteger: return put(0x9e220000 | type, vector(to), 0);
      default:
        MIND_CHECK(compares_floats(op));
        put(0x1e202000 | type, 0, vector(a), vector(b));
        return set_if(op == kLess ? kMinus : op == kLessEqual ? kLowerOrSame : kIsEqual);
    }
  }

  void integer_operation(Opcode op) override {
    using enum Opcode;
    switch (op) {
      case kIntegerAdd: return put(0x8b000000, 0, 0, 1);
      case kIntegerSub: return put(0xcb000000, 0, 0, 1);
      case kIntegerMul: return put(0x9b007c00, 0, 0, 1);
      case kAnd: return put(0x8a000000, 0, 0, 1);
      case kOr: return put(0xaa000000, 0, 0, 1);
      case kXor: return put(0xca000000, 0, 0, 1);
      case kSignExtend: return put(0x93407c00);
      case kSelect:
        put(0x7100005f);                  // cmp w2, 0
        return put(0x9a801000, 0, 0, 1);  // csel x0, x0, x1, ne
      default:
        MIND_CHECK(op == kIntegerLess || op == kUnsignedLess || op == kIntegerEqual);
        put(0xeb01001f);  // cmp x0, x1
        return set_if(op == kIntegerLess ? kSignedLess : op == kUnsignedLess ? kLower : kIsEqual);
    }
  }

  void call(int32_t argument) override {
    put(0xaa0003e2);  // mov x2, x0
    put(0xaa0103e0);  // mov x0, x1
    set(1, argument);
    put(0xd63f0040);  // blr x2
    put(0x12001c00);  // and w0, w0, 255
  }

  void start_trip() override { trip_ = code_.size(); }

  void return_unless(int32_t result) override {
    exits_.emplace_back(code_.size(), result);
    put(0x34000000);  // cbz w0
  }

  void repeat_if() override { put(0x35000000 | distance(code_.size(), trip_)); }

  std::string finish() override {
    leave(0);
    for (const auto& [jump, result] : exits_) {
      code_[jump] |= distance(jump, code_.size());
      leave(result);
    }
    return {reinterpret_cast<const char*>(code_.data()), code_.size() * sizeof(uint32_t)};
  }

 private:
  enum Condition : uint8_t {
    kIsEqual = 0,
    kLower = 3,
    kMinus = 4,
    kLowerOrSame = 9,
    kSignedLess = 11
  };

  static uint32_t distance(size_t from, size_t to) {
    return static_cast<uint32_t>((to - from) & 0x7ffff) << 5;
  }

  void put(uint32_t word, uint32_t to = 0, uint32_t a = 0, uint32_t b = 0) {
    code_.push_back(word | b << 16 | a << 5 | to);
  }

  void access(uint32_t word, uint32_t reg, Address address, int size) {
    const auto shift = static_cast<uint32_t>(std::countr_zero(static_cast<uint32_t>(size)));
    put(word | shift << 30 | static_cast<uint32_t>(address.offset) >> shift << 10, reg,
        number(address.base));
  }

  void set_if(Condition condition) { put(0x1a9f07e0 | (condition ^ 1U) << 12); }

  void set(uint32_t reg, int32_t value) {
    MIND_CHECK(value >= 0 && value <= UINT16_MAX);
    put(0x52800000 | static_cast<uint32_t>(value) << 5, reg);
  }

  void leave(int32_t result) {
    set(0, result);
    put(0xa8c17bf3);  // ldp x19, x30, [sp], 16
    put(0xd65f03c0);
  }

  std::vector<uint32_t> code_;
  size_t trip_ = 0;
  std::vector<std::pair<size_t, int32_t>> exits_;
};

}  // namespace

std::unique_ptr<Emitter> arm_emitter() { return std::make_unique<ArmEmitter>(); }

}  // namespace mind::cpu::loop
