// Quantised tensors and their products. docs/reference/numerics.md defines the arithmetic.
#pragma once

#include "ops/conv.h"

namespace mind::ops {

// The kernels take blocks of a multiple of this many elements, or whole rows.
inline constexpr int64_t kBlockUnit = 8;

// It stands for (value - zero point) * scale, with one scale for each block of the last axis.
// Values are u8 or i8. With 4 bits each u8 holds two, the first in its low half.
struct QuantizedTensor {
  Value values;
  Value scales;       // Null where the values are 16-bit floats.
  Value zero_points;  // In the values' dtype, one in each byte. Null for the middle of their range.
  int bits = 8;
  int64_t block = 0;
};

// Symmetric, from the largest magnitude in each block. A block of 0 is the default for the width.
QuantizedTensor quantize(Value x, int bits, int64_t block = 0);
// In f32.
Value dequantize(const QuantizedTensor& tensor);
// The values less their zero points, in f32. With a block of 0 the zero points broadcast.
Value centred_values(const QuantizedTensor& tensor);
Value zero_points_of(const QuantizedTensor& tensor);

// Along the last axis, between a u8 for each number of `bits` and several in each u8.
Value unpack_bits(Value bytes, int bits);
Value pack_nibbles(Value numbers);
// Splits the last axis into blocks, and fills the last of those with zeros.
Value in_blocks(Value x, int64_t block);

// i8 values, and a scale for each row of the last axis, which is kept.
std::pair<Value, Value> round_activations(Value x);

// x times the transpose of a matrix of weights.
Value quantized_matmul(Value x, QuantizedTensor weights, bool rounds_activations);

// The exact product of 8-bit operands less their zero points, which may be null. It is i32, or i64
// where it has too many terms for that. A zero point is a scalar, or else one for each row of `a`
// or each column of `b`, in a shape that broadcasts.
Value integer_matmul(Value a, Value b, Value a_zero, Value b_zero);
Value integer_conv(Value image, Value filter, Value image_zero, Value filter_zero,
                   const ConvGeometry& geometry);

}  // namespace mind::ops
