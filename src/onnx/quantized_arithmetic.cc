#include "onnx/layout.h"
#include "onnx/operators/windows.h"
#include "onnx/qdq.h"
#include "onnx/small_types.h"
#include "ops/ops.h"
#include "ops/quantization.h"
#include "ops/support.h"

namespace mind::onnx {
namespace {

using namespace ops;

// A tensor as it lies in memory, with its parameters ready to broadcast against that.
struct Spread : Arranged {
  Spread(Value x, const Quantized& of)
      : Arranged(x, of.block == 0 && is_channels_last(x)), form(of) {}

  Value operator()(Value parameter) const {
    if (!parameter || form.axis == Quantized::kWhole) return parameter;
    if (form.block == 0) {
      const int rank = value.rank() - axis(form.axis);
      return prim::reshape(parameter, Shape::filled(rank, 1).with(0, parameter.count()));
    }
    return gather(parameter, arange(value.builder(), value.shape()[form.axis]) / form.block,
                  form.axis);
  }

  const Quantized& form;
};

Value saturated(Value x, Value zero, DType dtype, const SmallType* small = nullptr) {
  const bool is_whole = !is_float(dtype);
  require(is_integer(dtype) || small != nullptr, "the zero point should be an integer, not ",
          dtype);
  Value y = is_whole ? round(widened(x)) : widened(x);
  if (zero) y = y + cast(zero, y.dtype());
  if (small != nullptr && is_whole) y = clamp(y, small->lowest, small->highest);
  return is_whole ? cast(y, dtype) : y;
}

Quantized with_offset(const NodeView& node, Value sums, Value bias, Dim terms) {
  if (!bias) return {sums};
  require(bias.dtype() == DType::kI32, "the bias should be i32, not ", bias.type());
  expect_broadcasts_to("a product", "the bias", bias, sums.shape());
  if (sums.dtype() != DType::kI32) return {sums + cast(bias, sums.dtype())};
  constexpr int64_t kLargestProduct = int64_t{255} * 255;
  const Value fits = le(abs(cast(bias, DType::kI64)), INT32_MAX - terms * kLargestProduct);
  const std::optional<Tensor> all_fit = node.find_constant(all(fits));
  if (all_fit && all_fit->at(0).bits != 0) return {sums + bias};
  return {.values = sums + where(fits, bias, 0), .excess = cast(where(fits, 0, bias), DType::kF32)};
}

Value scaled(Value x, const Quantized& form, Value factor) {
  x = form.excess ? x * factor + form.excess * factor : x * factor;
  return form.is_rectified ? relu(x) : x;
}

Quantized sums_of(Quantized sums, const Quantized& a, const Quantized& b, int axis) {
  if (a.scale) sums.scale = cast(a.scale, DType::kF32) * cast(b.scale, DType::kF32);
  if (b.axis != Quantized::kWhole) sums.axis = axis;
  return sums;
}

}  // namespace

Quantized parameters_for(Value x, Value scale, Value zero, int64_t axis, int64_t block) {
  require(block >= 0, "block_size should be 0 or more");
  Quantized form{x, scale, zero};
  const auto is_one = [&](Value parameter) {
    return !parameter || (block == 0 && parameter.count() == 1);
  };
  if (!is_one(scale) || !is_one(zero)) {
    form.axis = normalize_axis("axis", axis, x.rank());
    form.block = block;
  }
  for (Value* const parameter : {&form.scale, &form.zero}) {
    if (!*parameter) continue;
    const std::string_view name = parameter == &form.scale ? "the scale " : "the zero point ";
    if (form.axis == Quantized::kWhole) {
      *parameter = prim::reshape(*parameter, {});
      continue;
    }
    const Dim extent = x.shape()[form.axis];
    const Shape wanted = block == 0
                             ? Shape{extent}
                             : x.shape().with(form.axis, floor_quotient(extent - 1, block) + 1);
    if (is_one(*parameter)) *parameter = prim::broadcast(prim::reshape(*parameter, {}), wanted);
    require(must_equal(parameter->shape(), wanted), name, parameter->shape(), " should be ", wanted,
            ", for the ", block == 0 ? "elements" : "blocks", " on axis ", form.axis, " of ",
            x.shape());
  }
  return form;
}

Quantized quantized_input(const NodeView& node, size_t values, size_t scale, size_t zero,
                          int64_t axis, int64_t block) {
  const Value x = node[values];
  require(!node.has(zero) ||
              (node[zero].dtype() == x.dtype() && node.small_type(zero) == node.small_type(values)),
          "the zero point in input number ", zero + 1, " does not have the type of input number ",
          values + 1);
  return parameters_for(x, scale == NodeView::kNoInput ? Value() : node[scale], node.optional(zero),
                        axis, block);
}

Value dequantize(const Quantized& form, DType dtype) {
  const Spread in(form.values, form);
  const DType wide = compute_dtype(dtype);
  Value y = cast(in.value, wide);
  if (form.zero) y = y - cast(in(form.zero), wide);
  return in.restore(cast(scaled(y, form, cast(in(form.scale), wide)), dtype));
}

Value quantize(Value x, const Quantized& form, DType dtype, DType precision,
               const SmallType* small) {
  const Spread in(x, form);
  return in.restore(saturated(cast(in.value, precision) / cast(in(form.scale), precision),
                              in(form.zero), dtype, small));
}

Value requantize(const Quantized& sums, const Quantized& to, DType dtype) {
  require(to.axis == Quantized::kWhole, "the result should have one scale and one zero point");
  const Spread in(sums.values, sums);
  const Value factor = in(sums.scale / cast(to.scale, DType::kF32));
  return in.restore(saturated(scaled(cast(in.value, DType::kF32), sums, factor), to.zero, dtype));
}

Value requantize(const QuantizedSum& sum, const Quantized& to, DType dtype) {
  require(
      to.axis == Quantized::kWhole && sum.terms[0].axis == to.axis && sum.terms[1].axis == to.axis,
      "each tensor should have one scale and one zero point");
  const auto wide = [](Value x) { return cast(x, DType::kF32); };
  Value ratios[2];
  Value offset = zeros(to.scale.builder(), {});
  for (const int i : {0, 1}) {
    ratios[i] = wide(sum.terms[i].scale) / wide(to.scale);
    if (sum.terms[i].zero) offset = offset + wide(sum.terms[i].zero) * ratios[i];
  }
  return combine_in_layout(sum.terms[0].values, sum.terms[1].values, [&](Value a, Value b) {
    const Value y = wide(a) * ratios[0] + (wide(b) * ratios[1] - offset);
    return saturated(sum.is_rectified ? relu(y) : y, to.zero, dtype);
  });
}

Quantized transposed(Quantized matrix) {
  matrix.values = matrix_transpose(matrix.values);
  if (matrix.axis != Quantized::kWhole) matrix.axis = 1 - matrix.axis;
  if (matrix.block == 0) return matrix;
  matrix.scale = matrix_transpose(matrix.scale);
  if (matrix.zero) matrix.zero = matrix_transpose(matrix.zero);
  return matrix;
}

Quantized integer_matmul(const NodeView& node, const Quantized& a, const Quantized& b, Value bias) {
  require(a.values.rank() > 0 && b.values.rank() > 0, "an operand is a scalar");
  const Value product = ops::integer_matmul(a.values, b.values, a.zero, b.zero);
  return sums_of(with_offset(node, product, bias, a.values.shape().back()), a, b,
                 product.rank() - 1);
}

Quantized integer_conv(const NodeView& node, const Quantized& image, const Quantized& filter,
                       Value bias) {
  require(image.values.rank() >= 3, "the input ", image.values.shape(), " has no spatial axis");
  require(image.axis == Quantized::kWhole, "the input should have one scale and one zero point");
  const Value x = to_channels_last(image.values);
  const Value taps = arranged_filter(filter.values);
  const std::vector<SpatialAxis> axes = windows_of(node, x, taps);
  const int64_t groups = node.integer("group", 1);
  const auto exact = [&](Value a, Value b, const ConvGeometry& geometry) {
    return ops::integer_conv(a, b, image.zero, filter.zero, geometry);
  };
  const auto centred = [](Value bytes, Value zero) {
    return zero ? cast(bytes, DType::kF64) - cast(zero, DType::kF64) : cast(bytes, DType::kF64);
  };
  const Value sums =
      axes.size() <= 2
          ? convolve_with(x, taps, axes, groups, exact)
          : cast(convolve(centred(x, image.zero), centred(taps, filter.zero), axes, groups),
                 DType::kI64);
  const Dim terms = taps.shape().product(0, taps.rank() - 1);
  Quantized result = with_offset(node, sums, bias, terms);
  result.values = from_channels_last(result.values);
  return sums_of(result, image, filter, 1);
}

}  // namespace mind::onnx
