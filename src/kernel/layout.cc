#include "kernel/layout.h"

namespace mind {

template <class Item>
LayoutOf<Item> LayoutOf<Item>::collapsed() const {
  LayoutOf result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (!result.shape.empty() && surely_equal(result.strides.back(), shape[axis] * strides[axis])) {
      result.shape.back() *= shape[axis];
      result.strides.back() = strides[axis];
    } else {
      result.shape.push_back(shape[axis]);
      result.strides.push_back(strides[axis]);
    }
  }
  return result;
}

template <class Item>
bool LayoutOf<Item>::is_dense() const {
  Item expected = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    if (strides[axis] != expected && shape[axis] != 1) return shape.product() == 0;
    expected *= shape[axis];
  }
  return true;
}

template struct LayoutOf<int64_t>;
template struct LayoutOf<Dim>;

}  // namespace mind
