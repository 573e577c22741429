// Finding values among sorted ones, and what is built on that: interpolation and counting.
#include "ir/measure.h"
#include "ops/ops.h"
#include "ops/schema.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

enum class Side : uint8_t { kLeft, kRight };

void expect_vector(std::string_view op, std::string_view role, Value x) {
  if (x.rank() != 1) fail(Code::kRank, op, ": ", role, " should be a vector, not ", x.type());
}

// In the order of `sort`, where NaN is the largest.
Value precedes(Value a, Value b) { return is_float(a.dtype()) ? ~(ge(a, b) | isnan(a)) : lt(a, b); }

// A binary search with no branch. Each step halves the `span` in which all the answers lie.
Value searchsorted(Value sorted, Value values, Side side) {
  expect_vector("searchsorted", "the sorted elements", sorted);
  expect_same_dtype("searchsorted", sorted, values);
  Builder& builder = sorted.builder();
  const Dim count = sorted.count();
  Value start = zeros(builder, values.shape(), DType::kI64);
  if (count.word() == 0) return start;
  // An open extent may be 0, which would leave nothing to read.
  const Value table = stop_gradient(count.is_fixed() ? sorted : pad(sorted, {0}, {1}));
  const auto advanced = [&](Value from, Operand step) {
    const Value element = gather(table, from + step - 1);
    const Value is_passed =
        side == Side::kLeft ? precedes(element, values) : ~precedes(values, element);
    return where(is_passed, from + step, from);
  };
  if (count.is_fixed()) {
    for (int64_t span = count; span > 1; span -= span / 2) start = advanced(start, span / 2);
    return advanced(start, 1);
  }
  constexpr int64_t kMostSteps = 64;
  const Value whole = prim::extent(builder, count);
  const Region halve =
      builder.trace({whole.type(), whole.type(), start.type()}, [&](List<Value> given) {
        const Value half = given[1] / 2;
        const Value span = given[1] - half;
        return Values{gt(span, 1), span, advanced(given[2], half)};
      });
  start = prim::loop(prim::extent(builder, kMostSteps), gt(whole, 1), {whole, start}, halve)[1];
  return minimum(advanced(start, 1), count);
}

Value isin(Value x, Value candidates) {
  expect_same_dtype("isin", x, candidates);
  const Value sorted = sort(flatten(candidates));
  const Value place = searchsorted(sorted, x, Side::kLeft);
  return lt(place, sorted.count()) & eq(gather(pad(sorted, {0}, {1}), place), x);
}

Value interp(Value x, Value xp, Value fp, Value left, Value right) {
  expect_vector("interp", "xp", xp);
  expect_same_dtype("interp", x, xp);
  expect_same_dtype("interp", x, fp);
  if (!must_equal(fp.shape(), xp.shape()) || !must_be_at_most(1, xp.count())) {
    fail(Code::kDimension, "interp: xp and fp need one length, which is not 0, but are ",
         xp.shape(), " and ", fp.shape());
  }
  return in_float("interp", x, [&](Value at) {
    const Value knots = widened(xp);
    const Value heights = widened(fp);
    const Dim last = knots.count() - 1;
    // The last knot has the slope of the piece before it.
    const Value ends = minimum(arange(x.builder(), knots.count()) + 1, last);
    const Value starts = maximum(ends - 1, 0);
    const Value slopes = (gather(heights, ends) - gather(heights, starts)) /
                         (gather(knots, ends) - gather(knots, starts));
    const Value piece = maximum(searchsorted(knots, at, Side::kRight) - 1, 0);
    const Value offset = at - gather(knots, piece);
    const Value base = gather(heights, piece);
    const Value line = gather(slopes, piece) * offset + base;
    // An infinite height holds at its knot, and beside a finite or an equal one.
    const Value is_level =
        isinf(heights) & ne(gather(heights, ends), -heights) & ~isnan(gather(heights, ends));
    const Value holds = eq(offset, 0) | (gather(is_level, piece) & ~isnan(at));
    const Value inside = where(isnan(line) & holds, base, line);
    const Value before = left ? widened(left) : index_axis(heights, 0, 0);
    const Value after = right ? widened(right) : index_axis(heights, 0, last);
    return where(lt(at, index_axis(knots, 0, 0)), before,
                 where(gt(at, index_axis(knots, 0, last)), after, inside));
  });
}

// The total weight, or else the number, of the elements in each bin.
Value tally(std::string_view op, Value bins, Value weights, Dim count) {
  if (weights && !must_equal(weights.shape(), bins.shape())) {
    fail(Code::kDimension, op, ": the weights ", weights.shape(), " do not match ", bins.shape());
  }
  Builder& builder = bins.builder();
  const bool is_count = !weights || weights.dtype() == DType::kBool;
  const DType dtype = is_count ? DType::kI64 : weights.dtype();
  const Value terms = weights ? widened(cast(weights, dtype)) : ones(builder, bins.shape(), dtype);
  const Value empty = zeros(builder, {count}, terms.dtype());
  return cast(prim::scatter(empty, flatten(bins), flatten(terms), 0, 0, true), dtype);
}

Value bincount(Value x, Value weights, Dim least_length, std::optional<Dim> length) {
  expect_vector("bincount", "x", x);
  if (is_float(x.dtype())) fail(Code::kDTypeNotAllowed, "bincount takes integers, not ", x.type());
  if (!must_be_at_most(0, least_length) || !must_be_at_most(0, length.value_or(0)))
    fail(Code::kInvalidArgument, "bincount: a length is negative");
  const Value bins = cast(x, DType::kI64);
  prim::assert_that(all(ge(bins, 0)), "bincount: an element is negative");
  if (length) {
    prim::assert_that(all(lt(bins, *length)), "bincount: an element is not below the length");
    return tally("bincount", bins, weights, *length);
  }
  prim::assert_that(all(lt(bins, kMaxElements)), "bincount: an element is too large");
  const Value needed = clamp(extreme(true, maximum(bins, 0), {}), -1, kMaxElements - 1) + 1;
  return tally("bincount", bins, weights, measure(maximum(needed, least_length), true)[0]);
}

Value histogram(Value x, Value edges, Value weights) {
  expect_vector("histogram", "the edges", edges);
  expect_same_dtype("histogram", x, edges);
  if (!must_be_at_most(1, edges.count())) fail(Code::kDimension, "histogram: there are no edges");
  const Dim count = edges.count() - 1;
  prim::assert_that(all(le(part_of_axis(edges, 0, 0, count), part_of_axis(edges, 0, 1, count))),
                    "histogram: the edges must be finite, and must not fall");
  // What lies outside goes to a spare bin at either end.
  const Value place =
      where(eq(x, index_axis(edges, 0, count)), count, searchsorted(edges, x, Side::kRight));
  return part_of_axis(tally("histogram", place, weights, count + 2), 0, 1, count);
}

constexpr Schema kOps[] = {
    define<searchsorted>(
        "searchsorted(a|sorted: operand, v|values: operand, side: {left|right} = left) -> indices",
        "For each of `v`, the first or the last position at which it could join the sorted vector "
        "`a`."),
    define<isin>("isin(x: operand, test_elements: operand)",
                 "Whether each element is among `test_elements`."),
    define<interp>(
        "interp(x: float, xp: float, fp: float, left: float = none, right: float = none)",
        "The line through the points (`xp`, `fp`) at `x`. `xp` must rise. Beyond its ends the "
        "result is `left` or `right`, and by default the nearest of `fp`."),
    define<bincount>("bincount(x: indices, weights: tensor = none, minlength: extent = 0, "
                     "length: extent = none)",
                     "How often each of 0, 1, 2 and so on occurs, or the sum of its weights. "
                     "Without `length`, the result's shape depends on the data."),
    define<histogram>("histogram(x: operand, edges|bins: operand, weights: tensor = none)",
                      "The number of elements, or the sum of their weights, from each edge up to "
                      "the next. The last bin includes its end."),
};

}  // namespace

Family searching_family() { return {"Searching and counting", kOps}; }

}  // namespace mind::ops
