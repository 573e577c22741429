// The panels of narrow values, with those of their scales and zero points.
#pragma once

#include "cpu/quantized/panels.h"
#include "kernel/quantized_specs.h"

namespace mind::cpu::quantized {

class NarrowWeights {
 public:
  struct Panel {
    const std::byte* words;
    const std::byte* scales;
    const std::byte* zero_points;  // Unsigned, or null.
  };

  NarrowWeights() = default;
  // The scales and zero points have a row of `blocks` for each column of each of `groups` matrices,
  // which lie side by side.
  NarrowWeights(const PanelLayout& values, DType dtype, int64_t groups, int64_t blocks,
                const WeightScales& scales, Isa isa, const ConstantWeights& weights);

  const Panels& values() const { return parts_[0]; }
  bool has_packed(size_t argument) const {
    return argument >= 1 && argument <= count_ && parts_[argument - 1].is_packed();
  }
  // The position of the argument after them.
  size_t result_argument() const { return count_ + 1; }
  int64_t scratch_bytes() const;
  Panel panel(const KernelCall& call, int64_t group, int64_t first_column,
              std::byte* scratch) const;

 private:
  Panels parts_[3];
  size_t count_ = 0;
};

inline PanelLayout layout_of(const NarrowMatMulSpec& spec) {
  const int64_t size = size_of(spec.dtype);
  return {.element_size = size,
          .depth = spec.bits == 4 ? spec.k / 2 : spec.k,
          .columns = spec.n,
          .step_stride = spec.strides[1] * size,
          .column_stride = spec.strides[0] * size};
}

// For activations that are rounded to 8 bits.
std::unique_ptr<Kernel> prepare_block_product(const NarrowMatMulSpec& spec, const Target& target,
                                              const ConstantWeights& weights);

}  // namespace mind::cpu::quantized
