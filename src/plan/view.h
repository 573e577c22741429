#pragma once

#include <optional>

#include "plan/plan.h"

namespace mind::plan {

inline constexpr BufferId kNoBuffer = ~BufferId{0};

// Where a tensor's elements are.
struct View {
  BufferId buffer = kNoBuffer;
  DType dtype = DType::kF32;
  Dim offset;  // In elements.
  SymbolicLayout layout;

  static View dense(BufferId buffer, const TensorType& type) {
    return {buffer, type.dtype, 0, SymbolicLayout::dense(type.shape)};
  }

  TensorType type() const { return {dtype, layout.shape}; }
  Dim count() const { return layout.shape.product(); }
  // `extent` positions along an axis, from `start` on.
  View part(int axis, Dim start, Dim extent, Dim step = 1) const;
  Argument argument() const { return {buffer, (offset * size_of(dtype)).word()}; }
};

SymbolicLayout broadcast_layout(const SymbolicLayout& layout, const Shape& shape);

// Until a plan is bound, its sizes and offsets hold the words of extents: see binding.h.
inline Dims words_of(const Shape& shape) {
  Dims words;
  for (const Dim extent : shape) words.push_back(extent.word());
  return words;
}
inline AxisSplit split_words(const Shape& shape, int first, int last) {
  return {shape.product(0, first).word(), shape.product(first, last).word(),
          shape.product(last, shape.size()).word()};
}
inline AxisSplit split_words(const Shape& shape, int axis) {
  return split_words(shape, axis, axis + 1);
}

// What a node that shares its operand's memory makes of that operand's view. It is empty for a
// reshape that strides cannot express.
std::optional<View> derive_view(const Node& node, View source);

}  // namespace mind::plan
