// A QDQ model says in floats what it means in integers: DequantizeLinear, an ordinary operator, and
// QuantizeLinear. So the stager remembers what each dequantised value was made from, and the
// operators here work on that. docs/reference/onnx.md defines the arithmetic.
#pragma once

#include <unordered_map>

#include "onnx/operator.h"

namespace mind::onnx {

// It stands for (values - zero) * scale.
struct Quantized {
  static constexpr int kWhole = -1;

  Value values;
  Value scale;
  Value zero;         // It may be null.
  int axis = kWhole;  // Otherwise the two are lists along this axis, or with a block, of full rank.
  int64_t block = 0;
  Value excess;  // Of sums: in f32, the biases along the last axis in memory that could pass i32.
  bool is_rectified = false;  // A relu follows the scale.
  // For a matrix of 4 bits: unsigned and packed, with the blocks along its rows. `zero_shift` has
  // been added to them.
  Value nibbles;
  int zero_shift = 0;
};

// The sum of two tensors of bytes that have one scale each.
struct QuantizedSum {
  Quantized terms[2];
  bool is_rectified = false;
};

// From a node's inputs, checked. The parameters may be lists along `axis`.
Quantized quantized_input(const NodeView& node, size_t values, size_t scale, size_t zero,
                          int64_t axis = 1, int64_t block = 0);
// Its parameters, checked, for a tensor like `x`.
Quantized parameters_for(Value x, Value scale, Value zero, int64_t axis, int64_t block);

Value dequantize(const Quantized& form, DType dtype = DType::kF32);
// With the parameters of `form`. The division is in `precision`.
Value quantize(Value x, const Quantized& form, DType dtype, DType precision = DType::kF32,
               const SmallType* small = nullptr);
// Sums to integers with one multiplication. `to` is for the whole tensor.
Value requantize(const Quantized& sums, const Quantized& to, DType dtype);

Value requantize(const QuantizedSum& sum, const Quantized& to, DType dtype);

// The exact sums of two tensors of bytes, of which the first has one scale. The bias is in the
// units of the sums, or null.
Quantized integer_matmul(const NodeView& node, const Quantized& a, const Quantized& b,
                         Value bias = {});
Quantized integer_conv(const NodeView& node, const Quantized& image, const Quantized& filter,
                       Value bias = {});
Quantized transposed(Quantized matrix);

// What the f32 values of one graph have been made from.
struct QuantizedForms {
  std::unordered_map<NodeId, Quantized> tensors;
  std::unordered_map<NodeId, QuantizedSum> sums;

  const Quantized* find(Value value) const;
};

// Null unless the step has quantised inputs that it can take as they are.
Value stage_on_quantized(const NodeView& node, const Step& step);
// Remembers what the step's result, which was staged in floats, is a sum of.
void note_quantized_sum(const NodeView& node, const Step& step, Value result);

}  // namespace mind::onnx
