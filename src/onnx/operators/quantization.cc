#include "onnx/layout.h"
#include "onnx/operators/windows.h"
#include "ops/ops.h"
#include "ops/support.h"

namespace mind::onnx {
namespace {

using namespace ops;

// A scale or zero point of the whole tensor, or a list along this axis, ready to broadcast.
Value along(Value parameter, int rank, int64_t axis) {
  if (!parameter) return parameter;
  if (parameter.count() == 1) return prim::reshape(parameter, {});
  if (parameter.rank() > 1) return parameter;
  const int place = normalize_axis("axis", axis, rank);
  return prim::reshape(parameter, Shape::filled(rank - place, 1).with(0, parameter.count()));
}

// Likewise by the node's attributes, which may give one value to each block along the axis.
Value spread(const NodeView& node, size_t input) {
  const Value x = node[0];
  const int64_t block = node.integer("block_size", 0);
  const int64_t given_axis = node.integer("axis", 1);
  Value parameter = node.optional(input);
  if (!parameter) return parameter;
  require(block >= 0, "block_size should be 0 or more");
  if (block > 0) {
    const int axis = normalize_axis("axis", given_axis, x.rank());
    const Dim blocks = floor_quotient(x.shape()[axis] - 1, block) + 1;
    require(parameter.rank() == x.rank() && parameter.shape()[axis] == blocks,
            "a scale or zero point ", parameter.shape(), " does not have ", blocks,
            " blocks on axis ", axis);
    parameter = gather(parameter, arange(node.builder(), x.shape()[axis]) / block, axis);
  } else {
    parameter = along(parameter, x.rank(), given_axis);
  }
  expect_broadcasts_to("quantisation", "a scale or zero point", parameter, x.shape());
  return parameter;
}

Value centred(Value x, Value zero_point, DType dtype) {
  return zero_point ? cast(x, dtype) - cast(zero_point, dtype) : cast(x, dtype);
}

Value saturated(Value scaled, Value zero_point, DType dtype) {
  require(is_integer(dtype), "the zero point should be an integer, not ", dtype);
  Value y = round(widened(scaled));
  if (zero_point) y = y + cast(zero_point, y.dtype());
  return cast(y, dtype);
}

Results quantize(const NodeView& node) {
  const DType precision = node.dtype("precision", node[1].dtype());
  const DType dtype = node.dtype("output_dtype", node.has(2) ? node[2].dtype() : DType::kU8);
  require(!node.has(2) || node[2].dtype() == dtype, "output_dtype is not that of the zero point");
  return saturated(cast(node[0], precision) / cast(spread(node, 1), precision), spread(node, 2),
                   dtype);
}

Results dequantize(const NodeView& node) {
  const DType dtype = node.dtype("output_dtype", node[1].dtype());
  const DType wide = compute_dtype(dtype);
  return cast(centred(node[0], spread(node, 2), wide) * cast(spread(node, 1), wide), dtype);
}

Results quantize_by_range(const NodeView& node) {
  const Value x = node[0];
  const Value low = minimum(min(x), 0);
  const Value range = maximum(max(x), 0) - low;
  const Value scale = where(eq(range, 0), 1, range / 255);
  const Value zero_point = saturated(-low / scale, {}, DType::kU8);
  return {saturated(x / scale, zero_point, DType::kU8), scale, zero_point};
}

// Products of bytes are exact in f32, whose kernels are the fastest, and so are sums of this many.
constexpr int64_t kExactTerms = 256;

Value integer_product(const NodeView& node, size_t a_zero, size_t b, size_t b_zero) {
  const Value a = node.of_rank(0, 1);
  const Value left = centred(a, along(node.optional(a_zero), a.rank(), -2), DType::kF32);
  const Value right = node.converted({b, b_zero}, [](List<Value> given) {
    require(given[0].rank() >= 1, "the right operand is a scalar");
    return Values{centred(given[0], along(given[1], given[0].rank(), -1), DType::kF32)};
  })[0];
  const int down = std::max(right.rank() - 2, 0);
  const int64_t depth = a.shape().back();
  require(right.shape()[down] == depth, "the inner dimensions of ", a.shape(), " and ",
          right.shape(), " differ");
  Value total;
  for (int64_t first = 0; first == 0 || first < depth; first += kExactTerms) {
    const Slice terms{first, first + kExactTerms};
    const Value part =
        cast(matmul(slice_axis(left, -1, terms), slice_axis(right, down, terms)), DType::kI32);
    total = total ? total + part : part;
  }
  return total;
}

// The result is channels-last.
Value integer_convolution(const NodeView& node, size_t x_zero, size_t w, size_t w_zero) {
  const Value filter = node.converted({w, w_zero}, [](List<Value> given) {
    const Value taps = arranged_filter(given[0]);
    const bool is_short = taps.shape().product(0, taps.rank() - 1) <= kExactTerms;
    return Values{centred(taps, along(given[1], 1, 0), is_short ? DType::kF32 : DType::kF64)};
  })[0];
  const Value image = centred(to_channels_last(node.of_rank(0, 3)),
                              along(node.optional(x_zero), 1, 0), filter.dtype());
  return cast(convolve(node, image, filter), DType::kI32);
}

// The inputs of QLinearMatMul and QLinearConv are in the same order.
Value requantized(const NodeView& node, Value sums) {
  const auto scale = [&](size_t input, int64_t axis) {
    return cast(along(node[input], sums.rank(), axis), DType::kF32);
  };
  const Value factor = scale(1, -2) * scale(4, -1) / scale(6, -2);
  return saturated(cast(sums, DType::kF32) * factor, along(node[7], sums.rank(), -2),
                   node[7].dtype());
}

Results matmul_integer(const NodeView& node) { return integer_product(node, 2, 1, 3); }
Results matmul_linear(const NodeView& node) {
  return requantized(node, integer_product(node, 2, 3, 5));
}

Results conv_integer(const NodeView& node) {
  return from_channels_last(integer_convolution(node, 2, 1, 3));
}

Results conv_linear(const NodeView& node) {
  const Value sums = integer_convolution(node, 2, 3, 5);
  return from_channels_last(requantized(node, node.has(8) ? sums + node[8] : sums));
}

constexpr Operator kOperators[] = {
    {"ConvInteger", 10, conv_integer, windowed("x w x_zero_point w_zero_point", "dilations group")},
    {"DequantizeLinear",
     10,
     dequantize,
     {"x x_scale x_zero_point", "axis>=13 block_size>=21 output_dtype>=23"}},
    {"DynamicQuantizeLinear", 11, quantize_by_range, {"X", "", "y y_scale y_zero_point"}},
    {"MatMulInteger", 10, matmul_integer, {"A B a_zero_point b_zero_point"}},
    {"QLinearConv", 10, conv_linear,
     windowed("x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point B",
              "dilations group")},
    {"QLinearMatMul",
     10,
     matmul_linear,
     {"a a_scale a_zero_point b b_scale b_zero_point y_scale y_zero_point"}},
    {"QuantizeLinear",
     10,
     quantize,
     {"x y_scale y_zero_point",
      "axis>=13 block_size>=21 output_dtype>=21 precision>=23 saturate>=19"}},
};

}  // namespace

Family quantization_operators() { return {"quantisation", kOperators}; }

}  // namespace mind::onnx
