#pragma once

#include <optional>

#include "plan/plan.h"

namespace mind::plan {

inline constexpr BufferId kNoBuffer = ~BufferId{0};

// Where a tensor's elements are.
struct View {
  BufferId buffer = kNoBuffer;
  DType dtype = DType::kF32;
  int64_t offset = 0;  // In elements.
  Layout layout;

  static View dense(BufferId buffer, const TensorType& type) {
    return {buffer, type.dtype, 0, Layout::dense(type.shape)};
  }

  TensorType type() const { return {dtype, layout.shape}; }
  int64_t count() const { return layout.shape.product(); }
  // `extent` positions along an axis, from `start` on.
  View part(int axis, int64_t start, int64_t extent, int64_t step = 1) const;
  Argument argument() const { return {buffer, offset * size_of(dtype)}; }
};

Layout broadcast_layout(const Layout& layout, const Shape& shape);

// What a node that shares its operand's memory makes of that operand's view. It is empty for a
// reshape that strides cannot express.
std::optional<View> derive_view(const Node& node, View source);

}  // namespace mind::plan
