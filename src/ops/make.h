// Tensors from nothing. None of them holds memory in proportion to its shape until it runs.
#pragma once

#include "ops/elementwise.h"

namespace mind::ops {

// A number is converted as in `Operand`; a tensor is cast and broadcast.
Value full(Builder& builder, const Shape& shape, Operand fill, DType dtype = DType::kF32);
Value zeros(Builder& builder, const Shape& shape, DType dtype = DType::kF32);
Value ones(Builder& builder, const Shape& shape, DType dtype = DType::kF32);
Value full_like(Value x, Operand fill);
Value zeros_like(Value x);

// Ones on the diagonal that is `offset` above the main one.
Value eye(Builder& builder, Dim rows, Dim columns, DType dtype = DType::kF32, Dim offset = 0);
// start, start + step, ... short of stop. Exact if all three are integers, and otherwise worked
// out in f64.
Value arange(Builder& builder, Scalar start, Scalar stop, Scalar step, DType dtype);
// The same for integers that may be symbolic. The step is not 0.
Value arange(Builder& builder, Dim start, Dim stop, int64_t step, DType dtype);
// 0, 1, ... count - 1
Value arange(Builder& builder, Dim count, DType dtype = DType::kI64);
// Both ends are included. They are numbers or scalar tensors.
Value linspace(Builder& builder, Operand start, Operand stop, Dim count, DType dtype = DType::kF32);
// Adds a last axis. An index outside [0, classes) gives a row of zeros.
Value one_hot(Value indices, Dim classes, DType dtype = DType::kF32);

}  // namespace mind::ops
