#include "cpu/quantized/narrow_weights.h"

namespace mind::cpu::quantized {

NarrowWeights::NarrowWeights(const PanelLayout& values, DType dtype, int64_t groups, int64_t blocks,
                             const WeightScales& scales, Isa isa, const ConstantWeights& weights)
    : count_(1 + scales.count()) {
  parts_[0] = Panels(values, {{groups}, {values.columns * values.column_stride}}, isa, weights);
  const ConstantWeights* constant = &weights;
  for (size_t i = 1; i < count_; ++i) {
    constant = constant->next;
    const int64_t size = i == 1 ? size_of(scales.dtype.value()) : 1;
    const PanelLayout layout{
        .element_size = size,
        .depth = blocks,
        .columns = values.columns,
        .step_stride = size,
        .column_stride = blocks * size,
        .lanes = values.lanes,
        .panel_columns = values.panel_columns,
        .cell_bytes = size,
        .flip = static_cast<uint8_t>(i == 2 && dtype == DType::kI8 ? 0x80 : 0)};
    parts_[i] = Panels(layout, {{groups}, {values.columns * layout.column_stride}}, isa, *constant);
  }
}

int64_t NarrowWeights::scratch_bytes() const {
  int64_t bytes = 0;
  for (size_t i = 0; i < count_; ++i) bytes += parts_[i].scratch_bytes();
  return bytes;
}

NarrowWeights::Panel NarrowWeights::panel(const KernelCall& call, int64_t group,
                                          int64_t first_column, std::byte* scratch) const {
  const std::byte* found[3] = {};
  for (size_t i = 0; i < count_; ++i) {
    found[i] = parts_[i].panel(call.arguments[i + 1], group, first_column, scratch);
    scratch += parts_[i].scratch_bytes();
  }
  return {found[0], found[1], found[2]};
}

}  // namespace mind::cpu::quantized
