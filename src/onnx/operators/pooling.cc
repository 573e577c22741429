#include "onnx/layout.h"
#include "onnx/operators/windows.h"
#include "ops/ops.h"
#include "ops/support.h"

namespace mind::onnx {
namespace {

using namespace ops;

struct Pool {
  explicit Pool(const NodeView& node) : image(to_channels_last(node.of_rank(0, 3))) {
    const int spatial = image.rank() - 2;
    axes = windows_over(node, image.shape(), per_axis(node, "kernel_shape", spatial, 0, 1));
    before = after = Dims::filled(image.rank(), 0);
    const bool rounds_up = node.flag("ceil_mode") && node.text("auto_pad") != "VALID";
    for (int i = 0; i < spatial; ++i) {
      WindowAxis& window = axes[i].window;
      before[i + 1] = window.pad_before;
      after[i + 1] = window.pad_after;
      // Rounding up adds a window that hangs over the end, unless it would start in the padding.
      if (!rounds_up) continue;
      const Dim end = window.pad_before + image.shape()[i + 1];
      const Dim next = window.positions(image.shape()[i + 1], axes[i].size) * window.stride;
      const Dim overhang = next + (axes[i].size - 1) * window.dilation + 1 - end - window.pad_after;
      if (next >= end || overhang >= window.stride) continue;
      window.pad_after += overhang;
      overhangs = true;
    }
  }

  Value image;
  std::vector<SpatialAxis> axes;
  Dims before, after;  // The padding without any overhang.
  bool overhangs = false;
};

// The flat positions of the maxima in the input, as ONNX lays that out.
Value positions_of_maxima(const Pool& pool, bool column_major) {
  const Value image = pool.image;
  const int rank = image.rank();
  Dims after = pool.after;
  for (int i = 1; i < rank - 1; ++i) after[i] = pool.axes[i - 1].window.pad_after;
  Value windows = pad(image, pool.before, after, lowest_of(image.dtype()));
  Dims tap_axes;
  for (int i = 0; i < rank - 2; ++i) {
    const auto& [size, window] = pool.axes[i];
    windows = prim::windows(windows, 2 * i + 1, size, window.stride, window.dilation);
    tap_axes.push_back(2 * i + 2);
  }
  Value tap = argmax(windows, tap_axes);
  const auto along = [&](int axis) {
    return prim::iota(image.builder(), Shape::filled(rank, 1).with(axis, tap.shape()[axis]));
  };
  const Shape& shape = image.shape();
  Value flat = (along(0) * shape.back() + along(rank - 1)) * shape.product(1, rank - 1);
  for (int axis = rank - 2; axis >= 1; --axis) {
    const auto& [size, window] = pool.axes[axis - 1];
    const Value place =
        along(axis) * window.stride + rem(tap, size) * window.dilation - window.pad_before;
    const Dim stride = column_major ? shape.product(1, axis) : shape.product(axis + 1, rank - 1);
    // Padding ties with an element of the lowest value.
    flat = flat + clamp(place, 0, shape[axis] - 1) * stride;
    tap = tap / size;
  }
  return flat;
}

Results pool_maximum(const NodeView& node) {
  const Pool pool(node);
  const Value y = from_channels_last(max_pool(pool.image, pool.axes));
  if (!node.wants(1)) return y;
  return {y, from_channels_last(positions_of_maxima(pool, node.flag("storage_order")))};
}

Results pool_average(const NodeView& node) {
  Pool pool(node);
  const bool counts_padding = node.flag("count_include_pad");
  if (!counts_padding || !pool.overhangs) {
    return from_channels_last(avg_pool(pool.image, pool.axes, counts_padding));
  }
  // The padding counts, but the overhang does not.
  for (int i = 0; i < std::ssize(pool.axes); ++i) {
    pool.axes[i].window.pad_before = 0;
    pool.axes[i].window.pad_after -= pool.after[i + 1];
  }
  return from_channels_last(avg_pool(pad(pool.image, pool.before, pool.after), pool.axes));
}

int64_t exponent_of(const NodeView& node) {
  const int64_t p = node.integer("p", 2);
  require(p >= 1, "p should be positive");
  return p;
}

Results pool_norm(const NodeView& node) {
  const Pool pool(node);
  const int64_t p = exponent_of(node);
  const Value means = avg_pool(pow(abs(pool.image), p), pool.axes, true);
  const Value sums = means * element_count(node.dims("kernel_shape"));
  return from_channels_last(pow(sums, 1 / static_cast<double>(p)));
}

template <Value (*reduce)(const NodeView&, Value, const Dims&)>
Results global(const NodeView& node) {
  const Arranged in(node.of_rank(0, 3));
  const Dims spatial = in.axes(Dims::iota(in.value.rank()).from(2));
  return in.restore(cast(reduce(node, widened(in.value), spatial), in.value.dtype()));
}

Value average(const NodeView& /*node*/, Value x, const Dims& axes) { return mean(x, axes, true); }
Value largest(const NodeView& /*node*/, Value x, const Dims& axes) { return max(x, axes, true); }
Value norm(const NodeView& node, Value x, const Dims& axes) {
  const int64_t p = exponent_of(node);
  return pow(sum(pow(abs(x), p), axes, true), 1 / static_cast<double>(p));
}

Results unpool(const NodeView& node) {
  const Value x = node.of_rank(0, 3);
  const auto axes = given_windows(node, per_axis(node, "kernel_shape", x.rank() - 2, 0, 1));
  Shape shape = x.shape();
  for (int i = 2; i < x.rank(); ++i) {
    const auto& [size, window] = axes[i - 2];
    shape[i] = element_count({shape[i], window.stride}) - window.stride + size - window.pad_before -
               window.pad_after;
  }
  // The indices count through the result, whatever gives it its shape.
  if (node.has(2)) shape = node.shape("output_shape", 2);
  require(shape.size() == x.rank(), "output_shape has the wrong rank");
  const Value empty = zeros(node.builder(), {element_count(shape)}, x.dtype());
  return prim::reshape(prim::scatter(empty, node[1], x, 0, 0, false), shape);
}

constexpr Operator kOperators[] = {
    {"AveragePool", 1, pool_average,
     windowed("X", "ceil_mode>=10 count_include_pad>=7 dilations>=19")},
    {"GlobalAveragePool", 1, global<average>},
    {"GlobalLpPool", 2, global<norm>, {"X", "p"}},
    {"GlobalMaxPool", 1, global<largest>},
    {"LpPool", 2, in_f32<pool_norm>, windowed("X", "ceil_mode>=18 dilations>=18 p")},
    {"MaxPool", 1, pool_maximum,
     windowed("X", "ceil_mode>=10 dilations>=10 storage_order>=8", "Y Indices>=8")},
    {"MaxUnpool", 9, unpool, {"X I output_shape", "kernel_shape pads strides"}},
};

}  // namespace

Family pooling_operators() { return {"pooling", kOperators}; }

}  // namespace mind::onnx
