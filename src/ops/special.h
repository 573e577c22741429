// Functions of floats that are formulas over the element-wise primitives.
#pragma once

#include "ops/elementwise.h"

namespace mind::ops {

// True for -0 too. A NaN's sign is not the same on every machine, so it counts as positive.
Value signbit(Value x);
Value copysign(Value magnitude, Value sign);
Value atan2(Value y, Value x);
Value hypot(Value a, Value b);
Value erfc(Value x);
Value lgamma(Value x);

}  // namespace mind::ops
