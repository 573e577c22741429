#include "onnx/operators/resize.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "onnx/layout.h"
#include "ops/ops.h"
#include "ops/support.h"

namespace mind::onnx {
namespace {

using namespace ops;

Value linear_weight(Value distance) { return maximum(1 - abs(distance), 0); }

// Two whole numbers. They are held in f64, where their products with positions are exact, so a
// coordinate is rounded only by its one division and a whole or half one stays so.
struct Fraction {
  double numerator = 1;
  double denominator = 1;

  double value() const { return numerator / denominator; }
};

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

// One axis of a Resize.
struct Stretch {
  int64_t from = 0;
  int64_t to = 0;
  Fraction scale;
  double crop_start = 0;
  double crop_end = 1;

  bool crops() const { return crop_start != 0 || crop_end != 1; }
};

std::string_view coordinate_mode(const Call& node) {
  if (node.opset() < 11) return "asymmetric";
  return node.text("coordinate_transformation_mode", "half_pixel");
}

// Where in the input each position of the result lies, in f64.
Value source_coordinates(const Call& node, const Stretch& axis) {
  const std::string_view mode = coordinate_mode(node);
  const Value x = arange(node.builder(), axis.to, DType::kF64);
  const auto from = static_cast<double>(axis.from);
  const auto to = static_cast<double>(axis.to);
  if (mode == "tf_crop_and_resize") {
    if (to == 1) return x + (axis.crop_start + axis.crop_end) * (from - 1) / 2;
    return (axis.crop_start * (to - 1 - x) + axis.crop_end * x) * (from - 1) / (to - 1);
  }
  if (mode == "align_corners") return to == 1 ? x : x * (from - 1) / (to - 1);
  if (mode == "pytorch_half_pixel" && to == 1) return x;
  const auto [result_steps, input_steps] = axis.scale;
  if (mode == "asymmetric") return x * input_steps / result_steps;
  // The others place the middles of the pixels, and so count in halves.
  const Value middle = (2 * x + 1) * input_steps;
  double shift = -result_steps;
  if (mode == "tf_half_pixel_for_nn") shift = 0;
  if (mode == "half_pixel_symmetric") shift += from * result_steps - to * input_steps;
  return (middle + shift) / (2 * result_steps);
}

Value nearest(const Call& node, Value source, double scale) {
  if (node.opset() < 11) return scale < 1 ? ceil(source) : floor(source);
  const std::string_view mode = node.text("nearest_mode", "round_prefer_floor");
  if (mode == "round_prefer_floor") return ceil(source - 0.5);
  if (mode == "round_prefer_ceil") return floor(source + 0.5);
  return mode == "floor" ? floor(source) : ceil(source);
}

Value resize_axis(const Call& node, Value x, int axis, const Stretch& stretch, Value source) {
  const auto pick = [&](Value place) {
    return prim::gather(x, cast(clamp(place, 0, stretch.from - 1), DType::kI64), axis);
  };
  const std::string_view mode = node.text("mode", "nearest");
  if (mode == "nearest") return pick(nearest(node, source, stretch.scale.value()));

  // Antialiasing widens the kernel, and then its weights no longer add up to 1.
  const double density = node.flag("antialias") ? std::min(stretch.scale.value(), 1.0) : 1;
  const auto radius = static_cast<int64_t>(std::ceil((mode == "cubic" ? 2 : 1) / density));
  const bool excludes = node.flag("exclude_outside");
  const Value base = floor(source);
  Values places;
  Values weights;
  Value total;
  for (int64_t offset = 1 - radius; offset <= radius; ++offset) {
    const Value place = places.emplace_back(base + offset);
    const Value distance = (place - source) * density;
    Value weight = mode == "cubic" ? cubic_weight(distance, node.number("cubic_coeff_a", -0.75))
                                   : linear_weight(distance);
    if (excludes) weight = where(ge(place, 0) & lt(place, stretch.from), weight, 0);
    weights.push_back(weight);
    total = total ? total + weight : weight;
  }
  const Shape column = Dims::filled(x.rank() - axis, 1).with(0, stretch.to);
  Value y;
  for (size_t i = 0; i < places.size(); ++i) {
    const Value term = pick(places[i]) * prim::reshape(cast(weights[i] / total, x.dtype()), column);
    y = y ? y + term : term;
  }
  return y;
}

Stretch scaled(int64_t extent, double scale) {
  require(scale > 0 && std::isfinite(scale), "the scale ", scale, " should be positive and finite");
  // ONNX Runtime multiplies in f32, where 640 * 0.699999988 is 448 as the model's author meant.
  const double length = scale * static_cast<double>(extent);
  return {extent, convert<int64_t>(length < 1 << 24 ? static_cast<float>(length) : length),
          intended_fraction(scale)};
}

std::vector<Stretch> stretches_of(const Call& node, const Shape& from) {
  const size_t scales_input = node.opset() < 11 ? 1 : 2;
  const std::vector<double> scales = node.numbers("scales", scales_input);
  const Dims sizes = node.dims("sizes", 3);
  require(scales.empty() || sizes.empty(), "it takes scales or sizes, not both");
  require((sizes.empty() ? std::ssize(scales) : sizes.size()) == from.size(),
          "it needs one scale or size for each axis");
  element_count(sizes);
  std::vector<Stretch> axes(from.size());
  for (int i = 0; i < from.size(); ++i) {
    const auto extent = static_cast<double>(std::max<int64_t>(from[i], 1));
    axes[i] = sizes.empty() ? scaled(from[i], scales[i])
                            : Stretch{from[i], sizes[i], {static_cast<double>(sizes[i]), extent}};
  }
  const std::string_view policy = node.text("keep_aspect_ratio_policy", "stretch");
  if (!sizes.empty() && policy != "stretch") {
    const auto [least, most] =
        std::ranges::minmax(axes, {}, [](const Stretch& axis) { return axis.scale.value(); });
    for (Stretch& axis : axes) {
      axis.scale = policy == "not_larger" ? least.scale : most.scale;
      axis.to =
          convert<int64_t>(std::round(axis.scale.numerator * axis.from / axis.scale.denominator));
    }
  }
  if (coordinate_mode(node) == "tf_crop_and_resize" && node.has(1)) {
    const std::vector<double> region = node.numbers("roi", 1);
    require(region.size() == 2 * axes.size(), "roi needs a start and an end for each axis");
    for (size_t i = 0; i < axes.size(); ++i) {
      axes[i].crop_start = region[i];
      axes[i].crop_end = region[axes.size() + i];
    }
  }
  return axes;
}

}  // namespace

Value cubic_weight(Value distance, double a) {
  const Value d = abs(distance);
  const Value near = ((a + 2) * d - (a + 3)) * d * d + 1;
  return where(le(d, 1), near, where(lt(d, 2), a * (d - 1) * square(d - 2), 0));
}

Results resize(const Call& node) {
  const Arranged in(node[0]);
  const DType dtype = in.value.dtype();
  const Dims axes =
      in.axes(node.has_attribute("axes") ? node.dims("axes") : Dims::iota(in.value.rank()));
  Shape from;
  for (const int64_t axis : axes) from.push_back(in.value.shape()[axis]);
  const std::vector<Stretch> stretches = stretches_of(node, from);
  // In these modes both PyTorch and ONNX Runtime copy an image whose scales are too near 1 to
  // change its shape.
  const std::string_view mode = node.text("mode", "nearest");
  const bool may_copy =
      mode == "linear" || (mode == "nearest" && coordinate_mode(node) == "asymmetric");
  const auto changes = [](const Stretch& axis) { return axis.to != axis.from || axis.crops(); };
  if (may_copy && std::ranges::none_of(stretches, changes)) return node[0];

  const bool blends = mode != "nearest";
  const bool crops = coordinate_mode(node) == "tf_crop_and_resize";
  Value y = in.value;
  if (blends) y = is_float(dtype) ? widened(y) : cast(y, DType::kF64);
  Value outside;
  for (int i = 0; i < axes.size(); ++i) {
    const Stretch& stretch = stretches[i];
    const auto axis = static_cast<int>(axes[i]);
    if (stretch.scale.value() == 1 && !stretch.crops()) continue;
    if (stretch.to == 0) {
      y = slice_axis(y, axis, {0, 0});
      continue;
    }
    const Value source = source_coordinates(node, stretch);
    y = resize_axis(node, y, axis, stretch, source);
    if (!crops) continue;
    const Value beyond = prim::reshape(lt(source, 0) | gt(source, stretch.from - 1),
                                       Dims::filled(y.rank() - axis, 1).with(0, stretch.to));
    outside = outside ? outside | beyond : beyond;
  }
  if (outside) y = where(outside, Scalar::of(y.dtype(), node.number("extrapolation_value", 0)), y);
  if (blends && !is_float(dtype)) {
    y = clamp(round(y), lowest_of(dtype).as<double>(), highest_of(dtype).as<double>());
  }
  return in.restore(cast(y, dtype));
}

}  // namespace mind::onnx
