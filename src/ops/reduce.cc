#include "ops/reduce.h"

#include <bit>
#include <cmath>

#include "ops/indexing.h"
#include "ops/make.h"
#include "ops/schema.h"
#include "ops/shape.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

// One bit an axis.
using AxisSet = uint32_t;

bool has(AxisSet axes, int axis) { return (axes >> axis & 1) != 0; }

AxisSet axis_set(std::string_view op, const Dims& axes, int rank) {
  if (axes.empty()) return (AxisSet{1} << rank) - 1;
  AxisSet set = 0;
  for (const int64_t axis : normalize_axes(op, axes, rank)) set |= AxisSet{1} << axis;
  return set;
}

Dim reduced_count(Value x, AxisSet axes) {
  Dim count = 1;
  for (int axis = 0; axis < x.rank(); ++axis) count *= has(axes, axis) ? x.shape()[axis] : Dim(1);
  return count;
}

Shape reduced_shape(Value x, AxisSet axes, bool keepdims) {
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (keepdims || !has(axes, axis)) shape.push_back(has(axes, axis) ? Dim(1) : x.shape()[axis]);
  }
  return shape;
}

// One reduction for each run of adjacent axes, the last run first.
Value reduce_runs(ReduceKind kind, Value x, AxisSet axes) {
  Value result = widened(x);
  for (int last = x.rank(); last > 0; --last) {
    int first = last;
    while (first > 0 && has(axes, first - 1)) --first;
    if (first == last) continue;
    result = prim::reduce(kind, result, first, last);
    last = first + 1;
  }
  return cast(result, x.dtype());
}

// One reduction over all the axes, brought together. Positions and the sharing of a gradient
// between ties need that, and the order of the elements does not matter to these kinds.
Value reduce_together(ReduceKind kind, Value x, AxisSet axes) {
  const int last = std::bit_width(axes);
  Dims order;
  for (const bool reduced : {false, true}) {
    for (int axis = 0; axis < last; ++axis) {
      if (has(axes, axis) == reduced) order.push_back(axis);
    }
  }
  while (order.size() < x.rank()) order.push_back(order.size());
  return prim::reduce(kind, prim::transpose(x, order), last - std::popcount(axes), last);
}

// An empty axis gives the identity.
Value reduce(ReduceKind kind, Value x, const Dims& axes, bool keepdims) {
  const AxisSet set = axis_set(name_of(kind), axes, x.rank());
  const bool in_runs = !picks_element(kind);
  const Value result = in_runs ? reduce_runs(kind, x, set) : reduce_together(kind, x, set);
  return keepdims ? prim::reshape(result, reduced_shape(x, set, true)) : result;
}

Value pick(ReduceKind kind, Value x, const Dims& axes, bool keepdims) {
  const AxisSet set = axis_set(name_of(kind), axes, x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (has(set, axis) && !must_be_at_most(1, x.shape()[axis]))
      fail(Code::kDimension, name_of(kind), " has no answer along an empty axis of ", x.shape());
  }
  return reduce(kind, x, axes, keepdims);
}

Value reduce_truth(bool all, Value x, const Dims& axes, bool keepdims) {
  const AxisSet set = axis_set(all ? "all" : "any", axes, x.rank());
  if (reduced_count(x, set).word() == 0) {
    return full(x.builder(), reduced_shape(x, set, keepdims), all, DType::kBool);
  }
  return reduce(all ? ReduceKind::kMin : ReduceKind::kMax, cast(x, DType::kBool), axes, keepdims);
}

// Whether the kept axes around this one include one whose extent cannot be 1.
bool has_fixed_barrier(Value x, AxisSet reduced, int axis) {
  while (axis > 0 && !has(reduced, axis - 1)) --axis;
  for (; axis < x.rank() && !has(reduced, axis); ++axis) {
    if (x.shape()[axis].is_fixed()) return true;
  }
  return false;
}

Value as_summand(Value x) {
  return is_float(x.dtype()) || size_of(x.dtype()) >= 4 ? x : cast(x, DType::kI64);
}

DType statistic_dtype(Value x) { return is_float(x.dtype()) ? x.dtype() : DType::kF32; }

// f32 cannot tell neighbouring integers apart above 2^24, so the wide ones are worked on in f64.
Value as_sample(Value x) {
  if (is_float(x.dtype())) return widened(x);
  return cast(x, size_of(x.dtype()) <= 2 ? DType::kF32 : DType::kF64);
}

}  // namespace

Value sum(Value x, const Dims& axes, bool keepdims) {
  return reduce(ReduceKind::kSum, as_summand(x), axes, keepdims);
}

Value prod(Value x, const Dims& axes, bool keepdims) {
  return reduce(ReduceKind::kProd, as_summand(x), axes, keepdims);
}

Value max(Value x, const Dims& axes, bool keepdims) {
  return pick(ReduceKind::kMax, x, axes, keepdims);
}

Value min(Value x, const Dims& axes, bool keepdims) {
  return pick(ReduceKind::kMin, x, axes, keepdims);
}

Value extreme(bool is_max, Value x, const Dims& axes) {
  return reduce(is_max ? ReduceKind::kMax : ReduceKind::kMin, x, axes, true);
}

Value argmax(Value x, const Dims& axes, bool keepdims) {
  return pick(ReduceKind::kArgMax, x, axes, keepdims);
}

Value argmin(Value x, const Dims& axes, bool keepdims) {
  return pick(ReduceKind::kArgMin, x, axes, keepdims);
}

Value any(Value x, const Dims& axes, bool keepdims) {
  return reduce_truth(false, x, axes, keepdims);
}
Value all(Value x, const Dims& axes, bool keepdims) {
  return reduce_truth(true, x, axes, keepdims);
}

Value mean(Value x, const Dims& axes, bool keepdims) {
  const Dim count = reduced_count(x, axis_set("mean", axes, x.rank()));
  return cast(sum(as_sample(x), axes, keepdims) / count, statistic_dtype(x));
}

Value variance(Value x, const Dims& axes, bool keepdims, Dim ddof) {
  const Dim count = reduced_count(x, axis_set("variance", axes, x.rank()));
  if (!must_be_at_most(0, ddof))
    fail(Code::kInvalidArgument, "variance: ddof ", ddof, " is negative");
  const Value wide = as_sample(x);
  const Value squares = sum(square(wide - mean(wide, axes, true)), axes, keepdims);
  return cast(squares / max_of(count - ddof, 0), statistic_dtype(x));
}

// A product, because a gradient that has passed through a `where` makes later matmuls check it.
Value root_of_squares(Value squares) {
  return sqrt(squares) * cast(ne(squares, 0), squares.dtype());
}

Value logsumexp(Value x, const Dims& axes, bool keepdims) {
  expect_float("logsumexp", x);
  const AxisSet set = axis_set("logsumexp", axes, x.rank());
  const Shape shape = reduced_shape(x, set, keepdims);
  if (reduced_count(x, set).word() == 0)
    return full(x.builder(), shape, lowest_of(x.dtype()), x.dtype());
  const Value wide = widened(x);
  const Value largest = stop_gradient(extreme(true, wide, axes));
  const Value shift = where(isfinite(largest), largest, 0);
  return prim::reshape(cast(log(sum(exp(wide - shift), axes, true)) + shift, x.dtype()), shape);
}

Value sum_to(Value x, const Shape& shape) {
  if (is_identical(x.shape(), shape)) return x;
  if (!must_broadcast_to(shape, x.shape())) {
    fail(Code::kBroadcast, "sum_to: ", shape, " does not broadcast to ", x.shape());
  }
  const int added = x.rank() - shape.size();
  AxisSet axes = 0;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis < added || shape[axis - added].word() == 1 || shape[axis - added] != x.shape()[axis])
      axes |= AxisSet{1} << axis;
  }
  // An axis of extent 1 joins the runs on either side of it, which changes the order of the sum.
  for (int axis = added; axis < x.rank(); ++axis) {
    const bool lies_between = (axes & ((AxisSet{1} << axis) - 1)) != 0 && axes >> axis > 1;
    if (!has(axes, axis) && lies_between && !has_fixed_barrier(x, axes, axis) &&
        shape[axis - added] == 1)
      axes |= AxisSet{1} << axis;
  }
  if (!surely_equal(reduced_count(x, axes), 1)) x = reduce_runs(ReduceKind::kSum, x, axes);
  return prim::reshape(x, shape);
}

Value cumsum(Value x, int64_t axis, bool reverse) {
  return prim::cumsum(as_summand(x), normalize_axis("cumsum", axis, x.rank()), reverse);
}

Value argsort(Value x, int64_t axis, bool descending) {
  return prim::argsort(x, normalize_axis("argsort", axis, x.rank()), descending);
}

Value sort(Value x, int64_t axis, bool descending) {
  const int along = normalize_axis("sort", axis, x.rank());
  return take_along_axis(x, prim::argsort(x, along, descending), along);
}

TopK top_k(Value x, Dim k, int64_t axis, bool largest) {
  const int along = normalize_axis("top_k", axis, x.rank());
  if (!must_be_in(k, 0, x.shape()[along])) {
    fail(Code::kDimension, "top_k: cannot take ", k, " elements from axis ", along, " of ",
         x.shape());
  }
  const Value indices = part_of_axis(prim::argsort(x, along, largest), along, 0, k);
  return {take_along_axis(x, indices, along), indices};
}

namespace {

using Axes = std::optional<Dims>;

// Here an empty list means no axis, as it does to NumPy.
template <auto kFunction, class... Options>
Value reduction_with(Value x, const Axes& axes, bool keepdims, Options... options) {
  if (axes && axes->empty()) return kFunction(expand_dims(x, {0}), {0}, false, options...);
  return kFunction(x, or_all(axes), keepdims, options...);
}

template <auto kFunction>
Value reduction(Value x, const Axes& axes, bool keepdims) {
  return reduction_with<kFunction>(x, axes, keepdims);
}

Value variance_op(Value x, const Axes& axes, bool keepdims, Dim ddof) {
  return reduction_with<variance>(x, axes, keepdims, ddof);
}

Value deviation(Value x, const Axes& axes, bool keepdims, Dim ddof) {
  return root_of_squares(variance_op(x, axes, keepdims, ddof));
}

// An empty axis gives 0.
Value largest_size(Value sizes, const Dims& axes) { return maximum(extreme(true, sizes, axes), 0); }

Value vector_norm(Value x, double order, const Dims& axis) {
  if (order == 0) return sum(cast(ne(x, 0), x.dtype()), axis, true);
  if (order == 1) return sum(abs(x), axis, true);
  if (std::isinf(order)) return order > 0 ? largest_size(abs(x), axis) : min(abs(x), axis, true);
  const Value total = sum(pow(abs(widened(x)), order), axis, true);
  return cast(where(eq(total, 0) & (order > 0), 0, pow(total, 1 / order)), x.dtype());
}

Value norm(Value x, std::optional<double> order, const Axes& axes, bool keepdims) {
  expect_float("norm", x);
  const Dims along = axes ? normalize_axes("norm", *axes, x.rank()) : Dims::iota(x.rank());
  if (!order || (along.size() == 1 && *order == 2))
    return root_of_squares(reduction<sum>(x * x, axes, keepdims));
  Value result;
  if (along.size() == 1) result = vector_norm(x, *order, along);
  if (along.size() == 2 && (std::abs(*order) == 1 || std::isinf(*order))) {
    const int summed = std::isinf(*order) ? 1 : 0;
    const Value sums = sum(abs(x), {along[summed]}, true);
    const Dims other{along[1 - summed]};
    result = *order > 0 ? largest_size(sums, other) : min(sums, other, true);
  }
  if (!result) {
    fail(Code::kInvalidArgument, "norm: ord=", *order, " is not supported for ", x.shape(),
         " and these axes");
  }
  return keepdims ? result : squeeze(result, along);
}

Value cumsum_op(Value x, std::optional<int64_t> axis, bool reverse) {
  return cumsum(axis && x.rank() > 0 ? x : flatten(x), axis.value_or(0), reverse);
}

Values top_k_op(Value x, Dim k, int64_t axis, bool largest) {
  const auto [values, indices] = top_k(x, k, axis, largest);
  return {values, indices};
}

constexpr Schema kOps[] = {
    define<reduction<sum>>("sum|reduce_sum(x: tensor, axis|axes|dim: ints = none, "
                           "keepdims|keepdim|keep_dims: bool = false) -> total",
                           "The sum along these axes, or along all of them. Bools and narrow "
                           "integers are added in 64 bits."),
    define<reduction<prod>>("prod(x: tensor, axis|axes|dim: ints = none, "
                            "keepdims|keepdim|keep_dims: bool = false) -> total",
                            "The product."),
    define<reduction<mean>>("mean(x: tensor, axis|axes|dim: ints = none, "
                            "keepdims|keepdim|keep_dims: bool = false) -> total",
                            "The mean. Integers give floats."),
    define<variance_op>("var(x: tensor, axis|axes|dim: ints = none, keepdims|keepdim|keep_dims: "
                        "bool = false, ddof: extent = 0)",
                        "The variance, which divides by the count less `ddof`."),
    define<deviation>("std(x: tensor, axis|axes|dim: ints = none, keepdims|keepdim|keep_dims: bool "
                      "= false, ddof: extent = 0)",
                      "The square root of `var`. Where it is 0, so is its gradient."),
    define<norm>("norm(x: data, ord: number = none, axis|axes|dim: ints = none, "
                 "keepdims|keepdim|keep_dims: bool = false)",
                 "The Euclidean norm of all the elements, or along axes. For vectors, `ord` may be "
                 "any power or an infinity. For matrices, 1 gives the largest sum of a column and "
                 "infinity that of a row, and their negatives the smallest."),
    define<reduction<max>>("max(x: tensor, axis|axes|dim: ints = none, keepdims|keepdim|keep_dims: "
                           "bool = false) -> total",
                           "The largest element. NaN wins."),
    define<reduction<min>>("min(x: tensor, axis|axes|dim: ints = none, keepdims|keepdim|keep_dims: "
                           "bool = false) -> total",
                           "The smallest element. NaN wins."),
    define<reduction<any>>(
        "any(x: tensor, axis|axes|dim: ints = none, keepdims|keepdim|keep_dims: bool = false)",
        "Whether any element is not zero."),
    define<reduction<all>>(
        "all(x: tensor, axis|axes|dim: ints = none, keepdims|keepdim|keep_dims: bool = false)",
        "Whether no element is zero."),
    define<reduction<argmax>>(
        "argmax(x: tensor, axis|axes|dim: ints = none, keepdims|keepdim|keep_dims: bool = false) "
        "-> indices",
        "The position of the first NaN, or else of the first largest element."),
    define<reduction<argmin>>(
        "argmin(x: tensor, axis|axes|dim: ints = none, keepdims|keepdim|keep_dims: bool = false) "
        "-> indices",
        "The position of the first NaN, or else of the first smallest element."),
    define<reduction<logsumexp>>(
        "logsumexp(x: data, axis|axes|dim: ints = none, keepdims|keepdim|keep_dims: bool = false)",
        "`log(sum(exp(x)))`, with no overflow."),
    define<cumsum_op>("cumsum(x: tensor, axis|dim: int = none, reverse: bool = false) -> total",
                      "The running sum. With no axis, `x` is flattened first."),
    define<sort>("sort(x: tensor, axis|dim: int = -1, descending: bool = false) -> elements",
                 "The elements in order. NaN counts as the largest."),
    define<argsort>("argsort(x: tensor, axis|dim: int = -1, descending: bool = false) -> indices",
                    "The positions that sort `x`. Equal elements keep their order."),
    define<top_k_op>("top_k(x: tensor, k: extent, axis|dim: int = -1, largest: bool = true) -> "
                     "elements, indices",
                     "The `k` largest or smallest values in order, and their positions."),
};

}  // namespace

Family reduce_family() { return {"Reductions and sorting", kOps}; }

}  // namespace mind::ops
