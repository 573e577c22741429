#pragma once

#include "ops/elementwise.h"

namespace mind::ops {

Value softmax(Value x, int64_t axis = -1);
// With `precise`, it keeps the tiny logarithm of a probability that rounds to 1, at the cost of one
// more sum.
Value log_softmax(Value x, int64_t axis = -1, bool precise = false);
// `softmax` along the last axis, with the same bits, except that a row of nothing but -inf gives
// zeros and a gradient of zeros. Such a row is a query that may see no key.
Value masked_softmax(Value scores);

}  // namespace mind::ops
