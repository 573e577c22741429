#include <algorithm>
#include <cmath>

#include "onnx/layout.h"
#include "onnx/operator.h"
#include "ops/ops.h"
#include "ops/resize.h"
#include "ops/support.h"

namespace mind::onnx {
namespace {

using namespace ops;

// Folds a coordinate into [low, high], as if between two mirrors.
Value reflect(Value x, double low, double high) {
  if (high <= low) return full_like(x, low);
  const Value phase = mod(x - low, 2 * (high - low));
  return where(ge(x, low) & le(x, high), x, low + minimum(phase, 2 * (high - low) - phase));
}

struct Tap {
  Value place;
  Value weight;
  Value inside;
};

// The elements along one axis that a grid's coordinate blends.
std::vector<Tap> grid_taps(const NodeView& node, Value coordinate, int64_t extent) {
  const std::string_view mode = node.text("mode", "linear");
  const std::string_view padding = node.text("padding_mode", "zeros");
  const bool on_corners = node.flag("align_corners");
  const auto last = static_cast<double>(extent - 1);
  const double margin = on_corners ? 0 : 0.5;
  const auto folded = [&](Value place) {
    return clamp(padding == "reflection" ? reflect(place, -margin, last + margin) : place, 0, last);
  };
  const bool is_cubic = mode.ends_with("cubic");
  Value x = on_corners ? (coordinate + 1) / 2 * last : ((coordinate + 1) * extent - 1) / 2;
  if (padding != "zeros" && !is_cubic) x = folded(x);

  std::vector<Tap> taps;
  const auto add_tap = [&](Value place, Value weight) {
    const Value inside = padding == "zeros" ? ge(place, 0) & le(place, last)
                                            : ones(node.builder(), {}, DType::kBool);
    taps.push_back({cast(folded(place), DType::kI64), weight, inside});
  };
  if (mode == "nearest") {
    add_tap(round(x), full_like(x, 1));
    return taps;
  }
  for (int offset = is_cubic ? -1 : 0; offset <= (is_cubic ? 2 : 1); ++offset) {
    const Value place = floor(x) + offset;
    // Not by its distance, whose `abs` has no gradient where x is whole.
    const Value share = offset == 0 ? 1 - (x - place) : x - floor(x);
    add_tap(place, is_cubic ? cubic_weight(place - x, -0.75) : share);
  }
  return taps;
}

Results grid_sample(const NodeView& node) {
  const Value image = to_channels_last(node.of_rank(0, 3, 6));
  const int spatial = image.rank() - 2;
  const Value grid = widened(node.of_rank(1, image.rank(), image.rank()));
  require(grid.shape().back() == spatial, "the grid needs ", spatial, " coordinates for a point");
  std::vector<Tap> corners;
  for (int axis = 1; axis <= spatial; ++axis) {
    const int64_t extent = image.shape()[axis];
    std::vector<Tap> next;
    for (const Tap& tap : grid_taps(node, index_axis(grid, -1, spatial - axis), extent)) {
      if (axis == 1) next.push_back(tap);
      for (const Tap& corner : corners) {
        next.push_back({corner.place * extent + tap.place, corner.weight * tap.weight,
                        corner.inside & tap.inside});
      }
    }
    corners = std::move(next);
  }
  const Value pixels =
      flatten(is_float(image.dtype()) ? widened(image) : cast(image, DType::kF64), 1, spatial);
  Value y;
  for (const auto& [place, weight, inside] : corners) {
    const Value blended =
        prim::gather(pixels, place, 1, 1) * expand_dims(cast(weight, pixels.dtype()), {-1});
    const Value term = where(expand_dims(inside, {-1}), blended, 0);
    y = y ? y + term : term;
  }
  return from_channels_last(cast(y, image.dtype()));
}

Results affine_grid(const NodeView& node) {
  const Value theta = node.of_rank(0, 3, 3);
  const Shape size = node.dims("size", 1);
  require(size.size() >= 3, "size ", size, " has no spatial axis");
  const Shape extents = size.from(2);
  const int64_t points = element_count(extents);
  const DType dtype = compute_dtype(theta.dtype());
  Values coordinates;
  for (int axis = extents.size() - 1; axis >= 0; --axis) {
    const int64_t extent = extents[axis];
    const double edge =
        node.flag("align_corners") ? 1 : 1 - 1 / static_cast<double>(std::max<int64_t>(extent, 1));
    const Value line = linspace(node.builder(), -edge, edge, extent, dtype);
    coordinates.push_back(broadcast_to(
        prim::reshape(line, Dims::filled(extents.size(), 1).with(axis, extent)), extents));
  }
  coordinates.push_back(ones(node.builder(), extents, dtype));
  const Value rows = prim::reshape(stack(coordinates, -1), {points, std::ssize(coordinates)});
  const Value grid = matmul(rows, matrix_transpose(widened(theta)));
  const Shape shape = Shape{size[0]}.append(extents).append(Dims{extents.size()});
  return cast(prim::reshape(grid, shape), theta.dtype());
}

std::vector<Stretch> stretches_of(const NodeView& node, const Shape& from, bool crops) {
  const size_t scales_input = node.opset() < 11 ? 1 : 2;
  const std::vector<double> scales = node.numbers("scales", scales_input);
  const Shape sizes = node.shape("sizes", 3);
  require(scales.empty() || sizes.empty(), "it takes scales or sizes, not both");
  require((sizes.empty() ? std::ssize(scales) : sizes.size()) == from.size(),
          "it needs one scale or size for each axis");
  std::vector<Stretch> axes(from.size());
  for (int i = 0; i < from.size(); ++i) {
    axes[i] = sizes.empty() ? Stretch::by(from[i], scales[i]) : Stretch::onto(from[i], sizes[i]);
  }
  const std::string_view policy = node.text("keep_aspect_ratio_policy", "stretch");
  if (!sizes.empty() && policy != "stretch") {
    const auto [least, most] =
        std::ranges::minmax(axes, {}, [](const Stretch& axis) { return axis.scale().value(); });
    for (Stretch& axis : axes) {
      const Fraction scale = (policy == "not_larger" ? least : most).scale();
      axis.stated_scale = scale;
      axis.to = convert<int64_t>(std::round(
          scale.numerator * static_cast<double>(int64_t{axis.from}) / scale.denominator));
    }
  }
  if (crops && node.has(1)) {
    const std::vector<double> region = node.numbers("roi", 1);
    require(region.size() == 2 * axes.size(), "roi needs a start and an end for each axis");
    for (size_t i = 0; i < axes.size(); ++i) {
      axes[i].crop_start = region[i];
      axes[i].crop_end = region[axes.size() + i];
    }
  }
  return axes;
}

Results resize_axes(const NodeView& node) {
  using Coordinates = Resampling::Coordinates;
  Resampling how{node.choice<Resampling::Mode>("mode", {"nearest", "linear", "cubic"}),
                 node.choice<Coordinates>(
                     "coordinate_transformation_mode",
                     {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                      "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
                 node.choice<Resampling::Rounding>(
                     "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
                 node.flag("antialias"),
                 node.flag("exclude_outside"),
                 node.number("cubic_coeff_a", -0.75),
                 node.number("extrapolation_value", 0)};
  if (node.opset() < 11) how = {how.mode, Resampling::kAsymmetric, Resampling::kCeilIfShrinking};
  const Arranged in(node[0]);
  const Dims axes =
      in.axes(node.has_attribute("axes") ? node.dims("axes") : Dims::iota(in.value.rank()));
  const std::vector<Stretch> stretches = stretches_of(
      node, in.value.shape().permuted(axes), how.coordinates == Resampling::kCropAndResize);
  return in.restore(resize(in.value, axes, stretches, how));
}

Results upsample(const NodeView& node) {
  require(node.opset() < 11, "opset ", node.opset(), " has Resize in its place");
  return resize_axes(node);
}

constexpr Operator kOperators[] = {
    {"AffineGrid", 20, affine_grid, {"theta size", "align_corners"}},
    {"GridSample",
     16,
     grid_sample,
     {"X grid",
      "align_corners mode(linear|nearest|cubic|bilinear|bicubic) "
      "padding_mode(zeros|border|reflection)"}},
    {"Resize",
     10,
     resize_axes,
     {"X roi>=11 scales sizes>=11",
      "antialias>=18 axes>=18 "
      "coordinate_transformation_mode(half_pixel|half_pixel_symmetric|pytorch_half_pixel|"
      "align_corners|asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize)>=11 cubic_coeff_a>=11 "
      "exclude_outside>=11 extrapolation_value>=11 "
      "keep_aspect_ratio_policy(stretch|not_larger|not_smaller)>=18 mode(nearest|linear|cubic) "
      "nearest_mode(round_prefer_floor|round_prefer_ceil|floor|ceil)>=11"}},
    {"Upsample",
     7,
     upsample,
     {"X scales>=9", "mode(nearest|linear) scales<9"},
     "ONNX removes it after opset 10."},
};

}  // namespace

Family resampling_operators() { return {"resampling", kOperators}; }

}  // namespace mind::onnx
