#include <initializer_list>

#include "base/error.h"
#include "cpu/loop/emitter.h"

namespace mind::cpu::loop {
namespace {

// rax, rcx, rdx and rbx have the numbers of `Integer`.
int number(Integer reg) { return static_cast<int>(reg); }

class X86Emitter final : public Emitter {
 public:
  X86Emitter() {
    put({0xf3, 0x0f, 0x1e, 0xfa, 0x53, 0x48, 0x89, 0xfb});
  }  // endbr64; push rbx; mov rbx, rdi

  void load_float(int to, Address from, int size) override {
    vex(scalar(size), k0f, 0x10, to, 0, 0);
    memory(to, from);
  }

  void store_float(int from, Address to, int size) override {
    vex(scalar(size), k0f, 0x11, from, 0, 0);
    memory(from, to);
  }

  void load_integer(Integer to, Address from, int size) override {
    if (size == 8) put({0x48});
    size >= 4 ? put({0x8b}) : put({0x0f, size == 1 ? 0xb6 : 0xb7});  // mov or movzx
    memory(number(to), from);
  }

  void store_integer(Integer from, Address to, int size) override {
    if (size == 8 || size == 2) put({size == 8 ? 0x48 : 0x66});
    put({size == 1 ? 0x88 : 0x89});
    memory(number(from), to);
  }

  void move_float(int to, int from) override { registers(kNoPrefix, k0f, 0x28, to, 0, from); }
  void float_to_integer(Integer to, int from) override {
    registers(k66, k0f, 0x7e, from, 0, number(to), true);
  }
  void integer_to_float(int to, Integer from) override {
    registers(k66, k0f, 0x6e, to, 0, number(from), true);
  }

  void float_operation(Opcode op, int size, int to, int a, int b, int c) override {
    using enum Opcode;
    switch (op) {
      case kAdd: return registers(scalar(size), k0f, 0x58, to, a, b);
      case kMul: return registers(scalar(size), k0f, 0x59, to, a, b);
      case kSub: return registers(scalar(size), k0f, 0x5c, to, a, b);
      case kDiv: return registers(scalar(size), k0f, 0x5e, to, a, b);
      case kSqrt: return registers(scalar(size), k0f, 0x51, to, a, a);
      case kFloatAnd: return registers(kNoPrefix, k0f, 0x54, to, a, b);
      case kFloatXor: return registers(kNoPrefix, k0f, 0x57, to, a, b);
      case kConvert: return registers(scalar(size == 8 ? 4 : 8), k0f, 0x5a, to, a, a);
      case kFma: return multiply_add(size, to, a, b, c);
      case kFromInteger:
        // Clearing the register first keeps this from waiting for its old value.
        registers(kNoPrefix, k0f, 0x57, to, to, to);
        return registers(scalar(size), k0f, 0x2a, to, to, 0, true);
      default: return compare(op, size, a, b);
    }
  }

  void integer_operation(Opcode op) override {
    using enum Opcode;
    switch (op) {
      case kIntegerAdd: return put({0x48, 0x01, 0xc8});
      case kIntegerSub: return put({0x48, 0x29, 0xc8});
      case kIntegerMul: return put({0x48, 0x0f, 0xaf, 0xc1});
      case kAnd: return put({0x48, 0x21, 0xc8});
      case kOr: return put({0x48, 0x09, 0xc8});
      case kXor: return put({0x48, 0x31, 0xc8});
      case kSignExtend: return put({0x48, 0x63, 0xc0});
      case kSelect:
        return put({0x85, 0xd2, 0x48, 0x0f, 0x44, 0xc1});  // test edx, edx; cmovz rax, rcx
      default:
        MIND_CHECK(op == kIntegerLess || op == kUnsignedLess || op == kIntegerEqual);
        put({0x48, 0x39, 0xc8, 0x0f,
             op == kIntegerLess    ? 0x9c
             : op == kUnsignedLess ? 0x92
                                   : 0x94,
             0xc0});
        return widen_bool();
    }
  }

  void call(int32_t argument) override {
    put({0x48, 0x89, 0xcf, 0xbe});  // mov rdi, rcx; mov esi, argument
    put_word(argument);
    put({0xff, 0xd0});
    widen_bool();
  }

  void start_trip() override { trip_ = code_.size(); }

  void return_unless(int32_t result) override {
    put({0x85, 0xc0, 0x0f, 0x84});  // test eax, eax; jz
    put_word(0);
    exits_.emplace_back(code_.size(), result);
  }

  void repeat_if() override {
    put({0x85, 0xc0, 0x0f, 0x85});
    put_word(static_cast<int32_t>(trip_ - (code_.size() + 4)));
  }

  std::string finish() override {
    leave(0);
    for (const auto& [end, result] : exits_) {
      const size_t distance = code_.size() - end;
      for (size_t i = 0; i < 4; ++i) code_[end - 4 + i] = static_cast<char>(distance >> 8 * i);
      leave(result);
    }
    return std::move(code_);
  }

 private:
  enum Prefix : uint8_t { kNoPrefix, k66, kF3, kF2 };
  enum OpcodeMap : uint8_t { k0f = 1, k0f38 = 2 };

  static Prefix scalar(int size) { return size == 8 ? kF2 : kF3; }

  void put(std::initializer_list<int> bytes) {
    for (const int byte : bytes) code_ += static_cast<char>(byte);
  }
  void put_word(int32_t word) { put({word, word >> 8, word >> 16, word >> 24}); }

  void vex(Prefix prefix, OpcodeMap map, int opcode, int reg, int source, int last,
           bool is_wide = false) {
    const int high_reg = reg < 8 ? 0x80 : 0, rest = (~source & 15) << 3 | prefix;
    if (map == k0f && last < 8 && !is_wide) return put({0xc5, high_reg | rest, opcode});
    put({0xc4, high_reg | 0x40 | (last < 8 ? 0x20 : 0) | map, (is_wide ? 0x80 : 0) | rest, opcode});
  }

  void registers(Prefix prefix, OpcodeMap map, int opcode, int reg, int source, int last,
                 bool is_wide = false) {
    vex(prefix, map, opcode, reg, source, last, is_wide);
    put({0xc0 | (reg & 7) << 3 | (last & 7)});
  }

  void memory(int reg, Address address) {
    const int operands = (reg & 7) << 3 | number(address.base);
    if (address.offset < 128) return put({0x40 | operands, address.offset});
    put({0x80 | operands});
    put_word(address.offset);
  }

  // The instruction overwrites a factor or the addend.
  void multiply_add(int size, int to, int a, int b, int c) {
    if (to == a || to == b) return registers(k66, k0f38, 0xa9, to, to == a ? b : a, c, size == 8);
    if (to != c) move_float(to, c);
    registers(k66, k0f38, 0xb9, to, a, b, size == 8);
  }

  // It compares b with a, since a NaN sets the flags of "below" and "equal".
  void compare(Opcode op, int size, int a, int b) {
    MIND_CHECK(compares_floats(op));
    registers(size == 8 ? k66 : kNoPrefix, k0f, 0x2e, b, 0, a);
    if (op == Opcode::kEqual) {
      put({0x0f, 0x94, 0xc0, 0x0f, 0x9b, 0xc1, 0x20, 0xc8});  // sete al; setnp cl; and al, cl
    } else {
      put({0x0f, op == Opcode::kLess ? 0x97 : 0x93, 0xc0});  // seta or setae
    }
    widen_bool();
  }

  void widen_bool() { put({0x0f, 0xb6, 0xc0}); }

  void leave(int32_t result) {
    put({0xb8});
    put_word(result);
    put({0x5b, 0xc3});  // pop rbx; ret
  }

  std::string code_;
  size_t trip_ = 0;
  std::vector<std::pair<size_t, int32_t>> exits_;  // Where each jump ends, and its result.
};

}  // namespace

std::unique_ptr<Emitter> x86_emitter() { return std::make_unique<X86Emitter>(); }

}  // namespace mind::cpu::loop
