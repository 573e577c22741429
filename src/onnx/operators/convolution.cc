#include <algorithm>

#include "onnx/layout.h"
#include "onnx/operators/windows.h"
#include "ops/ops.h"
#include "ops/support.h"

namespace mind::onnx {
namespace {

using namespace ops;

// The image is channels-last and the filter arranged, but the message has the model's layout.
void expect_channels(const NodeView& node, Value image, Value filter, bool is_transposed) {
  const int64_t groups = node.integer("group", 1);
  const int last = filter.rank() - 1;
  const Shape weights = Shape{filter.shape()[last], filter.shape()[last - 1]}.append(
      filter.shape().range(0, last - 1));
  require(groups >= 1 && groups <= INT32_MAX && must_divide(groups, weights[0]), groups,
          " groups do not divide the weights ", weights);
  const Dim wanted = is_transposed ? weights[0] : weights[1] * groups;
  if (must_equal(image.shape().back(), wanted)) return;
  const Shape given = image.shape().range(0, last).inserted(1, image.shape()[last]);
  throw_error(Code::kDimension,
              cat("the input ", given, " has ", given[1], " channels, but the weights ", weights,
                  " take ", wanted),
              surely_equal(given.back(), wanted) ? "the channels come before the spatial axes, so "
                                                   "move the input's last axis to second place"
                                                 : "");
}

Dims taps_of(const NodeView& node, Value image, Value filter) {
  require(filter.rank() == image.rank(), "the weights have rank ", filter.rank(),
          ", but the input has rank ", image.rank());
  const Dims taps = filter.shape().range(0, filter.rank() - 2);
  require(!node.has_attribute("kernel_shape") || node.dims("kernel_shape") == taps,
          "kernel_shape is not ", taps, ", as the weights have it");
  return taps;
}

// The inputs after the bias are the scale, bias, mean and variance of a batch normalisation that
// followed. docs/reference/onnx.md defines this arithmetic.
Values filter_and_bias(const NodeView& node) {
  return node.converted({1, 2, 3, 4, 5, 6}, [&](List<Value> given) -> Values {
    const Value filter = widened(arranged_filter(given[0]));
    const auto wide = [&](size_t i) { return given[i] ? cast(given[i], filter.dtype()) : Value(); };
    if (!given[2]) return {arranged_filter(given[0]), wide(1)};
    for (const Value parameter : given.subspan(2)) {
      require(parameter && parameter.shape() == Shape{filter.shape().back()},
              "the normalisation after it does not fit its ", filter.shape().back(), " channels");
    }
    const Value factor = wide(2) / sqrt(wide(5) + node.number("epsilon", 1e-5));
    return {filter * factor, with_bias(-wide(4), wide(1)) * factor + wide(3)};
  });
}

Results conv(const NodeView& node) {
  const Value image = to_channels_last(node.of_rank(0, 3));
  const Values weights = filter_and_bias(node);
  const Value y = with_bias(convolve(widened(image), widened(weights[0]),
                                     windows_of(node, image, weights[0]), node.integer("group", 1)),
                            weights[1]);
  return from_channels_last(cast(y, image.dtype()));
}

Value filter_of(const NodeView& node) {
  return node.converted(
      {1}, [](List<Value> given) { return Values{arranged_filter(widened(given[0]))}; })[0];
}

Results conv_transpose(const NodeView& node) {
  const Value image = to_channels_last(node.of_rank(0, 3));
  const Value filter = filter_of(node);
  std::vector<SpatialAxis> axes = given_windows(node, taps_of(node, image, filter));
  expect_channels(node, image, filter, true);
  const auto spatial = static_cast<int>(axes.size());
  const Padding padding = automatic_padding(node);
  const Dims extra = per_axis(node, "output_padding", spatial, 0, 0);
  const Dims wanted = node.dims("output_shape");
  require(wanted.empty() || wanted.size() >= spatial, "output_shape ", wanted, " is too short");
  element_count(wanted);

  Shape extents;
  for (int i = 0; i < spatial; ++i) {
    WindowAxis& window = axes[i].window;
    const Dim stretched = element_count({image.shape()[i + 1], window.stride});
    const Dim whole =
        stretched - window.stride + extra[i] + (axes[i].size - 1) * window.dilation + 1;
    const WindowAxis stated = window;
    if (node.text("auto_pad") == "VALID") window.pad_before = window.pad_after = 0;
    Dim extent = whole - window.pad_before - window.pad_after;
    if (!wanted.empty() || padding != Padding::kAsGiven) {
      extent = wanted.empty() ? stretched : Dim(wanted[wanted.size() - spatial + i]);
      // What the result has beyond the last tap's reach comes at its end.
      const int64_t total = max_of(whole - extent, 0);
      window.pad_before = padding == Padding::kSame ? total / 2 : total - total / 2;
      window.pad_after = total - window.pad_before;
    }
    if (wanted.empty()) expect_no_other_pads(stated, window);
    require(must_be_at_most(0, extent), "the pads are larger than the result");
    extents.push_back(extent);
  }
  const Value y = convolve_transposed(image, filter, axes, node.integer("group", 1), extents);
  return from_channels_last(with_bias(y, node.optional(2)));
}

// A depthwise convolution that reads its padding from the state, and leaves the next call's there.
Results causal_conv(const NodeView& node) {
  const Value x = to_channels_last(node.of_rank(0, 3, 3));
  const Value filter = filter_of(node);
  const int64_t channels = x.shape()[2];
  const int64_t dilation = node.integer("dilation", 1);
  require(filter.shape().from(1) == Shape{1, channels} && filter.shape()[0] >= 1,
          "the weights need one row of taps for each of ", channels, " channels");
  require(dilation >= 1, "dilation should be positive");
  const int64_t taps = filter.shape()[0];
  const Shape history = x.shape().with(1, element_count({taps - 1, dilation}));
  const Value past = node.has(3) ? to_channels_last(node.of_rank(3, 3, 3))
                                 : zeros(node.builder(), history, x.dtype());
  require(must_equal(past.shape(), history), "past_state should hold ", history[1],
          " samples of each channel");
  const Value samples = concat({past, x}, 1);
  const SpatialAxis axis{taps, {1, taps == 1 ? 1 : dilation}};
  Value y = x.count() == 0 ? x : ops::convolve(samples, filter, {axis}, channels);
  y = with_bias(y, node.optional(2));
  return {from_channels_last(node.text("activation", "none") == "none" ? y : silu(y)),
          from_channels_last(slice_axis(samples, 1, {x.shape()[1], {}}))};
}

Results columns_to_image(const NodeView& node) {
  const Value columns = node.of_rank(0, 3, 3);
  const Shape extents = node.shape("image_shape", 1);
  const Dims taps = node.dims("block_shape", 2);
  require(!taps.empty() && taps.size() == extents.size(), "the two shapes differ in length");
  element_count(extents);
  const std::vector<SpatialAxis> axes = given_windows(node, taps);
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
     {"input image_shape block_shape", "dilations pads strides"}},
    {"Conv", 1, conv, windowed("X W B", "dilations group")},
    {"ConvTranspose", 1, in_f32<conv_transpose>,
     windowed("X W B", "dilations group output_padding output_shape")},
};

}  // namespace

Value with_bias(Value y, Value bias) {
  if (!bias) return y;
  require(bias.shape() == Shape{y.shape().back()}, "the bias ", bias.shape(), " does not fit ",
          y.shape().back(), " channels");
  return y + bias;
}

Value arranged_filter(Value filter) {
  require(filter.rank() >= 3, "the weights ", filter.shape(), " have no spatial axis");
  return prim::transpose(filter, Dims::iota(filter.rank()).from(2).append(Dims{1, 0}));
}

std::vector<SpatialAxis> windows_of(const NodeView& node, Value image, Value filter) {
  const Dims taps = taps_of(node, image, filter);
  expect_channels(node, image, filter, false);
  return windows_over(node, image.shape(), taps);
}

Family convolution_operators() { return {"convolution", kOperators}; }

}  // namespace mind::onnx
