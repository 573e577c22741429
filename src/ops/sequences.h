// Functions of the neighbours along one axis.
#pragma once

#include "ops/elementwise.h"

namespace mind::ops {

// Of bools or of integers under 32 bits, it gives i64.
Value cumprod(Value x, int64_t axis);
// The shift is an integer or an integer scalar.
Value roll(Value x, Operand shift, int64_t axis);

}  // namespace mind::ops
