#include "ops/selection.h"

#include "ir/measure.h"
#include "ops/ops.h"
#include "ops/schema.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

// For flags [rows, n]: the positions of each row's true ones, and after those zeros.
Value true_positions(Value flags, Dim most) {
  Builder& builder = flags.builder();
  const Value counted = cast(flags, DType::kI64);
  // The others all go to a spare last place.
  const Value places = where(flags, prim::cumsum(counted, 1) - 1, most);
  const Value positions = prim::broadcast(prim::iota(builder, {flags.shape()[1]}), flags.shape());
  const Value empty = zeros(builder, {flags.shape()[0], most + 1}, DType::kI64);
  return part_of_axis(prim::scatter(empty, places, positions, 1, 1, false), 1, 0, most);
}

// The stable order of the rows of a matrix, with its first column the most significant.
Value lexicographic_order(Value rows) {
  const Dim columns = rows.shape()[1];
  if (columns.word() == 1) return prim::argsort(flatten(rows), 0);
  Builder& builder = rows.builder();
  // No memory bounds the number of columns then.
  if (rows.shape()[0].word() == 0) return arange(builder, rows.shape()[0]);
  const Value by_column = matrix_transpose(rows);
  const auto sort_by = [&](List<Value> order, List<Value> column) {
    const Value keys = prim::gather(column[0], order[0], 0);
    return Scanned{{prim::gather(order[0], prim::argsort(keys, 0), 0)}};
  };
  return scan(builder, columns, {arange(builder, rows.shape()[0])}, {by_column}, sort_by, true)
      .carried[0];
}

Value overlap_share(const Values& boxes, const Values& best) {
  const auto side = [](const Values& box, int axis) { return box[2 + axis] - box[axis]; };
  const auto shared = [&](int axis) {
    return maximum(minimum(boxes[2 + axis], best[2 + axis]) - maximum(boxes[axis], best[axis]), 0);
  };
  const Value common = shared(0) * shared(1);
  return common / (side(boxes, 0) * side(boxes, 1) + side(best, 0) * side(best, 1) - common);
}

}  // namespace

Value flat_nonzero(Value x) {
  const Value flags = prim::reshape(cast(x, DType::kBool), {1, x.count()});
  const Dim count = measure(sum(flags), true)[0];
  return prim::reshape(true_positions(flags, count), {count});
}

Values nonzero(Value x) {
  expect_rank_at_least("nonzero", x, 1);
  Value rest = flat_nonzero(x);
  Values coordinates(x.rank());
  for (int axis = x.rank() - 1; axis > 0; --axis) {
    const Dim extent = max_of(x.shape()[axis], 1);
    coordinates[axis] = rem(rest, extent);
    rest = rest / extent;
  }
  coordinates[0] = rest;
  return coordinates;
}

Unique unique_rows(Value x, bool sorted) {
  Builder& builder = x.builder();
  const Dim count = x.shape()[0];
  const Value rows = prim::reshape(x, {count, x.shape().product(1, x.rank())});
  const Value order = lexicographic_order(stop_gradient(rows));
  const Value position = arange(builder, count);
  const Value now = prim::gather(rows, order, 0);
  const Value before = prim::gather(now, maximum(position - 1, 0), 0);
  const Value is_new = eq(position, 0) | any(ne(now, before) & ~(isnan(now) & isnan(before)), {1});
  const Value starts = flat_nonzero(is_new);
  const Dim kinds = starts.shape()[0];
  const Value ends =
      part_of_axis(concat({starts, full(builder, {1}, count, DType::kI64)}), 0, 1, kinds);

  Unique found{{},
               prim::gather(order, starts, 0),
               prim::cumsum(cast(is_new, DType::kI64), 0) - 1,
               ends - starts};
  if (!sorted) {
    const Value by_appearance = prim::argsort(found.first_positions, 0);
    found.first_positions = prim::gather(found.first_positions, by_appearance, 0);
    found.counts = prim::gather(found.counts, by_appearance, 0);
    found.inverse = prim::gather(prim::argsort(by_appearance, 0), found.inverse, 0);
  }
  found.inverse = prim::scatter(zeros_like(order), order, found.inverse, 0, 0, false);
  found.values = prim::gather(x, found.first_positions, 0);
  return found;
}

// The groups go through their boxes together. Each trip keeps every group's best remaining box, and
// drops those that overlap it.
std::pair<Value, Value> suppress_overlaps(Value corners, Value scores, Value is_candidate,
                                          Value most_overlap, Value most_kept) {
  Builder& builder = scores.builder();
  const Dim groups = scores.shape()[0];
  // A spare box that is no candidate gives every group a column to index, however few it has.
  for (Value* const x : {&corners, &scores, &is_candidate})
    *x = concat({*x, zeros(builder, x->shape().with(1, 1), x->dtype())}, 1);
  const Value counts = sum(is_candidate, {1}, true);

  const Dim width = measure(maximum(extreme(true, counts, {}), 1), true)[0];
  const Value candidates = true_positions(is_candidate, width);
  const Value column = prim::iota(builder, {width});
  const Value own_scores = prim::gather(stop_gradient(scores), candidates, 1, 1);
  // The padding is last, also among scores of -inf, since the sort is stable.
  const Value order =
      prim::argsort(where(lt(column, counts), own_scores, lowest_of(scores.dtype())), 1, true);
  const Value ranked = prim::gather(candidates, order, 1, 1);

  const Value owner = prim::iota(builder, {groups, 1}) * corners.shape()[0] / max_of(groups, 1);
  const Value picked = prim::gather(flatten(stop_gradient(widened(corners)), 0, 1),
                                    owner * corners.shape()[1] + ranked, 0);
  Values boxes;
  for (const auto pick : {minimum, maximum}) {
    for (const int axis : {0, 1})
      boxes.push_back(pick(index_axis(picked, 2, axis), index_axis(picked, 2, axis + 2)));
  }

  const Value remaining = lt(column, counts);
  const Region trip = builder.trace(
      {{DType::kI64, {}}, remaining.type(), remaining.type()}, [&](List<Value> given) {
        const Value left = given[1];
        const Value first =
            prim::reshape(prim::reduce(ReduceKind::kArgMax, left, 1, 2), {groups, 1});
        Values best;
        for (const Value side : boxes) best.push_back(prim::gather(side, first, 1, 1));
        const Value is_best = eq(column, first);
        const Value still =
            left & ~is_best & ~gt(overlap_share(boxes, best), cast(most_overlap, boxes[0].dtype()));
        return Values{any(still), still, given[2] | (left & is_best)};
      });
  const Value trips = minimum(cast(most_kept, DType::kI64), width);
  const Value kept = prim::loop(trips, any(remaining), {remaining, zeros_like(remaining)}, trip)[1];
  const Values places = nonzero(kept);
  return {places[0], index(ranked, {places[0], places[1]})};
}

namespace {

Value argwhere(Value x) {
  return x.rank() == 0 ? zeros(x.builder(), {flat_nonzero(x).count(), 0}, DType::kI64)
                       : stack(nonzero(x), 1);
}

Values unique_all(Value x, std::optional<int64_t> axis) {
  const Unique found = unique_rows(axis ? move_axis(x, *axis, 0) : flatten(x));
  return {axis ? move_axis(found.values, 0, *axis) : found.values, found.first_positions,
          axis ? found.inverse : prim::reshape(found.inverse, x.shape()), found.counts};
}

Value unique_values(Value x, std::optional<int64_t> axis) { return unique_all(x, axis)[0]; }

Value compress(Value condition, Value x, std::optional<int64_t> axis) {
  if (condition.rank() != 1)
    fail(Code::kRank, "compress: the condition should be a vector, not ", condition.type());
  return gather(axis ? x : flatten(x), flat_nonzero(condition), axis.value_or(0));
}

Value nms(Value boxes, Value scores, Operand iou_threshold) {
  expect_float("nms", boxes);
  expect_float("nms", scores);
  if (scores.rank() != 1 || !must_equal(boxes.shape(), {scores.count(), 4})) {
    fail(Code::kDimension, "nms takes boxes of [n, 4] and scores of [n], not ", boxes.shape(),
         " and ", scores.shape());
  }
  Builder& builder = boxes.builder();
  const Value row = expand_dims(scores, {0});
  return suppress_overlaps(
             expand_dims(boxes, {0}), row, ~isnan(row),
             staged_scalar("nms", iou_threshold, builder, compute_dtype(boxes.dtype())),
             prim::extent(builder, scores.count()))
      .second;
}

constexpr Schema kOps[] = {
    define<nonzero>("nonzero(x: tensor) -> indices...",
                    "The coordinates of the elements that are not zero, one vector for each axis."),
    define<flat_nonzero>("flatnonzero(x: tensor) -> indices",
                         "The positions of those elements in the flattened tensor."),
    define<argwhere>("argwhere(x: tensor) -> indices",
                     "Their coordinates as the rows of a matrix."),
    define<compress>("compress(condition: bools, x: tensor, axis|dim: int = none)",
                     "The parts of an axis at which a vector of conditions holds. With no axis, "
                     "`x` is flattened first."),
    define<unique_values>("unique(x: tensor, axis|dim: int = none) -> elements",
                          "The distinct elements in order, or the distinct parts along an axis. "
                          "All NaNs count as one."),
    define<unique_all>(
        "unique_all(x: tensor, axis|dim: int = none) -> elements, indices, indices, indices",
        "Those, the position at which each first stands, the place among them of each element of "
        "`x`, and how often each occurs."),
    define<nms>("nms(boxes: data, scores: data, iou_threshold: scalar = 0.5) -> indices",
                "Non-maximum suppression. It gives the positions of the boxes that are kept, by "
                "falling score, and drops each whose intersection over union with a kept one is "
                "above the threshold. A box is two opposite corners."),
};

}  // namespace

Family selection_family() { return {"Shapes that depend on data", kOps}; }

}  // namespace mind::ops
