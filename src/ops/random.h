// Counter-based random numbers: an element depends only on the key and on its flat position.
// A key is a scalar of any integer dtype, known now or at run time.
#pragma once

#include "ops/elementwise.h"

namespace mind::ops {

inline constexpr uint64_t kDefaultSeed = 0;

Value random_key(Builder& builder, uint64_t seed = kDefaultSeed);
// A new key for each value of an integer counter, such as a step or the number of a layer.
Value fold_in(Value key, Operand counter);

Value random_bits(Value key, const Shape& shape);
// In [0, 1).
Value random_uniform(Value key, const Shape& shape, DType dtype = DType::kF32);
// Mean 0 and standard deviation 1.
Value random_normal(Value key, const Shape& shape, DType dtype = DType::kF32);
// In [low, high).
Value random_integers(Value key, const Shape& shape, int64_t low, int64_t high,
                      DType dtype = DType::kI64);
Value random_permutation(Value key, Dim count);

// Zeroes each element with probability `rate`, and scales the rest by 1 / (1 - rate).
Value dropout(Value x, Operand rate, Value key);

}  // namespace mind::ops
