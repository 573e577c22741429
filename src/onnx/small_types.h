// ONNX's element types of under 16 bits, other than bytes. No dtype is that narrow, so a graph
// holds their values in a wider one, and a weight stays packed until something reads it.
#pragma once

#include "ir/builder.h"

namespace mind::onnx {

struct SmallType {
  enum class Specials : uint8_t {
    kNone,
    kInfinities,  // As IEEE 754 has them, with NaNs.
    kNan,         // Where all the bits are set.
    kNanForMinusZero,
  };

  int64_t element_type;
  DType carrier;
  int bits;
  double lowest;
  double highest;
  int mantissa_bits = 0;  // These three are a float's.
  int exponent_bias = 0;
  Specials specials = Specials::kNone;

  // `bytes` is a vector, with the first element in the lowest bits.
  Value decode(Value bytes, const Shape& shape) const;
  // As Cast does. `round_mode` counts only for a type that has no mantissa.
  Value convert(Value x, bool saturates = true, std::string_view round_mode = "up") const;
};

// Null for any other TensorProto.DataType.
const SmallType* find_small_type(int64_t element_type);

}  // namespace mind::onnx
