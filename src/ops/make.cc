#include "ops/make.h"

#include <algorithm>
#include <cmath>

#include "base/float_mode.h"
#include "ops/schema.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

// Wide enough for the difference of any two integers.
__int128 exact_integer(Scalar number) {
  if (is_unsigned(number.dtype)) return number.as<uint64_t>();
  return number.as<int64_t>();
}

}  // namespace

Value full(Builder& builder, const Shape& shape, Operand fill, DType dtype) {
  element_count(shape);
  const Value value = cast(fill.staged("full", builder, dtype), dtype);
  expect_broadcasts_to("full", "the value", value, shape);
  return prim::broadcast(value, shape);
}

Value zeros(Builder& builder, const Shape& shape, DType dtype) {
  return full(builder, shape, 0, dtype);
}

Value ones(Builder& builder, const Shape& shape, DType dtype) {
  return full(builder, shape, 1, dtype);
}

Value full_like(Value x, Operand fill) { return full(x.builder(), x.shape(), fill, x.dtype()); }
Value zeros_like(Value x) { return full_like(x, 0); }

Value eye(Builder& builder, Dim rows, Dim columns, DType dtype, Dim offset) {
  element_count({rows, columns});
  Value diagonal = prim::iota(builder, {rows, 1});
  if (offset.word() != 0) diagonal = diagonal + clamped(offset, -rows, columns);
  return cast(eq(diagonal, prim::iota(builder, {columns})), dtype);
}

Value arange(Builder& builder, Scalar start, Scalar stop, Scalar step, DType dtype) {
  const DefaultFloatMode mode;
  const bool exact = !is_float(start.dtype) && !is_float(stop.dtype) && !is_float(step.dtype);
  if (step.as<double>() == 0) fail(Code::kInvalidArgument, "arange: the step is 0");
  const double estimate = std::ceil((stop.as<double>() - start.as<double>()) / step.as<double>());
  if (std::isnan(estimate) || estimate > static_cast<double>(kMaxElements)) {
    fail(Code::kInvalidArgument, "arange: cannot count from ", start, " to ", stop, " by ", step);
  }
  auto count = static_cast<int64_t>(std::max(estimate, 0.0));
  if (exact) {
    const __int128 stride = exact_integer(step);
    const __int128 distance = exact_integer(stop) - exact_integer(start);
    count = std::max<__int128>((distance + stride - (stride > 0 ? 1 : -1)) / stride, 0);
  }
  const DType working = exact ? DType::kI64 : DType::kF64;
  Value values = cast(prim::iota(builder, {count}), working);
  if (step.as<double>() != 1) values = values * step.cast(working);
  if (start.as<double>() != 0) values = values + start.cast(working);
  return cast(values, dtype);
}

Value arange(Builder& builder, Dim start, Dim stop, int64_t step, DType dtype) {
  if (are_fixed(start, stop) || step == 0 ||
      std::max({hint_of(start), hint_of(stop), step}) > kMaxElements ||
      std::min({hint_of(start), hint_of(stop), step}) < -kMaxElements) {
    const auto number = [](int64_t value) { return Scalar::of(DType::kI64, value); };
    return arange(builder, number(start), number(stop), number(step), dtype);
  }
  Value values = arange(builder, ceil_div(step > 0 ? stop - start : start - stop, std::abs(step)));
  if (step != 1) values = values * step;
  return cast(start.word() != 0 ? values + start : values, dtype);
}

Value arange(Builder& builder, Dim count, DType dtype) {
  return cast(prim::iota(builder, {max_of(count, 0)}), dtype);
}

Value linspace(Builder& builder, Operand start, Operand stop, Dim count, DType dtype) {
  if (!must_be_at_most(0, count))
    fail(Code::kInvalidArgument, "linspace: the count ", count, " is negative");
  const Value first = staged_scalar("linspace", start, builder, DType::kF64);
  const Value last = staged_scalar("linspace", stop, builder, DType::kF64);
  if (count < 2) return full(builder, {count}, first, dtype);
  const Value position = arange(builder, count, DType::kF64);
  const Value values = position * ((last - first) / (count - 1)) + first;
  return cast(where(eq(position, count - 1), last, values), dtype);
}

Value one_hot(Value indices, Dim classes, DType dtype) {
  if (!is_integer(indices.dtype())) {
    fail(Code::kDTypeNotAllowed, "one_hot takes integer indices, not ", indices.type());
  }
  if (!must_be_at_most(0, classes))
    fail(Code::kInvalidArgument, "one_hot: ", classes, " classes is negative");
  const Value column = prim::reshape(indices, indices.shape().inserted(indices.rank(), 1));
  return cast(eq(cast(column, DType::kI64), prim::iota(indices.builder(), {classes})), dtype);
}

namespace {

Value full_like_op(Value x, Operand fill, std::optional<DType> dtype) {
  return full(x.builder(), x.shape(), fill, dtype.value_or(x.dtype()));
}

template <int kFill>
Value filled_like(Value x, std::optional<DType> dtype) {
  return full_like_op(x, kFill, dtype);
}

Value eye_op(Builder& builder, Dim rows, std::optional<Dim> columns, Dim offset, DType dtype) {
  return eye(builder, rows, columns.value_or(rows), dtype, offset);
}

Value arange_op(Builder& builder, Operand first, std::optional<Operand> second, Scalar step,
                std::optional<DType> dtype) {
  const Operand start = second ? first : Operand(0);
  const Operand stop = second.value_or(first);
  const bool has_float =
      is_float(start.number_dtype()) || is_float(stop.number_dtype()) || is_float(step.dtype);
  if (has_float || !(start.is_symbolic() || stop.is_symbolic()))
    return arange(builder, start.number(), stop.number(), step,
                  dtype.value_or(has_float ? DType::kF32 : DType::kI64));
  return arange(builder, start.extent(), stop.extent(), step.as<int64_t>(),
                dtype.value_or(DType::kI64));
}

constexpr Schema kOps[] = {
    define<zeros>("zeros(shape: shape, dtype: dtype = f32)", "A tensor of zeros."),
    define<ones>("ones(shape: shape, dtype: dtype = f32)", "A tensor of ones."),
    define<full>("full(shape: shape, fill_value|value|fill: scalar, dtype: dtype = f32)",
                 "A tensor of one value. A value that has a dtype of its own keeps it."),
    define<filled_like<0>>("zeros_like(x: tensor, dtype: dtype = none)",
                           "Zeros with the shape and dtype of `x`."),
    define<filled_like<1>>("ones_like(x: tensor, dtype: dtype = none)",
                           "Ones with the shape and dtype of `x`."),
    define<full_like_op>("full_like(x: tensor, fill_value|value|fill: scalar, dtype: dtype = none)",
                         "One value, with the shape and dtype of `x`."),
    define<eye_op>(
        "eye(rows|n: extent, columns|m|cols: extent = none, k: extent = 0, dtype: dtype = f32)",
        "Ones on the diagonal that is `k` above the main one, and zeros elsewhere."),
    define<arange_op>(
        "arange(start: number, stop|end: number = none, step: number = 1, dtype: dtype = none)",
        "`start`, `start + step` and so on, short of `stop`. One argument counts from 0. Integers "
        "give integers, and floats `f32`."),
    define<linspace>("linspace(start: scalar, stop|end: scalar, num|count|steps|n: extent = 50, "
                     "dtype: dtype = f32)",
                     "`num` evenly spaced values, with both ends included."),
    define<one_hot>(
        "one_hot(indices|x: indices, num_classes|classes|depth|n: extent, dtype: dtype = f32)",
        "Adds a last axis that is 1 at each index. An index that is out of range gives zeros."),
};

}  // namespace

Family make_family() { return {"Making tensors", kOps}; }

}  // namespace mind::ops
