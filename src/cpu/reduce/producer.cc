#include "cpu/reduce/producer.h"

#include "cpu/work_split.h"

namespace mind::cpu {
namespace {

// Null unless the value is a load, and no output could overwrite it before it is read.
const Layout* layout_read_in_place(const MapSpec& map, uint16_t value) {
  const Instruction& source = map.code[value];
  const bool is_load = source.kind == Instruction::Kind::kLoad;
  return is_load && map.outputs.empty() ? &map.inputs[source.immediate].layout : nullptr;
}

}  // namespace

Producer::Producer(const MapSpec& map, uint16_t value, DType dtype, const Target& target)
    : element_size_(size_of(dtype)), nanoseconds_(kNanosecondsPerByte * element_size_) {
  if (map.code[value].dtype == dtype) {
    const Layout* layout = layout_read_in_place(map, value);
    if (layout != nullptr && (layout->is_dense() || layout->strides.back() == 1)) {
      argument_ = map.code[value].immediate;
      if (layout->is_dense()) return;
      view_.emplace(target.isa, element_size_, *layout);
      constexpr double kAccesses = 3;  // A view is read, copied, and read again.
      nanoseconds_ *= kAccesses;
      return;
    }
    const auto stored = std::find(map.outputs.begin(), map.outputs.end(), value);
    if (stored != map.outputs.end()) argument_ = map.inputs.size() + (stored - map.outputs.begin());
  }
  std::optional<KeptValue> kept;
  if (argument_ == kComputed) kept = {value, dtype};
  nanoseconds_ += program_.emplace(map, kept, target).nanoseconds();
}

std::optional<std::array<size_t, 2>> find_factors(const ReduceSpec& spec) {
  const Instruction& product = spec.producer.code[spec.value];
  if (product.kind != Instruction::Kind::kApply || product.op != ScalarOp::kMul) return {};
  std::array<size_t, 2> factors;
  for (size_t i = 0; i < factors.size(); ++i) {
    const Layout* layout = layout_read_in_place(spec.producer, product.operands[i]);
    if (layout == nullptr || !layout->is_dense()) return {};
    factors[i] = spec.producer.code[product.operands[i]].immediate;
  }
  return factors;
}

std::optional<uint16_t> find_square_root(const ReduceSpec& spec) {
  const Instruction& product = spec.producer.code[spec.value];
  const bool is_square = product.kind == Instruction::Kind::kApply &&
                         product.op == ScalarOp::kMul && product.operands[0] == product.operands[1];
  if (!is_square || std::ranges::count(spec.producer.outputs, spec.value) != 0) return {};
  return product.operands[0];
}

}  // namespace mind::cpu
