#pragma once

#include "ops/elementwise.h"

namespace mind::ops {

// The square root that ends a norm or a standard deviation. Its gradient at 0 is 0, where that of
// `sqrt` is infinite and would make NaN of the squares' zero gradient.
// A product, because a gradient that has passed through a `where` makes later matmuls check it.
inline Value root_of_squares(Value squares) {
  return sqrt(squares) * cast(ne(squares, 0), squares.dtype());
}

}  // namespace mind::ops
