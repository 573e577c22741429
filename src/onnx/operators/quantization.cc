#include "onnx/operators/quantization.h"

#include "onnx/layout.h"
#include "onnx/operators/windows.h"
#include "onnx/small_types.h"
#include "ops/ops.h"
#include "ops/quantization.h"
#include "ops/support.h"

namespace mind::onnx {

using namespace ops;

Results quantize_linear(const NodeView& node) {
  const DType precision =
      node.dtype("precision", is_float(node[1].dtype()) ? node[1].dtype() : DType::kF32);
  const DType dtype = node.dtype("output_dtype", node.has(2) ? node[2].dtype() : DType::kU8);
  const SmallType* const small = node.small_output_type();
  require(!node.has(2) || (node[2].dtype() == dtype && node.small_type(2) == small),
          "output_dtype is not that of the zero point");
  const Quantized form = parameters_for(node[0], node[1], node.optional(2), node.integer("axis", 1),
                                        node.integer("block_size", 0));
  const Value y = quantize(node[0], form, dtype, precision, small);
  return is_float(dtype) ? small->convert(y, node.flag("saturate", true)) : y;
}

Results dequantize_linear(const NodeView& node) {
  Quantized form =
      quantized_input(node, 0, 1, 2, node.integer("axis", 1), node.integer("block_size", 0));
  const DType dtype = node.dtype("output_dtype", node[1].dtype());
  require(is_float(dtype), "the scale should be a float, not ", node[1].type());
  const SmallType* const small = node.small_type(0);
  if (small != nullptr && small->bits == 4 && is_integer(small->carrier) && form.block != 0 &&
      form.values.rank() == 2 && form.values.node().is_constant &&
      form.values.shape()[form.axis] % 2 == 0) {
    const int shift = form.zero_shift = -static_cast<int>(small->lowest);
    const Dims order{1 - form.axis, form.axis};
    const auto unpacked = [order, shift, carrier = small->carrier](Value nibbles) {
      return prim::transpose(cast(unpack_bits(nibbles, 4), carrier) - shift, order);
    };
    form.nibbles = node.converted(
        {0},
        [&](List<Value> given) {
          return Values{pack_nibbles(cast(prim::transpose(given[0], order) + shift, DType::kU8))};
        },
        [unpacked](Value nibbles) {
          return pack_nibbles(cast(flatten(unpacked(nibbles)), DType::kU8) & 15);
        })[0];
    form.values = unpacked(form.nibbles);
  }
  const Value y = dequantize(form, dtype);
  if (dtype == DType::kF32 && form.scale.dtype() == dtype && is_integer(form.values.dtype()))
    node.quantized().tensors[y.id()] = form;
  return y;
}

Quantized quantize_by_range(Value x) {
  const Arranged in(x);
  const Value low = minimum(prim::reshape(extreme(false, in.value, {}), {}), 0);
  const Value range = maximum(prim::reshape(extreme(true, in.value, {}), {}), 0) - low;
  Quantized form{{}, where(eq(range, 0), 1, range / 255)};
  form.zero = cast(round(-low / form.scale), DType::kU8);
  form.values = quantize(x, form, DType::kU8, x.dtype());
  return form;
}

Value of_columns(Value parameter) {
  return parameter && parameter.count() == 1 ? prim::reshape(parameter, {}) : parameter;
}

Value of_rows(Value parameter) {
  parameter = of_columns(parameter);
  return parameter && parameter.rank() == 1 ? expand_dims(parameter, {1}) : parameter;
}

Value in_32_bits(Value sums) {
  const Value narrow = cast(sums, DType::kI32);
  if (sums.dtype() != DType::kI32)
    prim::assert_that(all(eq(cast(narrow, sums.dtype()), sums)),
                      "a sum of products does not fit the i32 of its result");
  return narrow;
}

Results linear_conv(const NodeView& node) {
  Quantized image = quantized_input(node, 0, 1, 2);
  const bool is_last = node.flag("channels_last");
  if (is_last) image.values = from_channels_last(image.values);
  const Quantized sums =
      integer_conv(node, image, quantized_input(node, 3, 4, 5, 0), node.optional(8));
  const Value y =
      requantize(sums, parameters_for(sums.values, node[6], node[7], 1, 0), node[7].dtype());
  return is_last ? to_channels_last(y) : y;
}

namespace {

Results quantize_dynamically(const NodeView& node) {
  const Quantized form = quantize_by_range(node[0]);
  return {form.values, form.scale, form.zero};
}

Value sums_of(const NodeView& node, size_t a_zero, size_t b, size_t b_zero) {
  return ops::integer_matmul(node.of_rank(0, 1), node.of_rank(b, 1), of_rows(node.optional(a_zero)),
                             of_columns(node.optional(b_zero)));
}

Results matmul_integer(const NodeView& node) { return in_32_bits(sums_of(node, 2, 1, 3)); }

Results matmul_linear(const NodeView& node) {
  const auto wide = [](Value x) { return cast(x, DType::kF32); };
  const Value factor = wide(of_rows(node[1])) * wide(of_columns(node[4])) / wide(of_rows(node[6]));
  require(is_integer(node[7].dtype()), "the zero point should be an integer, not ", node[7].type());
  return cast(round(wide(sums_of(node, 2, 3, 5)) * factor) + wide(of_rows(node[7])),
              node[7].dtype());
}

Results conv_integer(const NodeView& node) {
  const Quantized sums = integer_conv(node, quantized_input(node, 0, NodeView::kNoInput, 2),
                                      quantized_input(node, 1, NodeView::kNoInput, 3, 0));
  return from_channels_last(in_32_bits(to_channels_last(sums.values)));
}

constexpr Operator kOperators[] = {
    {"ConvInteger", 10, conv_integer, windowed("x w x_zero_point w_zero_point", "dilations group")},
    {"DequantizeLinear",
     10,
     dequantize_linear,
     {"x x_scale x_zero_point", "axis>=13 block_size>=21 output_dtype>=23"}},
    {"DynamicQuantizeLinear", 11, quantize_dynamically, {"X", "", "y y_scale y_zero_point"}},
    {"MatMulInteger", 10, matmul_integer, {"A B a_zero_point b_zero_point"}},
    {"QLinearConv", 10, linear_conv,
     windowed("x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point B",
              "dilations group")},
    {"QLinearMatMul",
     10,
     matmul_linear,
     {"a a_scale a_zero_point b b_scale b_zero_point y_scale y_zero_point"}},
    {"QuantizeLinear",
     10,
     quantize_linear,
     {"x y_scale y_zero_point",
      "axis>=13 block_size>=21 output_dtype>=21 precision>=23 saturate>=19"}},
};

}  // namespace

Family quantization_operators() { return {"quantisation", kOperators}; }

}  // namespace mind::onnx
