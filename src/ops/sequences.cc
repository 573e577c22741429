#include "ops/sequences.h"

#include "ir/measure.h"
#include "ops/ops.h"
#include "ops/schema.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

// Combines the elements of an axis one after another, and keeps each partial result.
Value running(std::string_view op, Value x, int64_t axis, Scalar start,
              Value (*combine)(Operand, Operand)) {
  const int along = normalize_axis(op, axis, x.rank());
  const Value rows = move_axis(widened(x), along, 0);
  const Value first = full(x.builder(), rows.shape().from(1), start, rows.dtype());
  const auto step = [&](List<Value> so_far, List<Value> row) {
    const Value next = combine(so_far[0], row[0]);
    return Scanned{{next}, {next}};
  };
  const Value all = scan(x.builder(), rows.shape()[0], {first}, {rows}, step).outputs[0];
  return cast(move_axis(all, 0, along), x.dtype());
}

Value cummax(Value x, int64_t axis) {
  return running("cummax", x, axis, lowest_of(compute_dtype(x.dtype())), maximum);
}

Value cummin(Value x, int64_t axis) {
  return running("cummin", x, axis, highest_of(compute_dtype(x.dtype())), minimum);
}

template <Value (*kFunction)(Value, int64_t)>
Value along_or_flat(Value x, std::optional<int64_t> axis) {
  return kFunction(axis && x.rank() > 0 ? x : flatten(x), axis.value_or(0));
}

Value roll_op(Value x, Operand shift, std::optional<int64_t> axis) {
  return axis ? roll(x, shift, *axis) : prim::reshape(roll(flatten(x), shift, 0), x.shape());
}

Value without_first(Value x, int axis) { return slice_axis(x, axis, {.start = 1}); }
Value without_last(Value x, int axis) { return slice_axis(x, axis, {.stop = -1}); }

Value diff(Value x, int64_t order, int64_t axis) {
  const int along = normalize_axis("diff", axis, x.rank());
  if (order < 0) fail(Code::kInvalidArgument, "diff: the order ", order, " is negative");
  for (; order > 0 && x.shape()[along].word() != 0; --order) {
    const Value later = without_first(x, along);
    x = x.dtype() == DType::kBool ? ne(later, without_last(x, along))
                                  : later - without_last(x, along);
  }
  return x;
}

// The distances between coordinates, shaped to broadcast along this axis of x.
Value gaps_along(std::string_view op, Value coordinates, Value x, int axis) {
  const Dim count = x.shape()[axis];
  if (coordinates.rank() != 1 || !must_equal(coordinates.count(), count)) {
    fail(Code::kDimension, op, ": the coordinates ", coordinates.shape(), " do not match axis ",
         axis, " of ", x.shape());
  }
  const Value gaps = cast(diff(coordinates, 1, 0), x.dtype());
  return prim::reshape(gaps, Shape::filled(x.rank(), 1).with(axis, gaps.count()));
}

Value gradient_of_floats(Value f, Operand spacing, int axis, bool has_second_order_ends) {
  const Dim n = f.shape()[axis];
  const auto part = [&](Value x, Dim start, Dim count) {
    return part_of_axis(x, axis, start, count);
  };
  const auto at = [&](Dim position) { return part(f, position, 1); };
  if (!spacing.tensor() || spacing.tensor().rank() == 0) {
    const Value h = staged_scalar("gradient", spacing, f.builder(), f.dtype());
    const Value inner = (part(f, 2, n - 2) - part(f, 0, n - 2)) / (2 * h);
    if (!has_second_order_ends)
      return concat({(at(1) - at(0)) / h, inner, (at(n - 1) - at(n - 2)) / h}, axis);
    return concat({(-1.5 * at(0) + 2 * at(1) - 0.5 * at(2)) / h, inner,
                   (0.5 * at(n - 3) - 2 * at(n - 2) + 1.5 * at(n - 1)) / h},
                  axis);
  }
  // The slope of the parabola through three points is a mix of its two chords' slopes.
  const Value gaps = gaps_along("gradient", spacing.tensor(), f, axis);
  const Value chords = diff(f, 1, axis) / gaps;
  const Value bend = diff(chords, 1, axis) / (without_last(gaps, axis) + without_first(gaps, axis));
  const Value inner = without_last(chords, axis) + without_last(gaps, axis) * bend;
  Value first = part(chords, 0, 1);
  Value last = part(chords, n - 2, 1);
  if (has_second_order_ends) {
    first = first - part(gaps, 0, 1) * part(bend, 0, 1);
    last = last + part(gaps, n - 2, 1) * part(bend, n - 3, 1);
  }
  return concat({first, inner, last}, axis);
}

Value gradient(Value x, Operand spacing, int64_t axis, int64_t edge_order) {
  const int along = normalize_axis("gradient", axis, x.rank());
  if (edge_order != 1 && edge_order != 2)
    fail(Code::kInvalidArgument, "gradient: edge_order is 1 or 2, not ", edge_order);
  if (!must_be_at_most(edge_order + 1, x.shape()[along])) {
    fail(Code::kDimension, "gradient needs at least ", edge_order + 1, " elements along axis ",
         along, " of ", x.shape());
  }
  return in_float("gradient", x,
                  [&](Value f) { return gradient_of_floats(f, spacing, along, edge_order == 2); });
}

Value trapezoid(Value y, Value x, Operand dx, int64_t axis) {
  const int along = normalize_axis("trapezoid", axis, y.rank());
  return in_float("trapezoid", y, [&](Value f) {
    const Value gaps = !x ? cast(dx.staged("trapezoid", f.builder(), f.dtype()), f.dtype())
                       : x.rank() == 1 ? gaps_along("trapezoid", widened(x), f, along)
                                       : cast(diff(widened(x), 1, axis), f.dtype());
    const Value areas = gaps * (without_first(f, along) + without_last(f, along)) / 2;
    return sum(areas, {along - f.rank()});
  });
}

enum class Overlap : uint8_t { kFull, kSame, kValid };

// With few taps, one fused loop is several times quicker than a convolution's kernel.
constexpr int64_t kMostFusedTaps = 12;

Value shifted_sum(Value signal, Value taps) {
  const int64_t count = taps.count();
  const Dim length = signal.count() - (count - 1);
  Value total = zeros(signal.builder(), {}, compute_dtype(signal.dtype()));
  for (int64_t i = 0; i < count; ++i)
    total =
        fma(widened(part_of_axis(signal, 0, i, length)), widened(index_axis(taps, 0, i)), total);
  return cast(total, signal.dtype());
}

Value sliding_products(std::string_view op, Value signal, Value taps, Overlap overlap) {
  const int64_t count = taps.count();
  const int64_t before = overlap == Overlap::kFull   ? count - 1
                         : overlap == Overlap::kSame ? count / 2
                                                     : 0;
  const int64_t after = overlap == Overlap::kSame ? count - 1 - before : before;
  if (signal.dtype() == DType::kBool)
    fail(Code::kDTypeNotAllowed, op, " takes numbers, not ", signal.type());
  const auto windows = [&](Value x) {
    return prim::windows(pad(x, {before}, {after}), 0, count, 1, 1);
  };
  if (!is_float(signal.dtype())) return matmul(windows(signal), taps);
  const auto padded = [&] {
    if (count <= kMostFusedTaps) return Values{shifted_sum(pad(signal, {before}, {after}), taps)};
    const ConvGeometry geometry{.width = {.pad_before = before, .pad_after = after}};
    return Values{flatten(prim::conv(prim::reshape(signal, {1, 1, signal.count(), 1}),
                                     prim::reshape(taps, {1, count, 1, 1}), geometry))};
  };
  if (before == 0) return padded()[0];
  // A tap that is not finite would make NaN of the padding's zeros.
  return cond(all(isfinite(taps)), padded, [&] {
    const Value is_inside = windows(ones(signal.builder(), signal.shape(), DType::kBool));
    return Values{sum(where(is_inside, windows(signal) * taps, 0), {1})};
  })[0];
}

void expect_two_vectors(std::string_view op, Value a, Value v) {
  expect_same_dtype(op, a, v);
  if (a.rank() > 1 || v.rank() > 1)
    fail(Code::kRank, op, " takes two vectors, not ", a.shape(), " and ", v.shape());
  if (!must_be_at_most(1, a.count()) || !must_be_at_most(1, v.count()))
    fail(Code::kDimension, op, " takes vectors that are not empty");
}

Value convolve_vectors(Value a, Value v, Overlap overlap) {
  expect_two_vectors("convolve", a, v);
  if (a.count() < v.count()) std::swap(a, v);
  return sliding_products("convolve", flatten(a), flip(flatten(v)), overlap);
}

Value correlate(Value a, Value v, Overlap overlap) {
  expect_two_vectors("correlate", a, v);
  if (a.count() < v.count())
    return flip(sliding_products("correlate", flatten(v), flatten(a), overlap));
  return sliding_products("correlate", flatten(a), flatten(v), overlap);
}

Value polyval(Value coefficients, Value x) {
  expect_same_dtype("polyval", coefficients, x);
  expect_rank_at_least("polyval", coefficients, 1);
  const int64_t count = coefficients.shape()[0];
  Value total = zeros_like(x);
  for (int64_t i = 0; i < count; ++i) total = total * x + index_axis(coefficients, 0, i);
  return total;
}

constexpr Schema kOps[] = {
    define<along_or_flat<cumprod>>("cumprod(x: tensor, axis|dim: int = none) -> total",
                                   "The running product. With no axis, `x` is flattened first."),
    define<along_or_flat<cummax>>("cummax(x: tensor, axis|dim: int = none) -> elements",
                                  "The largest element so far. NaN wins."),
    define<along_or_flat<cummin>>("cummin(x: tensor, axis|dim: int = none) -> elements",
                                  "The smallest element so far. NaN wins."),
    define<roll_op>("roll(x: tensor, shift: indices, axis|dim: int = none) -> elements",
                    "Moves the elements along an axis, and those that pass its end to its start. "
                    "With no axis, it rolls the flattened tensor."),
    define<diff>("diff(x: tensor, n: int = 1, axis|dim: int = -1) -> total",
                 "Each element less the one before it, taken `n` times over."),
    define<gradient>(
        "gradient(x: data, spacing: scalar = 1, axis|dim: int = -1, edge_order: int = 1)",
        "The slope of samples along an axis, by central differences. `spacing` is their distance, "
        "or a vector of their coordinates. For the derivative of a function, see `grad`."),
    define<trapezoid>("trapezoid(y: data, x: data = none, dx: scalar = 1, axis|dim: int = -1)",
                      "The integral of samples at the coordinates `x`, or `dx` apart, by the "
                      "trapezoidal rule."),
    define<convolve_vectors>("convolve(a: operand, v: operand, mode: {full|same|valid} = full)",
                             "The convolution of two vectors."),
    define<correlate>("correlate(a: operand, v: operand, mode: {full|same|valid} = valid)",
                      "`convolve`, with `v` not reversed."),
    define<polyval>("polyval(p: operand, x: operand)",
                    "The polynomial with the coefficients `p`, highest power first, at `x`."),
};

}  // namespace

Value cumprod(Value x, int64_t axis) {
  if (!is_float(x.dtype()) && size_of(x.dtype()) < 4) x = cast(x, DType::kI64);
  return running("cumprod", x, axis, Scalar::of(DType::kI64, 1), mul);
}

Value roll(Value x, Operand shift, int64_t axis) {
  const int along = normalize_axis("roll", axis, x.rank());
  if (!is_integer(shift.tensor() ? shift.tensor().dtype() : shift.number_dtype()))
    fail(Code::kDTypeNotAllowed, "roll takes an integer as its shift");
  const Dim count = x.shape()[along];
  const Dim period = max_of(count, 1);
  if (const auto known = known_number(shift)) {
    const Dim back = -std::clamp(known->as<int64_t>(), -kMostMeasured, kMostMeasured);
    const Dim cut = back - floor_quotient(back, period) * period;
    return concat({part_of_axis(x, along, cut, count - cut), part_of_axis(x, along, 0, cut)},
                  along);
  }
  // A negative position counts from the end.
  const Value steps = mod(staged_scalar("roll", shift, x.builder(), DType::kI64), period);
  return prim::gather(x, arange(x.builder(), count) - steps, along);
}

Family sequences_family() { return {"Sequences", kOps}; }

}  // namespace mind::ops
