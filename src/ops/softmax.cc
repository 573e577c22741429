#include "ops/softmax.h"

#include <limits>

#include "ops/reduce.h"
#include "ops/schema.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

// The shift changes no result in exact arithmetic, so it needs no gradient.
Value largest_along(Value x, int axis) { return stop_gradient(extreme(true, x, {axis})); }

}  // namespace

Value softmax(Value x, int64_t axis) {
  expect_float("softmax", x);
  const int along = normalize_axis("softmax", axis, x.rank());
  if (x.is_surely_empty()) return x;
  const Value wide = widened(x);
  const Value weights = exp(wide - largest_along(wide, along));
  return cast(weights * (1 / sum(weights, {along}, true)), x.dtype());
}

// Both guards work on one number for each row, and neither puts a `where` in the gradient's path.
Value masked_softmax(Value scores) {
  if (scores.is_surely_empty()) return scores;
  const Value wide = widened(scores);
  const double lowest_finite = wide.dtype() == DType::kF64 ? std::numeric_limits<double>::lowest()
                                                           : std::numeric_limits<float>::lowest();
  const Value weights = exp(wide - maximum(largest_along(wide, wide.rank() - 1), lowest_finite));
  const Value total = sum(weights, {-1}, true);
  return cast(weights * (1 / (total + cast(eq(total, 0), wide.dtype()))), scores.dtype());
}

Value log_softmax(Value x, int64_t axis, bool precise) {
  expect_float("log_softmax", x);
  const int along = normalize_axis("log_softmax", axis, x.rank());
  if (x.is_surely_empty()) return x;
  const Value wide = widened(x);
  const Value shifted = wide - largest_along(wide, along);
  if (!precise) return cast(shifted - log(sum(exp(shifted), {along}, true)), x.dtype());
  // Each maximum's term is 1, in which the small terms would be lost.
  const Value is_largest = cast(eq(shifted, 0), shifted.dtype());
  const Value small_terms = sum(exp(shifted) - is_largest, {along}, true);
  return cast(shifted - log1p(small_terms + (sum(is_largest, {along}, true) - 1)), x.dtype());
}

namespace {

constexpr Schema kOps[] = {
    define<softmax>("softmax(x: data, axis|dim|axes: int = -1)",
                    "`exp(x) / sum(exp(x))` along an axis, with no overflow."),
    define<log_softmax>("log_softmax(x: data, axis|dim|axes: int = -1, precise: bool = false)",
                        "The logarithm of `softmax`, with no underflow. `precise` keeps results "
                        "that are very near 0, as ONNX's LogSoftmax does."),
};

}  // namespace

Family softmax_family() { return {"Activations", kOps}; }

}  // namespace mind::ops
