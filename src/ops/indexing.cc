#include "ops/indexing.h"

#include <algorithm>

#include "ops/schema.h"
#include "ops/selection.h"
#include "ops/shape.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

// What a subscript takes from one axis: `count` elements from `start` on, moved by `offset` if
// there is one, or else the elements that `indices` names.
struct AxisPick {
  Dim start;
  Dim count = 1;
  int64_t step = 1;
  Value offset;
  Value indices;
  bool keeps_axis = true;
};

AxisPick pick_range(const Slice& range, Dim extent) {
  if (range.step == 0) fail(Code::kInvalidArgument, "the step of a slice is 0");
  const int64_t longest =
      high_bound(extent) < kMaxElements ? high_bound(extent) + 1 : kMaxElements + 1;
  const int64_t step = std::clamp(range.step, -longest, longest);
  const int64_t low = step > 0 ? 0 : -1;
  const Dim high = extent + low;
  const auto inside = [&](std::optional<Dim> end, Dim if_missing) {
    if (!end) return if_missing;
    return *end >= 0 ? min_of(*end, high) : max_of(max_of(*end, -kMaxElements - 1) + extent, low);
  };
  const Dim start = inside(range.start, step > 0 ? Dim(low) : high);
  const Dim stop = inside(range.stop, step > 0 ? high : Dim(low));
  const Dim count = ceil_div(max_of(step > 0 ? stop - start : start - stop, 0), std::abs(step));
  if (count.word() == 0) return {.count = 0};
  return {.start = start, .count = count, .step = count.word() == 1 ? 1 : step};
}

AxisPick pick_one(Dim position, const Shape& shape, int axis) {
  if (!must_be_in(position, -shape[axis], shape[axis] - 1)) {
    fail(Code::kIndexOutOfBounds, "index ", position, " is out of range for axis ", axis, " of ",
         shape);
  }
  return {.start = position < 0 ? position + shape[axis] : position, .keeps_axis = false};
}

void expect_integers(std::string_view op, Value indices) {
  if (is_integer(indices.dtype())) return;
  throw_error(Code::kDTypeNotAllowed, cat(op, " takes integer indices, not ", indices.type()),
              indices.dtype() == DType::kBool ? "a mask goes in brackets, as in `x[mask]`" : "");
}

AxisPick pick(const Index& index, const Shape& shape, int axis) {
  if (const auto* position = std::get_if<Dim>(&index)) return pick_one(*position, shape, axis);
  if (const auto* range = std::get_if<Slice>(&index)) return pick_range(*range, shape[axis]);
  if (const auto* moving = std::get_if<DynamicSlice>(&index)) {
    expect_integers("a slice", moving->start);
    if (moving->step == 0) fail(Code::kInvalidArgument, "the step of a slice is 0");
    if (!must_be_in(moving->count, 0, shape[axis])) {
      fail(Code::kDimension, "a slice of ", moving->count, " elements does not fit axis ", axis,
           " of ", shape);
    }
    const Value start =
        staged_scalar("a slice", moving->start, moving->start.builder(), DType::kI64);
    return {.count = moving->count, .step = moving->step, .offset = start};
  }
  const Value indices = std::get<Value>(index);
  expect_integers("indexing", indices);
  if (indices.node().op == Op::kExtent)
    return pick_one(indices.node().as<attrs::Extent>().value, shape, axis);
  if (const auto known = known_number(indices); known && known->dtype != DType::kU64) {
    return pick_one(known->as<int64_t>(), shape, axis);
  }
  return {.indices = indices, .keeps_axis = false};
}

// A subscript, worked out against a tensor.
class Selection {
 public:
  Selection(Value x, List<Index> indices) : x_(x) {
    int named_axes = 0;
    int ellipses = 0;
    for (const Index& index : indices) {
      ellipses += std::holds_alternative<Ellipsis>(index);
      named_axes +=
          !std::holds_alternative<Ellipsis>(index) && !std::holds_alternative<NewAxis>(index);
    }
    if (ellipses > 1) fail(Code::kInvalidArgument, "a subscript has at most one ellipsis");
    if (named_axes > x.rank()) {
      fail(Code::kRank, named_axes, " indices are too many for ", x.type());
    }
    bool after_removed_axis = false;
    for (const Index& index : indices) {
      bool removes_axis = false;
      if (std::holds_alternative<NewAxis>(index)) {
        shape_.push_back(1);
      } else if (std::holds_alternative<Ellipsis>(index)) {
        for (int i = named_axes; i < x.rank(); ++i) add_whole_axis();
      } else {
        const AxisPick next = pick(index, x.shape(), picked_axes_);
        removes_axis = !next.keeps_axis;
        separated_ |= removes_axis && index_place_ >= 0 && !after_removed_axis;
        add(next);
      }
      after_removed_axis = removes_axis;
    }
    while (picked_axes_ < x.rank()) add_whole_axis();
    if (index_place_ >= 0) {
      shape_ = shape_.range(0, index_place_).append(index_shape_).append(shape_.from(index_place_));
    }
  }

  Value read() const {
    if (!is_dynamic_) {
      const auto [starts, counts, steps] = as_slice();
      return prim::reshape(prim::slice(x_, starts, counts, steps), shape_);
    }
    const Value positions = flat_positions();
    const Value picked = prim::gather(flatten(x_, first_, last_), positions, first_);
    return prim::transpose(prim::reshape(picked, shape_), result_order());
  }

  Value write(Operand operand, bool add) const {
    Value update = operand.beside("assignment", x_);
    expect_same_dtype("assignment", x_, update);
    const Dims order = result_order();
    Shape target;
    Dims inverse = order;
    for (int axis = 0; axis < order.size(); ++axis) {
      target.push_back(shape_[order[axis]]);
      inverse[order[axis]] = axis;
    }
    while (update.rank() > target.size() && update.shape()[0] == 1) update = squeeze(update, {0});
    expect_broadcasts_to("assignment", "the value", update, target);
    update = prim::transpose(prim::broadcast(update, target), inverse);
    if (first_ < 0) {
      update = prim::reshape(update, x_.shape());
      return add ? x_ + update : update;
    }
    if (!is_dynamic_) {
      const attrs::Slice place = as_slice();
      return set_slice(x_, place, prim::reshape(update, place.counts), add);
    }
    const Value positions = flat_positions();
    const Shape picked =
        x_.shape().range(0, first_).append(positions.shape()).append(x_.shape().from(last_ + 1));
    update = prim::reshape(update, picked);
    const Value table = flatten(x_, first_, last_);
    return prim::reshape(prim::scatter(table, positions, update, first_, 0, add), x_.shape());
  }

 private:
  attrs::Slice as_slice() const {
    attrs::Slice place;
    for (int axis = 0; axis < x_.rank(); ++axis) {
      place.starts.push_back(picks_[axis].start);
      place.counts.push_back(picks_[axis].count);
      place.steps.push_back(picks_[axis].step);
    }
    return place;
  }

  void add_whole_axis() { add({.count = x_.shape()[picked_axes_]}); }

  void add(const AxisPick& next) {
    const int axis = picked_axes_++;
    picks_[axis] = next;
    if (next.keeps_axis) {
      shape_.push_back(next.count);
    } else if (index_place_ < 0) {
      index_place_ = shape_.size();
    }
    if (next.indices)
      index_shape_ = broadcast_shapes("indexing", index_shape_, next.indices.shape());
    is_dynamic_ |= next.indices || next.offset;
    if (!next.keeps_axis || next.offset || next.step != 1 ||
        !surely_equal(next.count, x_.shape()[axis])) {
      if (first_ < 0) first_ = axis;
      last_ = axis;
    }
  }

  // NumPy puts the axes of the index tensors first if anything stands between two of them.
  Dims result_order() const {
    Dims order = Dims::iota(shape_.size());
    if (separated_) {
      int64_t* moved = order.begin() + index_place_;
      std::rotate(order.begin(), moved, moved + index_shape_.size());
    }
    return order;
  }

  // Counts from the end that a slice moves away from, so that passing the other end is an error.
  static Value without_wrapping(Value start, int64_t step, Dim extent) {
    return step > 0 ? where(lt(start, 0) & ge(start, -extent), start + extent, start)
                    : where(ge(start, 0) & lt(start, extent), start - extent, start);
  }

  Value positions_along(int axis) const {
    const auto& [start, count, step, offset, indices, keeps_axis] = picks_[axis];
    Builder& builder = x_.builder();
    if (!indices && !keeps_axis) return prim::extent(builder, start);
    Value positions = indices;
    if (!indices) {
      positions = prim::iota(builder, {count});
      if (step != 1) positions = positions * step;
      if (!offset) return surely_equal(start, 0) ? positions : positions + start;
      positions = positions + without_wrapping(offset, step, x_.shape()[axis]);
    }
    if (first_ == last_) return positions;
    // Checks and wraps each index against its own axis before it is mixed with others.
    return prim::gather(prim::iota(builder, {x_.shape()[axis]}), positions, 0);
  }

  // Where each selected element lies once the axes from `first_` to `last_` are merged.
  Value flat_positions() const {
    int axes_after = index_shape_.size();
    for (int axis = first_; axis <= last_; ++axis) axes_after += picks_[axis].keeps_axis;
    int axes_after_indices = -1;
    Value flat;
    for (int axis = first_; axis <= last_; ++axis) {
      const bool kept = picks_[axis].keeps_axis;
      if (kept) --axes_after;
      if (!kept && axes_after_indices < 0) axes_after_indices = axes_after -= index_shape_.size();
      Value along = positions_along(axis);
      if (along.rank() > 0) {
        Shape shape = along.shape();
        shape.append(Dims::filled(kept ? axes_after : axes_after_indices, 1));
        along = prim::reshape(along, shape);
      }
      flat = flat ? flat * x_.shape()[axis] + along : along;
    }
    return flat;
  }

  Value x_;
  AxisPick picks_[kMaxRank];
  int picked_axes_ = 0;
  int first_ = -1;  // The axes outside [first_, last_] are taken whole.
  int last_ = -1;
  Shape shape_;  // Of the result, with the axes of the index tensors at `index_place_`.
  Shape index_shape_;
  int index_place_ = -1;
  bool separated_ = false;
  bool is_dynamic_ = false;
};

void expect_mask(Value mask, Value x, int first_axis) {
  const int end = first_axis + mask.rank();
  if (first_axis >= 0 && end <= x.rank() &&
      must_equal(mask.shape(), x.shape().range(first_axis, end)))
    return;
  fail(Code::kDimension, "the mask ", mask.shape(), " does not match ", x.shape());
}

const Value* as_mask(const Index& index) {
  const Value* const tensor = std::get_if<Value>(&index);
  return tensor != nullptr && tensor->dtype() == DType::kBool ? tensor : nullptr;
}

// Calls `use` with a view of x in which each mask's axes are one, and with positions for masks.
Value with_positions(Value x, List<Index> indices, FunctionRef<Value(Value, List<Index>)> use) {
  if (std::ranges::none_of(indices, as_mask)) return use(x, indices);
  const auto axes_of = [](const Index& index) {
    if (const Value* mask = as_mask(index)) return mask->rank();
    return std::holds_alternative<NewAxis>(index) || std::holds_alternative<Ellipsis>(index) ? 0
                                                                                             : 1;
  };
  int unnamed = x.rank();
  for (const Index& index : indices) unnamed -= axes_of(index);
  std::vector<Index> plain(indices.begin(), indices.end());
  int axis = 0;
  for (Index& index : plain) {
    if (const Value* mask = as_mask(index)) {
      expect_mask(*mask, x, axis);
      x = prim::reshape(x, x.shape()
                               .range(0, axis)
                               .append(Shape{mask->count()})
                               .append(x.shape().from(axis + mask->rank())));
      index = flat_nonzero(*mask);
    }
    axis += std::holds_alternative<Ellipsis>(index) ? unnamed : axes_of(index);
  }
  return use(x, plain);
}

Value write(Value x, List<Index> indices, Operand operand, bool add) {
  const Value update = operand.beside("assignment", x);
  // One value for all the chosen places needs no count of them.
  const Value* const mask = indices.size() == 1 ? as_mask(indices[0]) : nullptr;
  if (mask != nullptr && (update.rank() <= x.rank() - mask->rank() || mask->rank() > x.rank())) {
    expect_mask(*mask, x, 0);
    expect_same_dtype("assignment", x, update);
    expect_broadcasts_to("assignment", "the value", update, x.shape().from(mask->rank()));
    const Shape aligned = Shape(mask->shape()).append(Dims::filled(x.rank() - mask->rank(), 1));
    return where(prim::reshape(*mask, aligned), add ? x + update : update, x);
  }
  const Value written = with_positions(x, indices, [&](Value table, List<Index> plain) {
    return Selection(table, plain).write(update, add);
  });
  return prim::reshape(written, x.shape());
}

// The shape that x and the indices broadcast to, leaving `axis` aside; there it is 1.
Shape shape_around_axis(std::string_view op, Value x, Value indices, int axis) {
  expect_integers(op, indices);
  if (indices.rank() != x.rank()) {
    fail(Code::kRank, op, ": the ranks of ", x.shape(), " and the indices ", indices.shape(),
         " differ");
  }
  Shape shape = x.shape().with(axis, 1);
  for (int other = 0; other < x.rank(); ++other) {
    const std::optional<Dim> extent =
        other == axis ? Dim(1) : broadcast_extents(shape[other], indices.shape()[other]);
    if (!extent) {
      fail(Code::kBroadcast, op, ": ", x.shape(), " and the indices ", indices.shape(),
           " may differ only on axis ", axis);
    }
    shape[other] = *extent;
  }
  return shape;
}

Value with_axis_last(Value x, const Shape& around, int axis) {
  return move_axis(prim::broadcast(x, around.with(axis, x.shape()[axis])), axis, -1);
}

}  // namespace

Value index(Value x, List<Index> indices) {
  return with_positions(
      x, indices, [](Value table, List<Index> plain) { return Selection(table, plain).read(); });
}

Value index_set(Value x, List<Index> indices, Operand update) {
  return write(x, indices, update, false);
}

Value index_add(Value x, List<Index> indices, Operand update) {
  return write(x, indices, update, true);
}

Value set_slice(Value x, const attrs::Slice& place, Value update, bool add) {
  // Python's `x[s] += y` changes the view, and then assigns that view to its own place.
  Value source = update;
  while (source.node().op == Op::kReshape) source = source.operand(0);
  if (!add && source.node().op == Op::kSlice && source.operand(0).same_as(x) &&
      std::ranges::equal(source.node().attr_words, AttrWords(place).words())) {
    return x;
  }
  return prim::emit(attrs::SetSlice{add, place}, {x, update});
}

Value slice(Value x, const Shape& starts, const Shape& ends, const Dims& steps) {
  if (starts.size() > x.rank() || ends.size() != starts.size() ||
      (!steps.empty() && steps.size() != starts.size())) {
    fail(Code::kRank, "slice: starts ", starts, ", ends ", ends, " and steps ", steps,
         " need one entry for each leading axis of ", x.shape());
  }
  Index ranges[kMaxRank];
  for (int axis = 0; axis < starts.size(); ++axis) {
    ranges[axis] = Slice{starts[axis], ends[axis], steps.empty() ? 1 : steps[axis]};
  }
  return index(x, {ranges, static_cast<size_t>(starts.size())});
}

Value slice_axis(Value x, int64_t axis, const Slice& range) {
  const int along = normalize_axis("slice", axis, x.rank());
  const AxisPick picked = pick_range(range, x.shape()[along]);
  return prim::slice(x, Shape::filled(x.rank(), 0).with(along, picked.start),
                     x.shape().with(along, picked.count),
                     Dims::filled(x.rank(), 1).with(along, picked.step));
}

Value part_of_axis(Value x, int axis, Dim start, Dim count) {
  return prim::slice(x, Shape::filled(x.rank(), 0).with(axis, start), x.shape().with(axis, count),
                     Shape::filled(x.rank(), 1));
}

Value index_axis(Value x, int64_t axis, Dim position) {
  const int along = normalize_axis("index", axis, x.rank());
  const Dim start = pick_one(position, x.shape(), along).start;
  return prim::reshape(part_of_axis(x, along, start, 1), x.shape().erased(along));
}

Value gather(Value x, Value indices, int64_t axis) {
  return prim::gather(x, indices, normalize_axis("gather", axis, x.rank()));
}

Value take_along_axis(Value x, Value indices, int64_t axis) {
  const int along = normalize_axis("take_along_axis", axis, x.rank());
  const Shape around = shape_around_axis("take_along_axis", x, indices, along);
  const int last = x.rank() - 1;
  const Value table = with_axis_last(x, around, along);
  return move_axis(prim::gather(table, with_axis_last(indices, around, along), last, last), last,
                   along);
}

Value put_along_axis(Value x, Value indices, Operand updates, int64_t axis, bool add) {
  constexpr std::string_view kName = "put_along_axis";
  const int along = normalize_axis(kName, axis, x.rank());
  shape_around_axis(kName, x, indices, along);
  const Shape picked = x.shape().with(along, indices.shape()[along]);
  const Value values = updates.beside(kName, x);
  expect_same_dtype(kName, x, values);
  expect_broadcasts_to(kName, "the indices", indices, picked);
  expect_broadcasts_to(kName, "the values", values, picked);
  const int last = x.rank() - 1;
  const Value result =
      prim::scatter(move_axis(x, along, last), with_axis_last(indices, picked, along),
                    move_axis(prim::broadcast(values, picked), along, last), last, last, add);
  return move_axis(result, last, along);
}

namespace {

Value slice_op(Value x, const Shape& starts, const Shape& ends, const std::optional<Shape>& steps) {
  return slice(x, starts, ends, steps.value_or(Shape{}));
}

Value take(Value x, Value indices, std::optional<int64_t> axis) {
  return gather(axis && x.rank() > 0 ? x : flatten(x), indices, axis.value_or(0));
}

constexpr Schema kOps[] = {
    define<slice_op>("slice(x: tensor, starts|start: extents, ends|end: extents, steps|step: "
                     "extents = none) -> view",
                     "`x[starts[0]:ends[0]:steps[0], ...]`, for the leading axes."),
    define<gather>("index(x: tensor, i|index: indices, axis: int = 0) -> elements",
                   "The elements at position `i` of an axis, which is removed. In `.mind` the axis "
                   "comes before `i`."),
    define<gather>("gather(x: tensor, indices|idx: indices, axis|dim: int = 0) -> elements",
                   "Picks positions along an axis. The axes of the indices take its place."),
    define<take>("take(x: tensor, indices|idx: indices, axis|dim: int = none) -> elements",
                 "`gather`, but with no axis `x` is flattened first."),
    define<take_along_axis>(
        "take_along_axis(x: tensor, indices: indices, axis|dim: int = -1) -> elements",
        "Picks positions along an axis for each place on the other axes."),
};

}  // namespace

Family indexing_family() { return {"Indexing", kOps}; }

}  // namespace mind::ops
