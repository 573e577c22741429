// Reductions, scans and sorts. No axes means all, and negative axes count from the end.
#pragma once

#include "ops/elementwise.h"

namespace mind::ops {

// sum, prod and cumsum of bools or of integers under 32 bits give i64.
Value sum(Value x, const Dims& axes = {}, bool keepdims = false);
Value prod(Value x, const Dims& axes = {}, bool keepdims = false);
Value max(Value x, const Dims& axes = {}, bool keepdims = false);
Value min(Value x, const Dims& axes = {}, bool keepdims = false);
// The maximum or minimum with the axes kept, which for no elements is the dtype's limit.
Value extreme(bool is_max, Value x, const Dims& axes);
Value any(Value x, const Dims& axes = {}, bool keepdims = false);
Value all(Value x, const Dims& axes = {}, bool keepdims = false);
// Over several axes, the flat position among those axes.
Value argmax(Value x, const Dims& axes = {}, bool keepdims = false);
Value argmin(Value x, const Dims& axes = {}, bool keepdims = false);

// mean and variance of bools or integers give f32.
Value mean(Value x, const Dims& axes = {}, bool keepdims = false);
// Divides by the count less `ddof`.
Value variance(Value x, const Dims& axes = {}, bool keepdims = false, Dim ddof = 0);
// The square root that ends a norm or a standard deviation. Its gradient at 0 is 0, where that of
// `sqrt` is infinite and would make NaN of the squares' zero gradient.
Value root_of_squares(Value squares);
Value logsumexp(Value x, const Dims& axes = {}, bool keepdims = false);

// Sums over the axes along which `shape` would be broadcast to the shape of x.
Value sum_to(Value x, const Shape& shape);

Value cumsum(Value x, int64_t axis, bool reverse = false);

// Stable. NaN counts as the largest.
Value argsort(Value x, int64_t axis = -1, bool descending = false);
Value sort(Value x, int64_t axis = -1, bool descending = false);

struct TopK {
  Value values;
  Value indices;
};
TopK top_k(Value x, Dim k, int64_t axis = -1, bool largest = true);

}  // namespace mind::ops
