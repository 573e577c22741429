// What ONNX's own quantisation operators share with those of com.microsoft.
#pragma once

#include "onnx/qdq.h"

namespace mind::onnx {

Results quantize_linear(const NodeView& node);
Results dequantize_linear(const NodeView& node);
Results linear_conv(const NodeView& node);
// DynamicQuantizeLinear.
Quantized quantize_by_range(Value x);
// A scale or zero point of a product's operand, which may have one for each row or each column.
Value of_rows(Value parameter);
Value of_columns(Value parameter);
// Sums that were split, as the i32 that an operator promises.
Value in_32_bits(Value sums);

}  // namespace mind::onnx
