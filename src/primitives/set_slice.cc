// A write to a slice, which is a strided copy and needs no indices.
#include "primitives/definition.h"

namespace mind {

template <>
struct Definition<attrs::SetSlice> : attrs::SetSlice {
  TensorType type(const Typing& t) const {
    expect_same_dtype(t.name, t.operand(0), t.operand(1));
    if (add) expect_dtype(t.name, DTypeClass::kNumber, t.operand(0));
    const AttrWords words(place);
    const Node read{
        .op = Op::kSlice, .operands = t.node.operands.first(1), .attr_words = words.words()};
    t.require(must_equal(infer_type(t.graph, read).shape, t.operand(1).shape));
    return t.operand(0);
  }

  // The update comes first, so that the other cotangent can then be changed in place.
  void gradient(const Adjoint& adjoint) const {
    if (adjoint.wants(1))
      adjoint.give(1, add ? read(adjoint.g) : prim::contiguous(read(adjoint.g)));
    if (!adjoint.wants(0)) return;
    adjoint.give(
        0, add ? adjoint.g : ops::set_slice(adjoint.g, place, ops::zeros_like(adjoint.operand(1))));
  }

  Value batch(const BatchedNode& rows) const {
    return rows.emit(
        SetSlice{add,
                 {place.starts.inserted(0, 0), place.counts.inserted(0, rows.batch.size),
                  place.steps.inserted(0, 1)}});
  }

  int row_axis(const RowsInOperand& rows) const {
    return takes_whole(rows.node.shape(), rows.axis) ? rows.axis : kMixedRows;
  }

  Value expand(List<Value> operands) const {
    const Value x = operands[0], update = operands[1];
    if (add) return prim::emit(SetSlice{false, place}, {x, read(x) + update});
    if (update.is_surely_empty()) return x;
    int first = 0, end = x.rank();
    while (first < end && takes_whole(x.shape(), first)) ++first;
    while (first < end && takes_whole(x.shape(), end - 1)) --end;
    if (first == end) return update;
    const Value positions = prim::slice(
        prim::iota(x.builder(), x.shape().range(first, end)), place.starts.range(first, end),
        place.counts.range(first, end), place.steps.range(first, end));
    return prim::reshape(
        prim::scatter(ops::flatten(x, first, end - 1), positions, update, first, 0, false),
        x.shape());
  }

  // Where it can, the update is copied first, since a map that has just made it can then write it
  // straight to its place.
  void lower(NodeLowering& lowering) const {
    const View update = lowering.strided(1);
    if (const View* const taken = lowering.result_over(0))
      return lowering.copy(update, inside(*taken));
    View from = lowering.strided(0);
    View to = lowering.result();
    if (!leaves_only_borders(to.layout.shape)) {
      lowering.copy(from, to);
      return lowering.copy(update, inside(to));
    }
    lowering.copy(update, inside(to));
    for (int axis = 0; axis < place.counts.size(); ++axis) {
      const Dim start = place.starts[axis], end = start + place.counts[axis];
      const Dim after = to.layout.shape[axis] - end;
      lowering.copy(from.part(axis, 0, start), to.part(axis, 0, start));
      lowering.copy(from.part(axis, end, after), to.part(axis, end, after));
      from = from.part(axis, start, place.counts[axis]);
      to = to.part(axis, start, place.counts[axis]);
    }
  }

 private:
  Value read(Value x) const { return prim::slice(x, place.starts, place.counts, place.steps); }

  bool takes_whole(const Shape& shape, int axis) const {
    return surely_equal(place.starts[axis], 0) && surely_equal(place.counts[axis], shape[axis]) &&
           place.steps[axis] == 1;
  }

  View inside(View whole) const {
    for (int axis = 0; axis < place.counts.size(); ++axis) {
      const Dim count = place.counts[axis];
      whole = whole.part(axis, place.starts[axis], count,
                         surely_equal(count, 1) ? Dim(1) : place.steps[axis]);
    }
    return whole;
  }

  // The borders of short rows take longer than a copy of the whole.
  bool leaves_only_borders(const Shape& shape) const {
    constexpr int64_t kShortRow = 32;
    return !shape.empty() && place.steps == Dims::filled(shape.size(), 1) &&
           hint_of(place.counts.back()) >= kShortRow &&
           2 * hint_of(place.counts.product()) > hint_of(shape.product()) &&
           place.counts.product() > 0;
  }
};
template struct Rules<attrs::SetSlice>;

}  // namespace mind
