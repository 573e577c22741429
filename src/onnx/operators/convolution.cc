#include <algorithm>

#include "onnx/layout.h"
#include "onnx/operators/windows.h"
#include "ops/ops.h"
#include "ops/support.h"

namespace mind::onnx {
namespace {

using namespace ops;

// Our kernel has two spatial axes. A line is an image of height 1, and a volume is a sum of
// convolutions of its layers.
Value convolve_axes(Value image, Value filter, List<PoolAxis> axes, int64_t groups) {
  if (axes.size() == 2) return conv2d(image, filter, {axes[0].window, axes[1].window, groups});
  if (axes.size() == 1) {
    const ConvGeometry geometry{{}, axes[0].window, groups};
    return squeeze(conv2d(expand_dims(image, {1}), expand_dims(filter, {0}), geometry), {1});
  }
  const auto& [taps, window] = axes[0];
  const Dims none = Dims::filled(image.rank(), 0);
  const Value padded = pad(image, none.with(1, window.pad_before), none.with(1, window.pad_after));
  const Value layers = prim::windows(padded, 1, taps, window.stride, window.dilation);
  Value total;
  for (int64_t tap = 0; tap < taps; ++tap) {
    const Value part = convolve_axes(flatten(index_axis(layers, 2, tap), 0, 1),
                                     index_axis(filter, 0, tap), axes.subspan(1), groups);
    total = total ? total + part : part;
  }
  return prim::reshape(total, layers.shape().range(0, 2).append(total.shape().from(1)));
}

Dims taps_of(const Call& node, Value image, Value filter) {
  require(filter.rank() == image.rank(), "the weights have rank ", filter.rank(),
          ", but the input has rank ", image.rank());
  const Dims taps = filter.shape().range(0, filter.rank() - 2);
  require(!node.has_attribute("kernel_shape") || node.dims("kernel_shape") == taps,
          "kernel_shape is not ", taps, ", as the weights have it");
  return taps;
}

Value with_bias(Value y, Value bias) {
  if (!bias) return y;
  require(bias.shape() == Shape{y.shape().back()}, "the bias ", bias.shape(), " does not fit ",
          y.shape().back(), " channels");
  return y + bias;
}

// The inputs after the bias are the scale, bias, mean and variance of a batch normalisation that
// followed. docs/onnx.md defines this arithmetic.
Values filter_and_bias(const Call& node) {
  return node.converted({1, 2, 3, 4, 5, 6}, [&](List<Value> given) -> Values {
    const Value filter = arranged_filter(widened(given[0]));
    const auto wide = [&](size_t i) { return given[i] ? cast(given[i], filter.dtype()) : Value(); };
    if (!given[2]) return {filter, wide(1)};
    for (const Value parameter : given.subspan(2)) {
      require(parameter && parameter.shape() == Shape{filter.shape().back()},
              "the normalisation after it does not fit its ", filter.shape().back(), " channels");
    }
    const Value factor = wide(2) / sqrt(wide(5) + node.number("epsilon", 1e-5));
    return {filter * factor, with_bias(-wide(4), wide(1)) * factor + wide(3)};
  });
}

Results conv(const Call& node) {
  const Value image = to_channels_last(node.of_rank(0, 3));
  const Values weights = filter_and_bias(node);
  const Value y = convolve(node, widened(image), weights[0], weights[1]);
  return from_channels_last(cast(y, image.dtype()));
}

// The definition: a plain convolution of the image with gaps, by the filter turned around.
Value transpose_by_definition(Value image, Value filter, std::vector<PoolAxis> axes,
                              const Shape& extents, int64_t groups) {
  const auto spatial = static_cast<int>(axes.size());
  const Dims none = Dims::filled(image.rank(), 0);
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
  return convolve_axes(image, flip(swapped, Dims::iota(spatial)), axes, groups);
}

Results conv_transpose(const Call& node) {
  const Value image = to_channels_last(node.of_rank(0, 3));
  const Value filter = node.converted(
      {1}, [](List<Value> given) { return Values{arranged_filter(widened(given[0]))}; })[0];
  std::vector<PoolAxis> axes = given_windows(node, taps_of(node, image, filter));
  const auto spatial = static_cast<int>(axes.size());
  const Padding padding = automatic_padding(node);
  const Dims extra = per_axis(node, "output_padding", spatial, 0, 0);
  const Dims wanted = node.dims("output_shape");
  require(wanted.empty() || wanted.size() >= spatial, "output_shape ", wanted, " is too short");
  element_count(wanted);

  Shape extents;
  for (int i = 0; i < spatial; ++i) {
    WindowAxis& window = axes[i].window;
    const int64_t stretched = element_count({image.shape()[i + 1], window.stride});
    const int64_t whole =
        stretched - window.stride + extra[i] + (axes[i].size - 1) * window.dilation + 1;
    const WindowAxis stated = window;
    if (node.text("auto_pad") == "VALID") window.pad_before = window.pad_after = 0;
    int64_t extent = whole - window.pad_before - window.pad_after;
    if (!wanted.empty() || padding != Padding::kAsGiven) {
      extent = wanted.empty() ? stretched : wanted[wanted.size() - spatial + i];
      // What the result has beyond the last tap's reach comes at its end.
      const int64_t total = std::max<int64_t>(whole - extent, 0);
      window.pad_before = padding == Padding::kSame ? total / 2 : total - total / 2;
      window.pad_after = total - window.pad_before;
    }
    if (wanted.empty()) expect_no_other_pads(stated, window);
    require(extent >= 0, "the pads are larger than the result");
    extents.push_back(extent);
  }
  const int64_t groups = node.integer("group", 1);
  require(groups >= 1, "group should be positive");
  Value y;
  if (spatial > 2) {
    y = transpose_by_definition(image, filter, axes, extents, groups);
  } else if (spatial == 2) {
    const ConvGeometry geometry{axes[0].window, axes[1].window, groups};
    y = conv2d_transpose(image, filter, geometry, extents[0], extents[1]);
  } else {
    const ConvGeometry geometry{{}, axes[0].window, groups};
    y = conv2d_transpose(expand_dims(image, {1}), expand_dims(filter, {0}), geometry, 1,
                         extents[0]);
    y = squeeze(y, {1});
  }
  return from_channels_last(with_bias(y, node.optional(2)));
}

// A depthwise convolution that reads its padding from the state, and leaves the next call's there.
Results causal_conv(const Call& node) {
  const Value x = to_channels_last(node.of_rank(0, 3, 3));
  const Value filter = node.converted(
      {1}, [](List<Value> given) { return Values{arranged_filter(widened(given[0]))}; })[0];
  const int64_t channels = x.shape()[2];
  const int64_t dilation = node.integer("dilation", 1);
  require(filter.shape().from(1) == Shape{1, channels} && filter.shape()[0] >= 1,
          "the weights need one row of taps for each of ", channels, " channels");
  require(dilation >= 1, "dilation should be positive");
  const int64_t taps = filter.shape()[0];
  const Shape history = x.shape().with(1, element_count({taps - 1, dilation}));
  const Value past = node.has(3) ? to_channels_last(node.of_rank(3, 3, 3))
                                 : zeros(node.builder(), history, x.dtype());
  require(past.shape() == history, "past_state should hold ", history[1],
          " samples of each channel");
  const Value samples = concat({past, x}, 1);
  const PoolAxis axis{taps, {1, taps == 1 ? 1 : dilation}};
  Value y = x.count() == 0 ? x : convolve_axes(samples, filter, {axis}, channels);
  y = with_bias(y, node.optional(2));
  return {from_channels_last(node.text("activation", "none") == "none" ? y : silu(y)),
          from_channels_last(slice_axis(samples, 1, {x.shape()[1], {}}))};
}

Results columns_to_image(const Call& node) {
  const Value columns = node.of_rank(0, 3, 3);
  const Shape extents = node.dims("image_shape", 1);
  const Dims taps = node.dims("block_shape", 2);
  require(!taps.empty() && taps.size() == extents.size(), "the two shapes differ in length");
  element_count(extents);
  const std::vector<PoolAxis> axes = given_windows(node, taps);
  const int spatial = taps.size();
  Shape shape = Shape{columns.shape()[0], -1}.append(taps);
  Dims order{0, 1};
  for (int i = 0; i < spatial; ++i) {
    shape.push_back(axes[i].window.positions(extents[i], taps[i]));
    order.append(Dims{2 + spatial + i, 2 + i});
  }
  require(element_count(shape.from(2 + spatial)) == columns.shape()[2], "the input ",
          columns.shape(), " does not have one column for each block");
  Value image = prim::transpose(reshape(columns, shape), order);
  for (int i = 0; i < spatial; ++i) {
    const auto& [stride, dilation, before, after] = axes[i].window;
    image = prim::overlap_add(image, 2 + i, before + extents[i] + after, stride, dilation);
    image = slice_axis(image, 2 + i, {before, before + extents[i]});
  }
  return image;
}

constexpr Operator kOperators[] = {
    {"CausalConvWithState",
     27,
     in_f32<causal_conv>,
     {"input weight bias past_state", "activation(none|silu|swish) dilation>=29",
      "output present_state"}},
    {"Col2Im",
     18,
     in_f32<columns_to_image>,
     {"input image_shape block_shape", "dilations pads strides"},
     {1, 2}},
    {"Conv",
     1,
     conv,
     {"X W B",
      "auto_pad(NOTSET|VALID|SAME_UPPER|SAME_LOWER|) dilations group kernel_shape pads strides"}},
    {"ConvTranspose",
     1,
     in_f32<conv_transpose>,
     {"X W B",
      "auto_pad(NOTSET|VALID|SAME_UPPER|SAME_LOWER|) dilations group kernel_shape output_padding "
      "output_shape pads strides"}},
};

}  // namespace

Value arranged_filter(Value filter) {
  require(filter.rank() >= 3, "the weights ", filter.shape(), " have no spatial axis");
  return prim::transpose(filter, Dims::iota(filter.rank()).from(2).append(Dims{1, 0}));
}

Value convolve(const Call& node, Value image, Value filter, Value bias) {
  const std::vector<PoolAxis> axes =
      windows_over(node, image.shape(), taps_of(node, image, filter));
  return with_bias(convolve_axes(image, filter, axes, node.integer("group", 1)), bias);
}

Family convolution_operators() { return {"convolution", kOperators}; }

}  // namespace mind::onnx
