// Gather, and scatter, which is its adjoint.
#include <algorithm>

#include "primitives/definition.h"

namespace mind {
namespace {

using namespace ops;

Shape picked_shape(const Typing& t, const attrs::Gather& picks) {
  const auto [axis, batch_axes] = picks;
  const Shape& table = t.operand(0).shape;
  const Shape& indices = t.operand(1).shape;
  const DType index_dtype = t.operand(1).dtype;
  if (index_dtype != DType::kI32 && index_dtype != DType::kI64) {
    fail(Code::kDTypeNotAllowed, t.name, " takes integer indices, not ", t.operand(1));
  }
  expect_axis(t, axis, table.size());
  t.require(batch_axes >= 0 && batch_axes <= std::min(axis, indices.size()));
  if (!must_equal(table.range(0, batch_axes), indices.range(0, batch_axes))) {
    fail(Code::kDimension, t.name, ": the leading dimensions of ", table, " and of the indices ",
         indices, " differ");
  }
  const Shape shape =
      table.range(0, axis).append(indices.from(batch_axes)).append(table.from(axis + 1));
  // A loop over that axis would not run, so open extents are checked only once they are given.
  if (knowledge_of(table[axis]) == Knowledge::kGiven && table[axis] == 0 &&
      element_count(shape) != 0) {
    fail(Code::kIndexOutOfBounds, t.name, ": axis ", axis, " of ", table,
         " has no element to index");
  }
  return shape;
}

// True for each update that no later one overwrites, shaped to broadcast against the updates.
Value surviving_updates(Value table, Value indices, int axis, int batch_axes) {
  Builder& builder = table.builder();
  const Shape slots = table.shape().range(0, batch_axes).inserted(batch_axes, table.shape()[axis]);
  const Value turns = prim::iota(builder, indices.shape());
  const Value last_turns = prim::scatter(zeros(builder, slots, DType::kI64), indices, turns,
                                         batch_axes, batch_axes, false);
  Shape shape = indices.shape().range(0, batch_axes);
  shape.append(Dims::filled(axis - batch_axes, 1)).append(indices.shape().from(batch_axes));
  shape.append(Dims::filled(table.rank() - axis - 1, 1));
  return prim::reshape(eq(prim::gather(last_turns, indices, batch_axes, batch_axes), turns), shape);
}

// A row that a branch or a loop has left out must not fail the check of its indices.
transforms::MaybeBatched live_indices(const BatchedNode& rows) {
  const auto [indices, batched] = rows.operands[1];
  if (!batched || !rows.batch.live) return rows.operands[1];
  return {transforms::choose_rows(rows.batch.live, indices, zeros_like(indices)), true};
}

// The indices for a batch of tables, and how they pick from it.
std::pair<Value, attrs::Gather> for_batched_table(const BatchedNode& rows,
                                                  const attrs::Gather& picks) {
  const transforms::MaybeBatched indices = live_indices(rows);
  if (!indices.batched && picks.batch_axes == 0) return {indices.value, {picks.axis + 1, 0}};
  return {rows.batch.stacked(indices), {picks.axis + 1, picks.batch_axes + 1}};
}

int index_axis_count(const RowsInOperand& rows, const attrs::Gather& picks) {
  return rows.graph[rows.node.operands[1]].shape().size() - picks.batch_axes;
}

Indexing indexing_of(const NodeLowering& lowering, const attrs::Gather& picks) {
  const auto [axis, batch_axes] = picks;
  const Shape& table = lowering.operand(0).shape();
  const Node& indices = lowering.operand(1);
  return {lowering.node.dtype(), indices.dtype(), table.product(0, batch_axes).word(),
          split_words(table.from(batch_axes), axis - batch_axes),
          indices.shape().from(batch_axes).product().word()};
}

}  // namespace

template <>
struct Definition<attrs::Gather> : attrs::Gather {
  TensorType type(const Typing& t) const { return {t.operand(0).dtype, picked_shape(t, *this)}; }

  // Adds straight into the table's sum so far, which in a loop costs a row a trip and not a table.
  void gradient(const Adjoint& adjoint) const {
    transforms::Backward& backward = adjoint.backward;
    const Value table = adjoint.operand(0);
    Value owner = table;
    while (owner.node().op == Op::kReshape && !backward.is_wrt(owner)) owner = owner.operand(0);
    const transforms::Cotangent sum = backward.take(owner);
    const Value start = sum.value ? prim::reshape(sum.value, table.shape()) : zeros_like(table);
    const Value added = prim::scatter(start, adjoint.operand(1), adjoint.g, axis, batch_axes, true);
    backward.add(owner, {prim::reshape(added, owner.shape()), sum.masked || adjoint.masked});
  }

  Value batch(const BatchedNode& rows) const {
    if (!rows.operands[0].batched && batch_axes == 0) {
      return move_axis(
          prim::emit<Gather>(*this, {rows.operands[0].value, live_indices(rows).value}), axis, 0);
    }
    const auto [indices, picks] = for_batched_table(rows, *this);
    return prim::emit(picks, {rows.stacked(0), indices});
  }

  int row_axis(const RowsInOperand& rows) const {
    if (rows.operand == 1)
      return rows.axis < batch_axes ? rows.axis : axis + rows.axis - batch_axes;
    return rows.axis > axis ? rows.axis + index_axis_count(rows, *this) - 1
                            : rows.unless_along(axis);
  }

  void lower(NodeLowering& lowering) const {
    lowering.run_on_dense(GatherSpec{indexing_of(lowering, *this)});
  }
};
template struct Rules<attrs::Gather>;

template <>
struct Definition<attrs::Scatter> : attrs::Scatter {
  TensorType type(const Typing& t) const {
    expect_same_dtype(t.name, t.operand(0), t.operand(2));
    if (add) expect_computable(t, DTypeClass::kNumber, t.operand(0));
    const Shape picked = picked_shape(t, picks);
    if (!must_equal(t.operand(2).shape, picked)) {
      fail(Code::kDimension, "scatter: the indices pick ", picked, ", but the updates are ",
           t.operand(2).shape);
    }
    return t.operand(0);
  }

  void gradient(const Adjoint& adjoint) const {
    const auto [axis, batch_axes] = picks;
    const Value indices = adjoint.operand(1);
    // The updates come first, so that the table's cotangent can then be changed in place.
    if (adjoint.wants(2)) {
      const Value picked = prim::gather(adjoint.g, indices, axis, batch_axes);
      const bool may_overwrite =
          !add && !surely_at_most(indices.shape().from(batch_axes).product(), 1);
      adjoint.give(2, may_overwrite ? where(surviving_updates(adjoint.y, indices, axis, batch_axes),
                                            picked, 0)
                                    : picked);
    }
    if (!adjoint.wants(0)) return;
    if (add) return adjoint.give(0, adjoint.g);
    adjoint.give(0, prim::scatter(adjoint.g, indices, zeros_like(adjoint.operand(2)), axis,
                                  batch_axes, false));
  }

  Value batch(const BatchedNode& rows) const {
    const auto [indices, shifted] = for_batched_table(rows, picks);
    return prim::emit(Scatter{shifted, add}, {rows.stacked(0), indices, rows.stacked(2)});
  }

  int row_axis(const RowsInOperand& rows) const {
    if (rows.operand == 0) return rows.unless_along(picks.axis);
    if (rows.operand == 1) return rows.axis < picks.batch_axes ? rows.axis : kMixedRows;
    if (rows.axis < picks.axis) return rows.axis;
    const int index_axes = index_axis_count(rows, picks);
    return rows.axis < picks.axis + index_axes ? kMixedRows : rows.axis - index_axes + 1;
  }

  void lower(NodeLowering& lowering) const {
    const plan::Argument indices = lowering.dense(1).argument();
    const plan::Argument updates = lowering.dense(2).argument();
    const plan::Argument table = lowering.result_in_place_of(0).argument();
    if (lowering.operand(2).count() == 0) return;
    lowering.emit(ScatterSpec{indexing_of(lowering, picks), add}, {indices, updates, table});
  }
};
template struct Rules<attrs::Scatter>;

}  // namespace mind
