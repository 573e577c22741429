#include "ops/resize.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/float_mode.h"
#include "ops/ops.h"
#include "ops/schema.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

using enum Resampling::Mode;
using enum Resampling::Coordinates;
using enum Resampling::Rounding;

Value linear_weight(Value distance) { return maximum(1 - abs(distance), 0); }

// The fraction that an f32 scale was rounded from, such as 7/10 for 0.699999988: the first
// convergent of its continued fraction that rounds to it.
Fraction intended_fraction(double scale) {
  Fraction earlier{1, 0};
  Fraction latest{std::floor(scale), 1};
  for (double rest = scale - latest.numerator; static_cast<float>(latest.value()) != scale;) {
    if (rest == 0 || latest.denominator > 1 << 24) return {scale, 1};
    const double whole = std::floor(1 / rest);
    rest = 1 / rest - whole;
    earlier = std::exchange(latest, {whole * latest.numerator + earlier.numerator,
                                     whole * latest.denominator + earlier.denominator});
  }
  return latest;
}

// Where in the input each position of the result lies, in f64.
Value source_coordinates(Builder& builder, Resampling::Coordinates mode, const Stretch& axis) {
  const Value x = arange(builder, axis.to, DType::kF64);
  const auto wide = [&](Dim extent) { return prim::extent(builder, extent, DType::kF64); };
  const auto number = [&](double value) {
    return prim::literal(builder, Scalar::of(DType::kF64, value));
  };
  const Dim from = axis.from;
  const Dim to = axis.to;
  if (mode == kCropAndResize) {
    if (to == 1) return x + (axis.crop_start + axis.crop_end) * wide(from - 1) / 2;
    return (axis.crop_start * (wide(to - 1) - x) + axis.crop_end * x) * wide(from - 1) /
           wide(to - 1);
  }
  if (mode == kAlignCorners) return x * wide(from - 1) / wide(max_of(to - 1, 1));
  if (mode == kPytorchHalfPixel && to == 1) return x;
  const std::optional<Fraction>& stated = axis.stated_scale;
  const Value result_steps = stated ? number(stated->numerator) : wide(to);
  const Value input_steps = stated ? number(stated->denominator) : wide(max_of(from, 1));
  if (mode == kAsymmetric) return x * input_steps / result_steps;
  // The others place the middles of the pixels, and so count in halves.
  const Value middle = (2 * x + 1) * input_steps;
  const auto steps_times = [&](int factor) {
    return stated ? number(factor * stated->numerator) : wide(factor * to);
  };
  Value shift = steps_times(mode == kHalfPixelForNearest ? 0 : -1);
  if (mode == kHalfPixelSymmetric)
    shift = shift + (wide(from) * result_steps - wide(to) * input_steps);
  return (middle + shift) / steps_times(2);
}

Value nearest(Resampling::Rounding rounding, Value source, const Stretch& stretch) {
  if (rounding == kPreferFloor) return ceil(source - 0.5);
  if (rounding == kPreferCeil) return floor(source + 0.5);
  return rounding == kCeil || (rounding == kCeilIfShrinking && stretch.scale().value() < 1)
             ? ceil(source)
             : floor(source);
}

Value resize_axis(const Resampling& how, Value x, int axis, const Stretch& stretch, Value source) {
  const auto pick = [&](Value place) {
    return prim::gather(x, cast(clamp(place, 0, stretch.from - 1), DType::kI64), axis);
  };
  if (how.mode == kNearest) return pick(nearest(how.rounding, source, stretch));

  // Antialiasing widens the kernel, and then its weights no longer add up to 1.
  const double density = how.antialias ? std::min(stretch.scale().value(), 1.0) : 1;
  const auto radius = static_cast<int64_t>(std::ceil((how.mode == kCubic ? 2 : 1) / density));
  const Value base = floor(source);
  Values places;
  Values weights;
  Value total;
  for (int64_t offset = 1 - radius; offset <= radius; ++offset) {
    const Value place = places.emplace_back(base + offset);
    const Value distance = (place - source) * density;
    Value weight =
        how.mode == kCubic ? cubic_weight(distance, how.cubic_slope) : linear_weight(distance);
    if (how.excludes_outside) weight = where(ge(place, 0) & lt(place, stretch.from), weight, 0);
    weights.push_back(weight);
    total = total ? total + weight : weight;
  }
  const Shape column = Shape::filled(x.rank() - axis, 1).with(0, stretch.to);
  Value y;
  for (size_t i = 0; i < places.size(); ++i) {
    const Value term = pick(places[i]) * prim::reshape(cast(weights[i] / total, x.dtype()), column);
    y = y ? y + term : term;
  }
  return y;
}

}  // namespace

Stretch Stretch::by(Dim from, double scale) {
  if (!(scale > 0) || !std::isfinite(scale))
    fail(Code::kInvalidArgument, "the scale ", scale, " should be positive and finite");
  const Fraction fraction = intended_fraction(scale);
  // These products are exact in f32 below 2^24, and in f64 above.
  const bool is_simple =
      fraction.value() == scale && fraction.numerator <= 1 << 10 &&
      (fraction.denominator == 1 || (fraction.numerator == 1 && fraction.denominator <= 1 << 10));
  if (is_simple && !from.is_fixed() && must_be_at_most(from, int64_t{1} << 40)) {
    return {from,
            from * static_cast<int64_t>(fraction.numerator) /
                static_cast<int64_t>(fraction.denominator),
            fraction};
  }
  // ONNX Runtime multiplies in f32, where 640 * 0.699999988 is 448 as the model's author meant.
  const double length = scale * static_cast<double>(int64_t{from});
  return {from, convert<int64_t>(length < 1 << 24 ? static_cast<float>(length) : length), fraction};
}

Fraction Stretch::scale() const {
  return stated_scale ? *stated_scale
                      : Fraction{static_cast<double>(int64_t{to}),
                                 static_cast<double>(int64_t{max_of(from, 1)})};
}

Value cubic_weight(Value distance, double a) {
  const Value d = abs(distance);
  const Value near = ((a + 2) * d - (a + 3)) * d * d + 1;
  return where(le(d, 1), near, where(lt(d, 2), a * (d - 1) * square(d - 2), 0));
}

Value resize(Value x, const Dims& axes, List<Stretch> stretches, const Resampling& how) {
  const DType dtype = x.dtype();
  // In these modes both PyTorch and ONNX Runtime copy an image whose scales are too near 1 to
  // change its shape.
  const bool may_copy =
      how.mode == kLinear || (how.mode == kNearest && how.coordinates == kAsymmetric);
  const auto changes = [](const Stretch& axis) {
    return (axis.stated_scale && axis.stated_scale->value() >= 2) || axis.to != axis.from ||
           axis.crops();
  };
  if (may_copy && std::ranges::none_of(stretches, changes)) return x;

  const bool blends = how.mode != kNearest;
  const bool crops = how.coordinates == kCropAndResize;
  Value y = x;
  if (blends) y = is_float(dtype) ? widened(y) : cast(y, DType::kF64);
  Value outside;
  for (int i = 0; i < axes.size(); ++i) {
    const Stretch& stretch = stretches[i];
    const auto axis = static_cast<int>(axes[i]);
    if (stretch.keeps_scale() && !stretch.crops()) continue;
    if (stretch.to.word() == 0) {
      y = slice_axis(y, axis, {0, 0});
      continue;
    }
    const Value source = source_coordinates(x.builder(), how.coordinates, stretch);
    y = resize_axis(how, y, axis, stretch, source);
    if (!crops) continue;
    const Value beyond = prim::reshape(lt(source, 0) | gt(source, stretch.from - 1),
                                       Shape::filled(y.rank() - axis, 1).with(0, stretch.to));
    outside = outside ? outside | beyond : beyond;
  }
  if (outside) y = where(outside, Scalar::of(y.dtype(), how.outside_value), y);
  if (blends && !is_float(dtype)) {
    y = clamp(round(y), lowest_of(dtype).as<double>(), highest_of(dtype).as<double>());
  }
  return cast(y, dtype);
}

namespace {

Value resize_op(Value x, const std::optional<Shape>& size, std::optional<double> scale,
                Resampling::Mode mode, bool align_corners, bool antialias) {
  expect_rank_at_least("resize", x, 3);
  const Dims axes = Dims::iota(x.rank() - 1).from(1);
  if (size.has_value() == scale.has_value() ||
      (size && size->size() != 1 && size->size() != axes.size())) {
    fail(Code::kInvalidArgument, "resize takes either `scale`, or a `size` for the ", axes.size(),
         " spatial axes of ", x.shape());
  }
  if (mode == kNearest && (align_corners || antialias)) {
    fail(Code::kInvalidArgument,
         R"(resize: `align_corners` and `antialias` need "linear" or "cubic")");
  }
  const DefaultFloatMode float_mode;
  std::vector<Stretch> stretches;
  for (int i = 0; i < axes.size(); ++i) {
    const Dim from = x.shape()[i + 1];
    stretches.push_back(size ? Stretch::onto(from, (*size)[size->size() == 1 ? 0 : i])
                             : Stretch::by(from, static_cast<float>(*scale)));
  }
  Resampling how{mode, align_corners ? kAlignCorners : kHalfPixel};
  if (mode == kNearest) how.coordinates = kAsymmetric;
  // With antialiasing PyTorch follows Pillow, whose cubic kernel is another one.
  if (antialias) how = {mode, how.coordinates, kFloor, true, true, -0.5};
  return resize(x, axes, stretches, how);
}

constexpr Schema kOps[] = {
    define<resize_op>(
        "resize(x: tensor, size: extents = none, scale: number = none, mode: "
        "{nearest|linear|cubic} = nearest, align_corners: bool = false, antialias: bool = false)",
        "Resamples the spatial axes of `[batch, spatial..., channels]` to `size`, or by one "
        "`scale`, as PyTorch's `interpolate` does."),
};

}  // namespace

Family resize_family() { return {"Images", kOps}; }

}  // namespace mind::ops
