// The ops on images as users call them: one stride, dilation or amount may stand for every axis.
#include "ops/conv.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

using Stride = std::optional<int64_t>;

// What the user said of an op's windows.
struct Windows {
  std::string_view op;
  Dims strides;
  const Amounts& padding;
  const Dims& dilations;

  Dims for_each_axis(std::string_view what, const Dims& given, int count) const {
    if (given.size() == 1) return Dims::filled(count, given[0]);
    if (given.size() == count) return given;
    fail(Code::kInvalidArgument, op, ": `", what, "` must be one integer, or one for each of ",
         count, " spatial axes", ", not ", given);
  }

  Windows& on_a_plane(Value image, Stride down, Stride across) {
    if (image.rank() != 4)
      fail(Code::kRank, op, " takes [batch, height, width, channels], not ", image.shape());
    strides = for_each_axis("strides", strides, 2);
    strides = {down.value_or(strides[0]), across.value_or(strides[1])};
    return *this;
  }

  std::vector<SpatialAxis> over(Value image, const Dims& sizes) const {
    expect_rank_at_least(op, image, 3);
    const int count = image.rank() - 2;
    const Dims taps = for_each_axis("size", sizes, count);
    const Dims steps = for_each_axis("strides", strides, count);
    const Dims gaps = for_each_axis("dilations", dilations, count);
    const Dims before = for_each_axis("padding", padding.before, count);
    const Dims after = for_each_axis("padding", padding.after, count);
    std::vector<SpatialAxis> axes(count);
    for (int i = 0; i < count; ++i) {
      const WindowAxis window{steps[i], gaps[i], before[i], after[i]};
      expect_window(op, window, taps[i]);
      axes[i] = {taps[i], with_padding(window, padding.rule, image.shape()[i + 1], taps[i])};
    }
    return axes;
  }

  std::vector<SpatialAxis> of_filter(Value image, Value filter) const {
    expect_float(op, image);
    expect_same_dtype(op, image, filter);
    if (filter.rank() != image.rank() || image.rank() < 3) {
      fail(Code::kRank, op,
           " takes [batch, spatial..., channels] and a filter of the same rank, not ",
           image.shape(), " and ", filter.shape());
    }
    return over(image, filter.shape().range(0, filter.rank() - 2));
  }
};

// `y` is in the compute dtype of x.
Value with_bias(std::string_view op, Value y, Value x, Value bias) {
  if (!bias) return cast(y, x.dtype());
  expect_same_dtype(op, x, bias);
  expect_broadcasts_to(op, "the bias", bias, y.shape());
  return cast(y + widened(bias), x.dtype());
}

Value convolved(const Windows& windows, Value x, Value w, int64_t groups, Value bias) {
  const Value y = convolve(widened(x), widened(w), windows.of_filter(x, w), groups);
  return with_bias(windows.op, y, x, bias);
}

Value conv(Value x, Value w, const Dims& strides, const Amounts& padding, const Dims& dilations,
           int64_t groups, Value bias) {
  return convolved({"conv", strides, padding, dilations}, x, w, groups, bias);
}

Value conv2d(Value x, Value w, const Dims& strides, const Amounts& padding, const Dims& dilations,
             int64_t groups, Value bias, Stride down, Stride across) {
  return convolved(Windows{"conv2d", strides, padding, dilations}.on_a_plane(x, down, across), x, w,
                   groups, bias);
}

Value conv_transpose(Value x, Value w, const Dims& strides, const Amounts& padding,
                     const Dims& dilations, int64_t groups, Value bias,
                     const Dims& output_padding) {
  const Windows windows{"conv_transpose", strides, padding, dilations};
  std::vector<SpatialAxis> axes = windows.of_filter(x, w);
  const Dims extra = windows.for_each_axis("output_padding", output_padding, x.rank() - 2);
  Shape extents;
  for (int i = 0; i < extra.size(); ++i) {
    auto& [taps, window] = axes[i];
    const bool is_same = padding.rule == Padding::kSame;
    if (extra[i] < 0 || extra[i] >= (is_same ? 1 : std::max(window.stride, window.dilation))) {
      fail(Code::kInvalidArgument, windows.op, ": output_padding ", extra[i],
           R"( must be less than the stride or the dilation, and 0 with "same")");
    }
    const Dim stretched = element_count({x.shape()[i + 1], window.stride});
    if (is_same) window = with_padding(window, Padding::kSame, stretched, taps);
    const Dim whole = stretched - window.stride + (taps - 1) * window.dilation + 1 + extra[i];
    extents.push_back(is_same ? stretched : whole - window.pad_before - window.pad_after);
    if (!must_be_at_most(0, extents.back()))
      fail(Code::kDimension, windows.op, ": the padding is larger than the result");
  }
  return with_bias(windows.op, convolve_transposed(widened(x), widened(w), axes, groups, extents),
                   x, bias);
}

Value max_pool_op(Value x, const Dims& size, const std::optional<Dims>& strides,
                  const Amounts& padding, const Dims& dilations) {
  return max_pool(x,
                  Windows{"max pooling", strides.value_or(size), padding, dilations}.over(x, size));
}

Value maxpool2d(Value x, const Dims& size, const std::optional<Dims>& strides,
                const Amounts& padding, const Dims& dilations, Stride down, Stride across) {
  Windows windows{"max pooling", strides.value_or(size), padding, dilations};
  return max_pool(x, windows.on_a_plane(x, down, across).over(x, size));
}

Value avg_pool_op(Value x, const Dims& size, const std::optional<Dims>& strides,
                  const Amounts& padding, bool count_padding, const Dims& dilations) {
  const Windows windows{"average pooling", strides.value_or(size), padding, dilations};
  return avg_pool(x, windows.over(x, size), count_padding);
}

Value avgpool2d(Value x, const Dims& size, const std::optional<Dims>& strides,
                const Amounts& padding, bool count_padding, const Dims& dilations, Stride down,
                Stride across) {
  Windows windows{"average pooling", strides.value_or(size), padding, dilations};
  return avg_pool(x, windows.on_a_plane(x, down, across).over(x, size), count_padding);
}

constexpr Schema kOps[] = {
    define<conv>(
        "conv(x: data, w|filter|weights|kernel: data, strides|stride: ints = 1, padding: padding = "
        "valid, dilations|dilation: ints = 1, groups: int = 1, bias: data = none)",
        "Cross-correlates `[batch, spatial..., channels]` with filters of `[taps..., in / groups, "
        "out]`, over any number of spatial axes. Strides and dilations are one integer, or one for "
        "each axis. Padding is \"valid\", \"same\" (with any odd amount at the end), one amount, "
        "one for each axis, or a `[before, after]` pair for each."),
    define<conv2d>("conv2d(x: data, w|filter|weights|kernel: data, strides|stride: ints = 1, "
                   "padding: padding = valid, dilations|dilation: ints = 1, groups: int = 1, bias: "
                   "data = none, stride_h: int = none, stride_w: int = none)",
                   "`conv` for `[batch, height, width, channels]`. `stride_h` and `stride_w` set "
                   "one stride each."),
    define<conv_transpose>("conv_transpose(x: data, w|filter|weights|kernel: data, strides|stride: "
                           "ints = 1, padding: padding = valid, dilations|dilation: ints = 1, "
                           "groups: int = 1, bias: data = none, output_padding: ints = 0)",
                           "The transpose of `conv`, with filters of `[taps..., out / groups, "
                           "in]`. Padding is taken off the result and `output_padding` is added to "
                           "its end, as in PyTorch. With \"same\", each axis grows by its stride."),
    define<max_pool_op>(
        "max_pool(x: tensor, size|kernel|kernel_size|window|pool_size: ints = 2, strides|stride: "
        "ints = none, padding: padding = valid, dilations|dilation: ints = 1)",
        "The maximum of each window, with the layout and options of `conv`. The strides default to "
        "the size."),
    define<maxpool2d>("maxpool2d(x: tensor, size|kernel|kernel_size|window|pool_size: ints = 2, "
                      "strides|stride: ints = none, padding: padding = valid, dilations|dilation: "
                      "ints = 1, stride_h: int = none, stride_w: int = none)",
                      "`max_pool` for `[batch, height, width, channels]`."),
    define<avg_pool_op>("avg_pool(x: data, size|kernel|kernel_size|window|pool_size: ints = 2, "
                        "strides|stride: ints = none, padding: padding = valid, count_padding: "
                        "bool = false, dilations|dilation: ints = 1)",
                        "The mean of the part of each window that lies inside the image, or with "
                        "`count_padding` of all of it. The strides default to the size."),
    define<avgpool2d>(
        "avgpool2d(x: data, size|kernel|kernel_size|window|pool_size: ints = 2, strides|stride: "
        "ints = none, padding: padding = valid, count_padding: bool = false, dilations|dilation: "
        "ints = 1, stride_h: int = none, stride_w: int = none)",
        "`avg_pool` for `[batch, height, width, channels]`."),
};

}  // namespace

Family images_family() { return {"Images", kOps}; }

}  // namespace mind::ops
