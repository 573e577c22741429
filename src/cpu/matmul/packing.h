// The packed form of a right operand: for each block of kChainLength rows, its panels one after
// another, each stored row by row. The tail's rows are padded to whole vectors.
#pragma once

#include <memory>
#include <vector>

#include "cpu/kernel.h"
#include "cpu/offset_of.h"
#include "cpu/simd/gemm.h"
#include "kernel/layout.h"

namespace mind::cpu::gemm {

// A k x n matrix without its address. Strides are in bytes.
struct RightShape {
  int64_t k = 0;
  int64_t n = 0;
  int64_t step_stride = 0;
  int64_t column_stride = 0;
};

inline int64_t packed_bytes(const Loops& loops, int64_t depth, int64_t columns) {
  return depth * ((columns + loops.lanes - 1) & -loops.lanes) * loops.element_size;
}

// Packs one block of at most kChainLength rows.
void pack_block(const Loops& loops, const Source& from, int64_t depth, int64_t columns,
                std::byte* to);

void pack_matrix(const Loops& loops, const std::byte* from, const RightShape& shape, std::byte* to);

// Whether the walk, whose strides are in bytes, meets each element of the constant once.
bool covers_once(const Constant& constant, const Layout& walk);

// `Constant::packed`, for a `pack` that is given the weights' own first element.
PackedWeights share_packed(const ConstantWeights& weights, Packing packing);

// Packs a matrix for each offset of `batch`, whose strides are in bytes, one after another. The
// result is shared.
PackedWeights pack_shared(const Loops& loops, const ConstantWeights& weights,
                          const RightShape& shape, const Layout& batch);

// For f32. Only then may the zeros of the other operand be skipped.
bool are_finite(const std::byte* weights, const RightShape& shape);

}  // namespace mind::cpu::gemm
