#include "primitives/products.h"

#include <cmath>

namespace mind {

using namespace ops;

template <>
struct Definition<attrs::Forest> : attrs::Forest {
  TensorType type(const Typing& t) const {
    const auto& [dtype, x] = t.operand(0);
    expect_computable(t, DTypeClass::kFloat, t.operand(0));
    const auto rows_of = [&](size_t operand, DType wanted, int rank) {
      const TensorType& table = t.operand(operand);
      t.require(table.dtype == wanted && table.shape.size() == rank && table.shape.is_fixed() &&
                table.shape.product() > 0 && table.shape[0] <= kMostForestNodes);
      return table.shape[0];
    };
    t.require(rows_of(1, DType::kI32, 2) == rows_of(2, dtype, 1) && t.operand(1).shape[1] == 4);
    t.require(rows_of(3, DType::kI32, 2) > 0 && t.operand(3).shape[1] == 2);
    t.require(rows_of(4, dtype, 2) > 0 && t.operand(4).shape[1] <= targets);
    t.require(combine == ReduceKind::kSum || combine == ReduceKind::kMin ||
              combine == ReduceKind::kMax);
    t.require(x.size() == 2 && must_be_at_most(1, x[1]));
    return {dtype, {x[0], element_count({targets})}};
  }

  // The result is a step function of x.
  void gradient(const Adjoint& adjoint) const {
    if (adjoint.wants(4))
      fail(Code::kUnsupportedFeature, "a forest has no gradient for its leaves");
  }

  Value batch(const BatchedNode& rows) const { return batch_of_samples(rows); }
  int row_axis(const RowsInOperand& rows) const {
    return rows.operand == 0 ? rows.unless_along(1) : kMixedRows;
  }

  Value expand(List<Value> operands) const {
    const Value x = operands[0];
    Builder& builder = x.builder();
    const auto field = [&](int column, Value at) {
      return gather(index_axis(operands[1], 1, column), at);
    };
    const Value roots =
        broadcast_to(index_axis(operands[3], 1, 0), {x.shape()[0], operands[3].shape()[0]});
    const Region step = builder.trace({{DType::kI64, {}}, roots.type()}, [&](List<Value> given) {
      const Value at = given[1];
      const Value is_low = le(prim::gather(x, field(0, at), 1, 1), gather(operands[2], at));
      const Value next = where(is_low, field(1, at), field(2, at));
      return Values{any(ne(next, at)), next};
    });
    const Value reached = prim::loop(prim::extent(builder, operands[1].shape()[0]),
                                     ones(builder, {}, DType::kBool), {roots}, step)[0];

    const auto add_tree = [&](List<Value> total, List<Value> tree) {
      const Value columns = tree[1] + arange(builder, operands[4].shape()[1], DType::kI32);
      const Value before = gather(total[0], columns, 1);
      const Value leaf = gather(operands[4], tree[0]);
      const Value after =
          combine == ReduceKind::kSum
              ? before + leaf
              : where(combine == ReduceKind::kMin ? lt(leaf, before) : gt(leaf, before), leaf,
                      before);
      return Scanned{{prim::scatter(total[0], columns, after, 1, 0, false)}};
    };
    const double identity = combine == ReduceKind::kSum   ? 0
                            : combine == ReduceKind::kMin ? HUGE_VAL
                                                          : -HUGE_VAL;
    return scan(builder, operands[3].shape()[0],
                {full(builder, {x.shape()[0], targets}, identity, x.dtype())},
                {matrix_transpose(field(3, reached)), index_axis(operands[3], 1, 1)}, add_tree)
        .carried[0];
  }

  void lower(NodeLowering& lowering) const {
    const auto extent = [&](size_t operand, int axis) {
      return lowering.operand(operand).shape()[axis].word();
    };
    lowering.run_on_dense(ForestSpec{lowering.node.dtype(), combine, extent(0, 0), extent(0, 1),
                                     targets, extent(1, 0), extent(3, 0), extent(4, 0),
                                     extent(4, 1)});
  }
};
template struct Rules<attrs::Forest>;

}  // namespace mind
