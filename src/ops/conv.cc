#include "ops/conv.h"

#include <algorithm>
#include <numeric>

#include "ops/indexing.h"
#include "ops/make.h"
#include "ops/shape.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

// With more stride phases than this, one convolution for each is slower than overlapping patches.
constexpr int64_t kMaxPhases = 16;

// Positions [start, start + count) of an axis, as the part that exists and the zeros around it.
struct Crop {
  Crop(int64_t start, Dim count, Dim extent)
      : first(clamped(start, 0, extent)),
        kept(clamped(start + count, 0, extent) - first),
        before(clamped(-start, 0, count)),
        after(count - before - kept) {}

  Slice inside() const { return {first, first + kept}; }

  Dim first;
  Dim kept;
  Dim before;
  Dim after;
};

// The image positions that are `phase` past a multiple of the stride meet only some of the taps.
// Their gradient is a stride-1 convolution of the output with those taps, reversed.
struct Phase {
  Slice taps;
  Slice outputs;
  WindowAxis window;
};

std::optional<Phase> phase_of(const WindowAxis& axis, int64_t phase, int64_t taps, Dim outputs,
                              Dim positions) {
  const int64_t shared = std::gcd(axis.stride, axis.dilation);
  const int64_t tap_step = axis.stride / shared;
  const int64_t dilation = axis.dilation / shared;
  for (int64_t last = taps - 1; last >= std::max<int64_t>(taps - tap_step, 0); --last) {
    const int64_t reach = phase + axis.pad_before - last * axis.dilation;
    if (reach % axis.stride != 0) continue;
    const Crop crop(reach / axis.stride, positions + last / tap_step * dilation, outputs);
    if (crop.kept == 0) break;
    return Phase{{last, {}, -tap_step}, crop.inside(), {1, dilation, crop.before, crop.after}};
  }
  return std::nullopt;
}

// Element j of part i becomes element j * parts + i, and the first `extent` are kept.
Value interleave(const Values& parts, int axis, Dim extent) {
  if (parts.size() == 1) return parts[0];
  return slice_axis(flatten(stack(parts, axis + 1), axis, axis + 1), axis, {0, extent});
}

// `filter` is [height, width, in / groups, groups, out / groups], here and below.
Value transpose_by_phases(Value output, Value filter, const ConvGeometry& geometry,
                          const Shape& image) {
  const Value swapped = flatten(swap_axes(filter, 2, 4), 3, 4);
  const auto& [down, across, groups] = geometry;
  const Shape part{image[0], ceil_div(image[1], down.stride), ceil_div(image[2], across.stride),
                   image[3]};
  Values rows;
  for (int64_t y = 0; y < down.stride && y < image[1]; ++y) {
    const auto row = phase_of(down, y, filter.shape()[0], output.shape()[1], part[1]);
    Values columns;
    for (int64_t x = 0; x < across.stride && x < image[2]; ++x) {
      const auto column = phase_of(across, x, filter.shape()[1], output.shape()[2], part[2]);
      columns.push_back(row && column
                            ? prim::conv(index(output, {Slice{}, row->outputs, column->outputs}),
                                         index(swapped, {row->taps, column->taps}),
                                         {row->window, column->window, groups})
                            : zeros(output.builder(), part, output.dtype()));
    }
    rows.push_back(interleave(columns, 2, image[2]));
  }
  return interleave(rows, 1, image[1]);
}

Value transpose_by_patches(Value output, Value filter, const ConvGeometry& geometry,
                           const Shape& image) {
  const Shape& taps = filter.shape();
  const Value spread = reshape(prim::transpose(filter, {4, 3, 0, 1, 2}), {1, 1, taps[4], -1});
  Value patches = prim::conv(output, spread, {.groups = geometry.groups});
  patches = prim::reshape(patches, output.shape().with(3, taps[3]).append(taps.range(0, 3)));
  // To [batch, rows, row taps, columns, column taps, channels].
  patches = flatten(prim::transpose(patches, {0, 1, 4, 2, 5, 3, 6}), 5, 6);
  for (const int spatial : {1, 0}) {
    const WindowAxis& window = spatial == 0 ? geometry.height : geometry.width;
    const int axis = 1 + 2 * spatial;
    const Dim covered = element_count({patches.shape()[axis] - 1, window.stride}) +
                        (taps[spatial] - 1) * window.dilation + 1;
    patches = prim::overlap_add(patches, axis, covered, window.stride, window.dilation);
    const Crop crop(window.pad_before, image[1 + spatial], covered);
    const Shape none = Shape::filled(patches.rank(), 0);
    patches = pad(slice_axis(patches, axis, crop.inside()), none.with(axis, crop.before),
                  none.with(axis, crop.after));
  }
  return patches;
}

// The definition: a plain convolution of the image with gaps, by the filter turned around.
Value transpose_by_definition(Value image, Value filter, std::vector<SpatialAxis> axes,
                              const Shape& extents, int64_t groups) {
  const auto spatial = static_cast<int>(axes.size());
  const Shape none = Shape::filled(image.rank(), 0);
  for (int i = 0; i < spatial; ++i) {
    WindowAxis& window = axes[i].window;
    const int64_t reach = (axes[i].size - 1) * window.dilation;
    const int64_t lead = reach - window.pad_before;
    const int64_t before = std::max<int64_t>(lead, 0);
    image = prim::pad(image, zeros(image.builder(), {}, image.dtype()), none.with(i + 1, before),
                      none.with(i + 1, extents[i] + reach + before - lead),
                      none.with(i + 1, window.stride - 1));
    image = slice_axis(image, i + 1, {before - lead, before - lead + extents[i] + reach});
    window = {1, window.dilation};
  }
  const Shape grouped = filter.shape().with(spatial + 1, groups).inserted(spatial + 2, -1);
  const Value swapped = flatten(swap_axes(reshape(filter, grouped), -3, -1), -2);
  return convolve(image, flip(swapped, Dims::iota(spatial)), axes, groups);
}

}  // namespace

WindowAxis with_padding(WindowAxis axis, Padding padding, Dim extent, int64_t taps) {
  if (padding == Padding::kAsGiven) return axis;
  expect_window("padding", axis, taps);
  const Dim last_start = (ceil_div(extent, axis.stride) - 1) * axis.stride;
  const int64_t total = max_of(last_start + (taps - 1) * axis.dilation + 1 - extent, 0);
  axis.pad_before = padding == Padding::kSame ? total / 2 : total - total / 2;
  axis.pad_after = total - axis.pad_before;
  return axis;
}

// Our kernel has two spatial axes. A line is an image of height 1.
Value convolve_with(Value image, Value filter, List<SpatialAxis> axes, int64_t groups,
                    FunctionRef<Value(Value, Value, const ConvGeometry&)> conv2d) {
  if (axes.size() == 2) return conv2d(image, filter, {axes[0].window, axes[1].window, groups});
  const ConvGeometry geometry{{}, axes[0].window, groups};
  return squeeze(conv2d(expand_dims(image, {1}), expand_dims(filter, {0}), geometry), {1});
}

// A volume is a sum of convolutions of its layers.
Value convolve(Value image, Value filter, List<SpatialAxis> axes, int64_t groups) {
  if (axes.size() <= 2)
    return convolve_with(image, filter, axes, groups,
                         [](Value x, Value taps, const ConvGeometry& geometry) {
                           return prim::conv(x, taps, geometry);
                         });
  const auto& [taps, window] = axes[0];
  const Shape none = Shape::filled(image.rank(), 0);
  const Value padded = pad(image, none.with(1, window.pad_before), none.with(1, window.pad_after));
  const Value layers = prim::windows(padded, 1, taps, window.stride, window.dilation);
  Value total;
  for (int64_t tap = 0; tap < taps; ++tap) {
    const Value part = convolve(flatten(index_axis(layers, 2, tap), 0, 1),
                                index_axis(filter, 0, tap), axes.subspan(1), groups);
    total = total ? total + part : part;
  }
  return prim::reshape(total, layers.shape().range(0, 2).append(total.shape().from(1)));
}

Value convolve_transposed(Value output, Value filter, List<SpatialAxis> axes, int64_t groups,
                          const Shape& extents) {
  if (groups < 1 || filter.shape().back() % groups != 0 ||
      !must_equal(filter.shape().back(), output.shape().back())) {
    fail(Code::kDimension, "conv_transpose: the channels of ", output.shape(),
         " do not fit filter ", filter.shape(), " in ", groups, " groups");
  }
  if (axes.size() > 2)
    return transpose_by_definition(output, filter, {axes.begin(), axes.end()}, extents, groups);
  if (axes.size() == 2) {
    return conv2d_transpose(output, filter, {axes[0].window, axes[1].window, groups}, extents[0],
                            extents[1]);
  }
  const ConvGeometry line{{}, axes[0].window, groups};
  return squeeze(
      conv2d_transpose(expand_dims(output, {1}), expand_dims(filter, {0}), line, 1, extents[0]),
      {1});
}

Value conv2d_transpose(Value output, Value filter, const ConvGeometry& geometry, Dim height,
                       Dim width) {
  const Shape& taps = filter.shape();
  const int64_t groups = geometry.groups;
  const Shape image{output.shape()[0], height, width, element_count({taps[2], groups})};
  element_count(image);
  if (is_surely_empty(image) || image.product(1, 4) == 0 || output.shape().product(1, 4) == 0) {
    return zeros(output.builder(), image, output.dtype());
  }
  const Value grouped = reshape(widened(filter), {taps[0], taps[1], taps[2], groups, -1});
  const bool by_phases = geometry.height.stride * geometry.width.stride <= kMaxPhases;
  const auto method = by_phases ? transpose_by_phases : transpose_by_patches;
  return cast(method(widened(output), grouped, geometry, image), output.dtype());
}

}  // namespace mind::ops
