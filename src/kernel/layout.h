#pragma once

#include "base/dims.h"

namespace mind {

// Where the elements of a view lie, counted in elements from its first one. A stride may be zero
// (a broadcast) or negative (a reversal).
template <class Item>
struct LayoutOf {
  AxisList<Item> shape;
  AxisList<Item> strides;

  static LayoutOf dense(const AxisList<Item>& shape) { return {shape, dense_strides(shape)}; }

  // The same walk over the fewest axes: none of extent 1, and neighbours merged where they can be.
  LayoutOf collapsed() const;
  bool is_dense() const;
  bool operator==(const LayoutOf&) const = default;
};

using Layout = LayoutOf<int64_t>;
using SymbolicLayout = LayoutOf<Dim>;

}  // namespace mind
