#include "ops/normalization.h"

#include "ops/reduce.h"
#include "ops/schema.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

Dims trailing_axes(std::string_view op, Value x, int64_t first_axis) {
  return Dims::iota(x.rank()).from(normalize_axis(op, first_axis, x.rank()));
}

Value inverse_deviation(std::string_view op, Value variance, Operand epsilon) {
  return rsqrt(variance + staged_scalar(op, epsilon, variance.builder(), variance.dtype()));
}

Value standardized(std::string_view op, Value x, const Dims& axes, Operand epsilon) {
  const Value wide = widened(x);
  const Value centred = wide - mean(wide, axes, true);
  return centred * inverse_deviation(op, mean(square(centred), axes, true), epsilon);
}

Value parameter(std::string_view op, std::string_view role, Value values, Value x) {
  expect_same_dtype(op, x, values);
  expect_broadcasts_to(op, role, values, x.shape());
  return widened(values);
}

Value channel_parameter(std::string_view op, std::string_view role, Value values, Value x,
                        int axis) {
  expect_same_dtype(op, x, values);
  if (values.rank() == 0) return widened(values);
  const Shape channels{x.shape()[axis]};
  if (!must_equal(values.shape(), channels)) {
    fail(Code::kDimension, op, ": ", role, " is ", values.shape(), ", but axis ", axis, " of ",
         x.shape(), " needs ", channels);
  }
  return prim::reshape(widened(values), Shape::filled(x.rank() - axis, 1).with(0, channels[0]));
}

int channel_axis(std::string_view op, Value x, int64_t axis, int least_rank) {
  expect_float(op, x);
  expect_rank_at_least(op, x, least_rank);
  const int channels = normalize_axis(op, axis, x.rank());
  if (channels == 0) fail(Code::kInvalidAxis, op, ": the channels cannot be on the batch axis");
  return channels;
}

// `y` is x, standardized.
Value scaled_by_channel(std::string_view op, Value y, Value x, Value scale, Value bias, int axis) {
  if (scale) y = y * channel_parameter(op, "the scale", scale, x, axis);
  if (bias) y = y + channel_parameter(op, "the bias", bias, x, axis);
  return cast(y, x.dtype());
}

}  // namespace

Value layer_norm(Value x, Value scale, Value bias, Operand epsilon, int64_t first_axis) {
  constexpr std::string_view kName = "layer_norm";
  expect_float(kName, x);
  const Dims axes = trailing_axes(kName, x, first_axis);
  Value y = standardized(kName, x, axes, epsilon);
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
  const Value centred = wide - (mean ? channel_parameter(kName, "the mean", mean, x, channel)
                                     : ops::mean(wide, others, true));
  const Value spread = variance ? channel_parameter(kName, "the variance", variance, x, channel)
                                : ops::mean(square(centred), others, true);
  Value factor = inverse_deviation(kName, spread, epsilon);
  if (scale) factor = factor * channel_parameter(kName, "the scale", scale, x, channel);
  return scaled_by_channel(kName, centred * factor, x, {}, bias, channel);
}

Value group_norm(Value x, int64_t groups, Value scale, Value bias, Operand epsilon, int64_t axis) {
  constexpr std::string_view kName = "group_norm";
  const int channel = channel_axis(kName, x, axis, 2);
  const Dim channels = x.shape()[channel];
  if (!must_divide(groups, channels)) {
    fail(Code::kDimension, kName, ": ", groups, " groups do not divide ", channels, " channels");
  }
  const Value grouped =
      prim::reshape(x, x.shape().with(channel, channels / groups).inserted(channel, groups));
  const Value y =
      standardized(kName, grouped, Dims::iota(grouped.rank()).erased(channel).from(1), epsilon);
  return scaled_by_channel(kName, prim::reshape(y, x.shape()), x, scale, bias, channel);
}

Value instance_norm(Value x, Value scale, Value bias, Operand epsilon, int64_t axis) {
  constexpr std::string_view kName = "instance_norm";
  const int channel = channel_axis(kName, x, axis, 3);
  const Value y = standardized(kName, x, Dims::iota(x.rank()).erased(channel).from(1), epsilon);
  return scaled_by_channel(kName, y, x, scale, bias, channel);
}

namespace {

constexpr Schema kOps[] = {
    define<layer_norm>("layer_norm(x: data, scale|gamma|weight: data = none, bias|beta: data = "
                       "none, eps|epsilon: scalar = 1e-5, axis: int = -1)",
                       "Normalises over the axes from `axis` on, then scales and shifts."),
    define<rms_norm>("rms_norm(x: data, scale|gamma|weight: data = none, eps|epsilon: scalar = "
                     "1e-5, axis: int = -1)",
                     "Divides by the root mean square over the axes from `axis` on, then scales."),
    define<batch_norm>(
        "batch_norm(x: data, scale|gamma|weight: data = none, bias|beta: data = none, "
        "mean|running_mean: data = none, variance|var|running_var: data = none, eps|epsilon: "
        "scalar = 1e-5, axis: int = -1)",
        "Normalises each channel along `axis`. With no mean and variance, it uses those of `x`."),
    define<group_norm>("group_norm(x: data, groups: int, scale|gamma|weight: data = none, "
                       "bias|beta: data = none, eps|epsilon: scalar = 1e-5, axis: int = -1)",
                       "Normalises each sample's groups of channels along `axis`, then scales and "
                       "shifts each channel."),
    define<instance_norm>(
        "instance_norm(x: data, scale|gamma|weight: data = none, bias|beta: data = none, "
        "eps|epsilon: scalar = 1e-5, axis: int = -1)",
        "Normalises each channel of each sample on its own, then scales and shifts it."),
};

}  // namespace

Family normalization_family() { return {"Normalisation", kOps}; }

}  // namespace mind::ops
