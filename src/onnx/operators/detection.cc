// Operators that sample an image at places that the data gives.
#include "onnx/layout.h"
#include "onnx/operators/windows.h"
#include "ops/ops.h"

namespace mind::onnx {
namespace {

using namespace ops;

// The two pixels along one axis that a coordinate lies between, and their weights.
struct Neighbours {
  Value places[2];
  Value weights[2];
};

// Up to one pixel outside, a coordinate moves to the edge. Further out it reads 0.
Neighbours clamped_neighbours(Value coordinate, Dim extent) {
  const Value is_near = ge(coordinate, -1) & le(coordinate, extent);
  const Value inside = clamp(where(is_near, coordinate, 0), 0, extent - 1);
  const Value low = cast(inside, DType::kI64);
  const Value share = inside - floor(inside);
  return {{low, minimum(low + 1, extent - 1)},
          {where(is_near, 1 - share, 0), where(is_near, share, 0)}};
}

// Every pixel outside is 0.
Neighbours padded_neighbours(Value coordinate, Dim extent) {
  Neighbours both;
  const Value share = coordinate - floor(coordinate);
  for (const int i : {0, 1}) {
    const Value place = floor(coordinate) + i;
    const Value is_inside = ge(place, 0) & lt(place, extent);
    both.places[i] = cast(where(is_inside, place, 0), DType::kI64);
    both.weights[i] = where(is_inside, i == 0 ? 1 - share : share, 0);
  }
  return both;
}

// Combines the four weighted pixels. `pixels` is [rows of all images * width, channels], and
// `first_row` is that of each sample's image.
Value blend(Value pixels, Dim width, Value first_row, const Neighbours& down,
            const Neighbours& across, Value (*combine)(Operand, Operand)) {
  Value total;
  for (const int i : {0, 1}) {
    for (const int j : {0, 1}) {
      const Value term = gather(pixels, (first_row + down.places[i]) * width + across.places[j]) *
                         expand_dims(down.weights[i] * across.weights[j], {-1});
      total = total ? combine(total, term) : term;
    }
  }
  return total;
}

Value checked_images(Value numbers, Dim count) {
  numbers = cast(numbers, DType::kI64);
  prim::assert_that(all(ge(numbers, 0) & lt(numbers, count)),
                    "a region names an image of the batch");
  return numbers;
}

// The regions take turns, since each has its own number of samples in a bin.
Results align_regions(const NodeView& node) {
  Builder& builder = node.builder();
  const Value image = to_channels_last(node.of_rank(0, 4, 4));
  const Value regions =
      cast(node.of_rank(1, 2, 2), image.dtype()) * node.number("spatial_scale", 1);
  const Dim count = regions.shape()[0];
  require(must_equal(regions.shape()[1], 4) && must_equal(node[2].shape(), {count}), "the regions ",
          regions.shape(), " should be [n, 4], and the indices ", node[2].shape(), " [n]");
  const int64_t bins[] = {node.integer("output_height", 1), node.integer("output_width", 1)};
  const int64_t ratio = node.integer("sampling_ratio", 0);
  constexpr int64_t kMostSamples = 4096;
  require(bins[0] >= 1 && bins[1] >= 1 && ratio <= kMostSamples,
          "its output's size or its sampling_ratio is out of range");
  const bool is_aligned =
      node.opset() >= 16 && node.text("coordinate_transformation_mode") != "output_half_pixel";
  const bool is_max = node.text("mode") == "max";
  const Value pixels = flatten(image, 0, 2);
  const Shape shape{bins[0], bins[1], image.shape()[3]};

  const auto pool = [&](List<Value> /*carried*/, List<Value> region) {
    Value starts[2], steps[2], samples[2];
    for (const int axis : {0, 1}) {
      starts[axis] = index_axis(region[0], 0, 1 - axis) - (is_aligned ? 0.5 : 0);
      const Value size = index_axis(region[0], 0, 3 - axis) - index_axis(region[0], 0, 1 - axis);
      steps[axis] = (is_aligned ? size : maximum(size, 1)) / bins[axis];
      samples[axis] = ratio > 0 ? full(builder, {}, ratio, DType::kI64)
                                : maximum(cast(ceil(steps[axis]), DType::kI64), 0);
      prim::assert_that(le(samples[axis], kMostSamples),
                        "a region's bin is at most 4096 pixels wide");
    }
    const auto neighbours = [&](int axis, Value sample) {
      const Value bin = arange(builder, bins[axis], image.dtype());
      const Value within =
          (cast(sample, image.dtype()) + 0.5) * steps[axis] / cast(samples[axis], image.dtype());
      const Value coordinate = starts[axis] + bin * steps[axis] + within;
      return clamped_neighbours(axis == 0 ? expand_dims(coordinate, {1}) : coordinate,
                                image.shape()[1 + axis]);
    };
    const Value total = samples[0] * samples[1];
    const Value pooled = repeat(
        total, {zeros(builder, shape, image.dtype())},
        [&](Value i, List<Value> before) {
          const Value columns = maximum(samples[1], 1);
          const Value sample = blend(pixels, image.shape()[2], region[1] * image.shape()[1],
                                     neighbours(0, i / columns), neighbours(1, rem(i, columns)),
                                     is_max ? maximum : add);
          return Values{is_max ? where(eq(i, 0), sample, maximum(before[0], sample))
                               : before[0] + sample};
        },
        ratio > 0 ? ratio * ratio : -1)[0];
    return Scanned{{}, {is_max ? pooled : pooled / cast(maximum(total, 1), image.dtype())}};
  };
  return from_channels_last(
      scan(builder, count, {}, {regions, checked_images(node[2], image.shape()[0])}, pool)
          .outputs[0]);
}

Results pool_regions(const NodeView& node) {
  Builder& builder = node.builder();
  const Value image = to_channels_last(node.of_rank(0, 4, 4));
  const Value regions = node.of_rank(1, 2, 2);
  require(must_equal(regions.shape()[1], 5), "the regions ", regions.shape(), " should be [n, 5]");
  const Dims bins = per_axis(node, "pooled_shape", 2, 0, 1);
  const Value scaled = slice_axis(regions, 1, {1, {}}) * node.number("spatial_scale", 1);
  const Value corners = trunc(scaled + 0.5 * sign(scaled));

  const auto pool = [&](List<Value> /*carried*/, List<Value> region) {
    Value firsts[2], sizes[2];
    for (const int axis : {0, 1}) {
      const Value start = index_axis(region[0], 0, 1 - axis);
      const Value step = maximum(index_axis(region[0], 0, 3 - axis) - start + 1, 1) / bins[axis];
      const Value bin = prim::reshape(arange(builder, bins[axis], step.dtype()),
                                      axis == 0 ? Dims{bins[0], 1} : Dims{bins[1]});
      const auto edge = [&](Value offset) {
        return clamp(cast(start + offset, DType::kI64), 0, image.shape()[1 + axis]);
      };
      firsts[axis] = edge(floor(bin * step));
      sizes[axis] = edge(ceil((bin + 1) * step)) - firsts[axis];
    }
    const Value columns = maximum(max(sizes[1]), 1);
    const Value none = zeros(builder, {bins[0], bins[1], image.shape()[3]}, image.dtype());
    return Scanned{
        {}, repeat(max(sizes[0]) * columns, {none}, [&](Value i, List<Value> before) {
          const Value is_inside = lt(i / columns, sizes[0]) & lt(rem(i, columns), sizes[1]);
          const Value place =
              (region[1] * image.shape()[1] + firsts[0] + i / columns) * image.shape()[2] +
              firsts[1] + rem(i, columns);
          const Value pixel = gather(flatten(image, 0, 2), where(is_inside, place, 0));
          return Values{where(expand_dims(is_inside, {-1}),
                              where(eq(i, 0), pixel, maximum(before[0], pixel)), before[0])};
        })};
  };
  const Value owners = checked_images(index_axis(regions, 1, 0), image.shape()[0]);
  return from_channels_last(
      scan(builder, regions.shape()[0], {}, {corners, owners}, pool).outputs[0]);
}

// The samples of each window become the channels of a 1x1 convolution.
Results deformed_conv(const NodeView& node) {
  Builder& builder = node.builder();
  const Value image = to_channels_last(node.of_rank(0, 4, 4));
  const Value filter = arranged_filter(node[1]);
  const std::vector<SpatialAxis> axes = windows_of(node, image, filter);
  const Shape& size = image.shape();
  const int64_t groups = node.integer("group", 1);
  const int64_t sets = node.integer("offset_group", 1);
  require(must_divide(sets, size[3]), "offset_group does not divide ", size[3], " channels");
  const Shape output{size[0], axes[0].window.positions(size[1], axes[0].size),
                     axes[1].window.positions(size[2], axes[1].size)};
  const Shape shape = Shape(output).append(Dims{sets, axes[0].size, axes[1].size});
  const auto by_tap = [&](size_t input, int64_t each) {
    const Shape wanted = output.inserted(1, shape.product(3, 6) * each);
    require(must_equal(node[input].shape(), wanted), "input number ", input + 1, " is ",
            node[input].shape(), ", not ", wanted);
    return prim::reshape(to_channels_last(node[input]), shape.inserted(6, each));
  };
  const auto along = [&](int axis) {
    return prim::iota(builder, Shape::filled(6 - axis, 1).with(0, shape[axis]));
  };
  const auto neighbours = [&](int axis) {
    const WindowAxis& window = axes[axis].window;
    const Value plain =
        along(1 + axis) * window.stride - window.pad_before + along(4 + axis) * window.dilation;
    return padded_neighbours(cast(plain, image.dtype()) + index_axis(by_tap(2, 2), 6, axis),
                             size[1 + axis]);
  };
  const Value by_set =
      move_axis(prim::reshape(image, size.with(3, size[3] / sets).inserted(3, sets)), 3, 1);
  Value samples = blend(flatten(by_set, 0, 3), size[2], (along(0) * sets + along(3)) * size[1],
                        neighbours(0), neighbours(1), add);
  if (node.has(4)) samples = samples * by_tap(4, 1);
  const Shape grouped =
      Shape(output).append(Shape{axes[0].size * axes[1].size, groups, size[3] / groups});
  const Value columns =
      flatten(swap_axes(prim::reshape(move_axis(samples, 3, 5), grouped), 3, 4), 3);
  const Value y =
      prim::conv(columns, expand_dims(flatten(filter, 0, 2), {0, 1}), {.groups = groups});
  return from_channels_last(with_bias(y, node.optional(3)));
}

constexpr Operator kOperators[] = {
    {"DeformConv",
     19,
     in_f32<deformed_conv>,
     {"X W offset B mask", "dilations group kernel_shape offset_group pads strides"},
     "With two spatial axes."},
    {"MaxRoiPool", 1, in_f32<pool_regions>, {"X rois", "pooled_shape spatial_scale"}},
    {"RoiAlign",
     10,
     in_f32<align_regions>,
     {"X rois batch_indices",
      "coordinate_transformation_mode(half_pixel|output_half_pixel)>=16 mode(avg|max) "
      "output_height output_width sampling_ratio spatial_scale"}},
};

}  // namespace

Family detection_operators() { return {"detection", kOperators}; }

}  // namespace mind::onnx
