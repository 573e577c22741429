#pragma once

#include "base/dims.h"

namespace mind::cpu {

// Where flat position `index` of a strided view lies, in the unit of the strides.
inline int64_t offset_of(const Dims& shape, const Dims& strides, int64_t index) {
  int64_t offset = 0;
  for (int axis = shape.size() - 1; axis > 0; --axis) {
    offset += index % shape[axis] * strides[axis];
    index /= shape[axis];
  }
  return shape.empty() ? 0 : offset + index * strides[0];
}

}  // namespace mind::cpu
