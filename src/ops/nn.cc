#include "ops/nn.h"

#include <cmath>
#include <limits>

#include "base/float_mode.h"
#include "ops/classification.h"
#include "ops/indexing.h"
#include "ops/linalg.h"
#include "ops/make.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

// The shift changes no result in exact arithmetic, so it needs no gradient.
Value largest_along(Value x, int axis) { return stop_gradient(max(x, {axis}, true)); }

Dims trailing_axes(std::string_view op, Value x, int64_t first_axis) {
  return Dims::iota(x.rank()).from(normalize_axis(op, first_axis, x.rank()));
}

Value inverse_deviation(std::string_view op, Value variance, Operand epsilon) {
  return rsqrt(variance + staged_scalar(op, epsilon, variance.builder(), variance.dtype()));
}

Value parameter(std::string_view op, std::string_view role, Value values, Value x) {
  expect_same_dtype(op, x, values);
  expect_broadcasts_to(op, role, values, x.shape());
  return widened(values);
}

Value channel_parameter(std::string_view role, Value values, Value x, int axis) {
  expect_same_dtype("batch_norm", x, values);
  if (values.rank() == 0) return widened(values);
  const Shape channels{x.shape()[axis]};
  if (values.shape() != channels) {
    fail(Code::kDimension, "batch_norm: ", role, " is ", values.shape(), ", but axis ", axis,
         " of ", x.shape(), " needs ", channels);
  }
  return prim::reshape(widened(values), Dims::filled(x.rank() - axis, 1).with(0, channels[0]));
}

Value reduced(Value losses, Reduction reduction, DType dtype) {
  if (reduction == Reduction::kMean) losses = mean(losses);
  if (reduction == Reduction::kSum) losses = sum(losses);
  return cast(losses, dtype);
}

// Masks are added, not chosen with `where`, whose gradient would make later matmuls check it.
Value mask_as_bias(Value allowed, DType dtype) {
  return where(allowed, zeros(allowed.builder(), {}, dtype), lowest_of(dtype));
}

}  // namespace

Value softmax(Value x, int64_t axis) {
  expect_float("softmax", x);
  const int along = normalize_axis("softmax", axis, x.rank());
  if (x.count() == 0) return x;
  const Value wide = widened(x);
  const Value weights = exp(wide - largest_along(wide, along));
  return cast(weights * (1 / sum(weights, {along}, true)), x.dtype());
}

// Both guards work on one number for each row, and neither puts a `where` in the gradient's path.
Value masked_softmax(Value scores) {
  if (scores.count() == 0) return scores;
  const Value wide = widened(scores);
  const double lowest_finite = wide.dtype() == DType::kF64 ? std::numeric_limits<double>::lowest()
                                                           : std::numeric_limits<float>::lowest();
  const Value weights = exp(wide - maximum(largest_along(wide, wide.rank() - 1), lowest_finite));
  const Value total = sum(weights, {-1}, true);
  return cast(weights * (1 / (total + cast(eq(total, 0), wide.dtype()))), scores.dtype());
}

Value log_softmax(Value x, int64_t axis) {
  expect_float("log_softmax", x);
  const int along = normalize_axis("log_softmax", axis, x.rank());
  if (x.count() == 0) return x;
  const Value wide = widened(x);
  const Value shifted = wide - largest_along(wide, along);
  return cast(shifted - log(sum(exp(shifted), {along}, true)), x.dtype());
}

Value layer_norm(Value x, Value scale, Value bias, Operand epsilon, int64_t first_axis) {
  constexpr std::string_view kName = "layer_norm";
  expect_float(kName, x);
  const Dims axes = trailing_axes(kName, x, first_axis);
  const Value wide = widened(x);
  const Value centred = wide - mean(wide, axes, true);
  Value y = centred * inverse_deviation(kName, mean(square(centred), axes, true), epsilon);
  if (scale) y = y * parameter(kName, "the scale", scale, x);
  if (bias) y = y + parameter(kName, "the bias", bias, x);
  return cast(y, x.dtype());
}

Value rms_norm(Value x, Value scale, Operand epsilon, int64_t first_axis) {
  constexpr std::string_view kName = "rms_norm";
  expect_float(kName, x);
  const Dims axes = trailing_axes(kName, x, first_axis);
  const Value wide = widened(x);
  Value y = wide * inverse_deviation(kName, mean(square(wide), axes, true), epsilon);
  if (scale) y = y * parameter(kName, "the scale", scale, x);
  return cast(y, x.dtype());
}

Value batch_norm(Value x, Value scale, Value bias, Value mean, Value variance, Operand epsilon,
                 int64_t axis) {
  constexpr std::string_view kName = "batch_norm";
  expect_float(kName, x);
  const int channel = normalize_axis(kName, axis, x.rank());
  if (!mean != !variance) {
    fail(Code::kInvalidArgument, kName, " takes both a mean and a variance, or neither");
  }
  if (!mean) expect_rank_at_least(kName, x, 2);
  const Dims others = Dims::iota(x.rank()).erased(channel);
  const Value wide = widened(x);
  const Value centred = wide - (mean ? channel_parameter("the mean", mean, x, channel)
                                     : ops::mean(wide, others, true));
  const Value spread = variance ? channel_parameter("the variance", variance, x, channel)
                                : ops::mean(square(centred), others, true);
  Value factor = inverse_deviation(kName, spread, epsilon);
  if (scale) factor = factor * channel_parameter("the scale", scale, x, channel);
  Value y = centred * factor;
  if (bias) y = y + channel_parameter("the bias", bias, x, channel);
  return cast(y, x.dtype());
}

Value attention(Value query, Value key, Value value, const AttentionOptions& options) {
  constexpr std::string_view kName = "attention";
  expect_float(kName, query);
  for (const Value x : {query, key, value}) {
    expect_same_dtype(kName, query, x);
    expect_rank_at_least(kName, x, 2);
  }
  const int64_t depth = query.shape().back();
  const int64_t keys = key.shape()[key.rank() - 2];
  if (key.shape().back() != depth || value.shape()[value.rank() - 2] != keys) {
    throw_error(Code::kDimension,
                cat(kName, ": query ", query.shape(), ", key ", key.shape(), " and value ",
                    value.shape(), " do not fit together"),
                "query and key share their last dimension; key and value the one before it");
  }
  Builder& builder = query.builder();
  const DType dtype = compute_dtype(query.dtype());
  const DefaultFloatMode mode;
  const Operand scale = options.scale.value_or(1 / std::sqrt(std::max<double>(depth, 1)));
  Value scores = matmul(widened(query), matrix_transpose(widened(key)));
  scores = scores * staged_scalar(kName, scale, builder, dtype);
  if (const Value mask = options.mask) {
    expect_broadcasts_to(kName, "the mask", mask, scores.shape());
    if (mask.dtype() != DType::kBool) expect_same_dtype(kName, query, mask);
    scores = scores + (mask.dtype() == DType::kBool ? mask_as_bias(mask, dtype) : widened(mask));
  }
  if (options.causal) {
    const Value queries = prim::iota(builder, {query.shape()[query.rank() - 2], 1});
    scores = scores + mask_as_bias(le(prim::iota(builder, {keys}), queries), dtype);
  }
  // The causal mask alone leaves every query the first key.
  const Value weights = options.mask ? masked_softmax(scores) : softmax(scores);
  return cast(matmul(weights, widened(value)), query.dtype());
}

Value cross_entropy(Value logits, Value targets, Reduction reduction) {
  return cross_entropy(logits, targets, reduction, {});
}

Value mse(Value prediction, Value target, Reduction reduction) {
  expect_float("mse", prediction);
  expect_same_dtype("mse", prediction, target);
  // [n, 1] against [n] would broadcast to [n, n], and train without complaint on the wrong loss.
  expect_broadcasts_to("mse", "the target", target, prediction.shape());
  return reduced(square(widened(prediction) - widened(target)), reduction, prediction.dtype());
}

}  // namespace mind::ops
