
#include "ops/conv.h"
#include "ops/make.h"
#include "ops/shape.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

// Reduces the taps of every window.
Value pool(std::string_view op, ReduceKind kind, Value image, List<SpatialAxis> axes, Scalar fill) {
  const auto spatial = static_cast<int>(axes.size());
  Dims before = Dims::filled(image.rank(), 0);
  Dims after = before;
  for (int i = 0; i < spatial; ++i) {
    expect_window(op, axes[i].window, axes[i].size);
    before[i + 1] = axes[i].window.pad_before;
    after[i + 1] = axes[i].window.pad_after;
  }
  Value taps = pad(image, before, after, fill);
  Dims order{0};
  for (int i = 0; i < spatial; ++i) {
    const auto& [size, window] = axes[i];
    taps = prim::windows(taps, 2 * i + 1, size, window.stride, window.dilation);
    order.push_back(2 * i + 1);
  }
  for (int i = 0; i < spatial; ++i) order.push_back(2 * i + 2);
  order.push_back(2 * spatial + 1);
  return prim::reduce(kind, prim::transpose(taps, order), spatial + 1, 2 * spatial + 1);
}

}  // namespace

Value max_pool(Value image, List<SpatialAxis> axes) {
  return pool("max pooling", ReduceKind::kMax, image, axes, lowest_of(image.dtype()));
}

Value avg_pool(Value image, List<SpatialAxis> axes, bool count_padding) {
  constexpr std::string_view kName = "average pooling";
  expect_float(kName, image);
  const auto window_sums = [&](Value x) {
    return pool(kName, ReduceKind::kSum, x, axes, Scalar{});
  };
  const Value sums = window_sums(widened(image));
  Dims sizes;
  bool is_padded = false;
  for (const SpatialAxis& axis : axes) {
    sizes.push_back(axis.size);
    is_padded |= axis.window.pad_before != 0 || axis.window.pad_after != 0;
  }
  if (count_padding || !is_padded) return cast(sums / sizes.product(), image.dtype());
  const Shape plane = image.shape().with(0, 1).with(image.rank() - 1, 1);
  return cast(sums / window_sums(ones(image.builder(), plane, sums.dtype())), image.dtype());
}

}  // namespace mind::ops
