#include "cpu/map/block_code.h"

#include <algorithm>

#include "cpu/map/row_input.h"
#include "cpu/prebuilt_loops.h"

namespace mind::cpu {
namespace {

using Kind = Instruction::Kind;

// For one element. It only decides how many threads a kernel takes.
double nanoseconds_of(ScalarOp op, DType dtype) {
  const bool divides = op == ScalarOp::kDiv || op == ScalarOp::kChainDiv || op == ScalarOp::kSqrt;
  const bool is_slowest =
      op == ScalarOp::kPow || op == ScalarOp::kRem || op == ScalarOp::kRandomBits;
  constexpr double kSimple = 0.004;
  constexpr double kFloatDivision = 0.02;
  constexpr double kIntegerDivision = 0.1;
  constexpr double kPolynomial = 0.05;
  constexpr double kSlowest = 0.15;
  double per_byte = kSimple;
  if (divides) per_byte = is_float(dtype) ? kFloatDivision : kIntegerDivision;
  if (is_polynomial(op)) per_byte = kPolynomial;
  if (is_slowest) per_byte = kSlowest;
  return per_byte * size_of(dtype);
}

}  // namespace

bool is_uniform(const Layout& layout) {
  return layout.shape.size() == 1 && layout.strides[0] == 0 && layout.shape[0] > 1;
}

// Time counts instructions. Output k, unless an instruction writes it, is copied at time
// `code.size() + k`.
class BlockCode::Compiler {
 public:
  Compiler(BlockCode& result, const MapSpec& spec, std::optional<KeptValue> kept, Isa isa)
      : result_(result),
        spec_(spec),
        kept_(kept),
        isa_(isa),
        places_(spec),
        code_size_(static_cast<int>(spec.code.size())),
        output_count_(static_cast<int>(spec.outputs.size()) + (kept ? 1 : 0)),
        values_(spec.code.size()) {}

  void compile() {
    find_uniform_values();
    find_last_uses();
    result_.steps_.reserve(code_size_ + output_count_);
    for (int time = 0; time < code_size_; ++time) {
      if (values_[time].last_use != kNone) define(time);
    }
    for (int k = 0; k < output_count_; ++k) {
      const auto [source, dtype] = output(k);
      if (values_[source].output == k) continue;
      const uint32_t from = values_[source].place;
      add_step(cast_step(from, spec_.code[source].dtype, output_place(k, code_size_ + k), dtype));
    }
    result_.steps_.insert(result_.steps_.end(), late_stores_.begin(), late_stores_.end());
  }

  std::vector<jit::PlaceKind> place_kinds() const {
    std::vector kinds(result_.place_count(), jit::PlaceKind::kRegister);
    std::fill_n(kinds.begin(), places_.first_register, jit::PlaceKind::kArgument);
    for (const Value& value : values_) {
      if (value.is_uniform && value.last_use != kNone)
        kinds[value.place] = jit::PlaceKind::kUniform;
    }
    for (size_t input = 0; input < spec_.inputs.size(); ++input) {
      const Layout& layout = spec_.inputs[input].layout;
      if (RowInput::suits(layout, isa_) && RowInput::repeats(layout)) {
        kinds[input] = jit::PlaceKind::kUniform;
      }
    }
    return kinds;
  }

 private:
  static constexpr int kNone = -1;

  struct Value {
    int last_use = kNone;
    int output = kNone;  // The one that its instruction writes.
    uint32_t place = 0;
    bool is_uniform = false;
    bool is_temporary = false;
  };

  static int size_class(DType dtype) { return __builtin_ctz(size_of(dtype)); }
  static std::span<const uint16_t> operands_of(const Instruction& instruction) {
    const size_t arity = instruction.kind == Kind::kApply ? info(instruction.op).arity : 0;
    return {instruction.operands.data(), arity};
  }

  bool is_kept(int k) const { return kept_ && k == output_count_ - 1; }
  KeptValue output(int k) const {
    return is_kept(k) ? *kept_ : KeptValue{spec_.outputs[k], spec_.code[spec_.outputs[k]].dtype};
  }

  void find_uniform_values() {
    for (int time = 0; time < code_size_; ++time) {
      const Instruction& instruction = spec_.code[time];
      bool uniform = instruction.kind != Kind::kIndex;
      if (instruction.kind == Kind::kLoad) {
        uniform = is_uniform(spec_.inputs[instruction.immediate].layout);
      }
      for (const uint16_t operand : operands_of(instruction))
        uniform &= values_[operand].is_uniform;
      values_[time].is_uniform = uniform;
    }
  }

  void find_last_uses() {
    for (int k = 0; k < output_count_; ++k) {
      const auto [source, dtype] = output(k);
      const Instruction& instruction = spec_.code[source];
      Value& value = values_[source];
      value.last_use = code_size_ + k;
      if (instruction.kind == Kind::kApply && instruction.dtype == dtype && !value.is_uniform &&
          value.output == kNone) {
        value.output = k;
      }
    }
    for (int time = code_size_ - 1; time >= 0; --time) {
      if (values_[time].last_use == kNone) continue;
      const Instruction& instruction = spec_.code[time];
      for (const uint16_t operand : operands_of(instruction)) {
        values_[operand].last_use = std::max(values_[operand].last_use, time);
      }
      if (instruction.kind == Kind::kLoad &&
          spec_.inputs[instruction.immediate].layout.is_dense()) {
        int& last_read = last_dense_read_[size_class(instruction.dtype)];
        last_read = std::max(last_read, values_[time].last_use);
      }
    }
  }

  void define(int time) {
    const Instruction& instruction = spec_.code[time];
    Value& value = values_[time];
    switch (instruction.kind) {
      case Kind::kLoad: value.place = instruction.immediate; break;
      case Kind::kIndex: value.place = places_.index; break;
      case Kind::kLiteral:
        value.place = new_register(instruction.dtype);
        result_.registers_.back().splat = plane_loops(isa_).splat(size_of(instruction.dtype));
        result_.registers_.back().literal = instruction.immediate;
        break;
      case Kind::kApply: apply(time); break;
    }
  }

  void apply(int time) {
    const Instruction& instruction = spec_.code[time];
    const auto operands = operands_of(instruction);
    const DType operand_dtype = spec_.code[operands.back()].dtype;
    BlockStep step{.op = instruction.op, .from = operand_dtype, .to = instruction.dtype};
    step.loop = instruction.op == ScalarOp::kCast
                    ? block_cast(isa_, operand_dtype, instruction.dtype)
                    : block_op(isa_, instruction.op, operand_dtype);
    step.operands.fill(values_[operands[0]].place);
    for (size_t i = 0; i < operands.size(); ++i) {
      step.operands[i] = values_[operands[i]].place;
      if (values_[operands[i]].last_use == time) release(operands[i]);
    }
    Value& value = values_[time];
    if (value.is_uniform) {
      step.result = value.place = new_register(instruction.dtype);
      result_.uniform_steps_.push_back(step);
      return;
    }
    value.is_temporary = value.output == kNone;
    step.result = value.place =
        value.is_temporary ? take_register(instruction.dtype) : output_place(value.output, time);
    add_step(step);
  }

  BlockStep cast_step(uint32_t source, DType from, uint32_t result, DType to) const {
    return {
        block_cast(isa_, from, to), {source, source, source}, result, ScalarOp::kCast, from, to};
  }

  void add_step(const BlockStep& step) {
    result_.steps_.push_back(step);
    result_.nanoseconds_ += nanoseconds_of(step.op, step.from);
  }

  // An output may be the memory of a dense input that is still to be read. It then waits in a
  // register until the end of the block.
  uint32_t output_place(int k, int time) {
    if (is_kept(k)) return places_.kept;
    const DType dtype = output(k).dtype;
    const uint32_t place = spec_.inputs.size() + k;
    if (last_dense_read_[size_class(dtype)] <= time) return place;
    const uint32_t held = take_register(dtype);
    late_stores_.push_back(cast_step(held, dtype, place, dtype));
    return held;
  }

  uint32_t new_register(DType dtype) {
    if (result_.registers_.empty()) result_.registers_.reserve(code_size_);
    result_.registers_.push_back({result_.register_bytes_});
    result_.register_bytes_ += size_of(dtype);
    return result_.place_count() - 1;
  }

  // Place 0 is never a register, so it ends a list of free ones.
  uint32_t take_register(DType dtype) {
    uint32_t& first_free = first_free_[size_class(dtype)];
    const uint32_t place = first_free;
    if (place == 0) return new_register(dtype);
    first_free = result_.registers_[place - places_.first_register].next_free;
    return place;
  }

  void release(uint16_t operand) {
    Value& value = values_[operand];
    if (!value.is_temporary) return;
    value.is_temporary = false;
    uint32_t& first_free = first_free_[size_class(spec_.code[operand].dtype)];
    result_.registers_[value.place - places_.first_register].next_free = first_free;
    first_free = value.place;
  }

  BlockCode& result_;
  const MapSpec& spec_;
  std::optional<KeptValue> kept_;
  Isa isa_;
  Places places_;
  int code_size_;
  int output_count_;
  std::vector<Value> values_;
  std::vector<BlockStep> late_stores_;
  int last_dense_read_[4] = {};
  uint32_t first_free_[4] = {};
};

BlockCode::BlockCode(const MapSpec& spec, std::optional<KeptValue> kept, const Target& target)
    : first_register_(Places(spec).first_register) {
  Compiler compiler(*this, spec, kept, target.isa);
  compiler.compile();
  if (target.prebuilt_loops) {
    generated_ = target.prebuilt_loops->find({spec, kept, compiler.place_kinds()}, target.isa);
  }
  if (generated_) {
    // A prebuilt loop reads only the arguments, and holds all else in the CPU's registers.
    registers_.clear();
    uniform_steps_.clear();
    register_bytes_ = 0;
    return;
  }
  // A short map with a tail is quicker on the precompiled loops.
  constexpr int64_t kShortestWithTail = 128;
  const bool is_of_use =
      spec.count >= kShortestWithTail || jit::single_trips(spec.count, target.isa) == 0;
  if (target.tier > 0 && is_of_use) {
    generated_ =
        jit::GeneratedCode::compile(steps_, compiler.place_kinds(), spec.count, target.isa);
  }
}

}  // namespace mind::cpu
