#include "primitives/definition.h"

namespace mind {

template <>
struct Definition<attrs::CumSum> : attrs::CumSum {
  TensorType type(const Typing& t) const {
    expect_axis(t, axis, t.operand(0).shape.size());
    expect_computable(t, DTypeClass::kNumber, t.operand(0));
    return t.operand(0);
  }

  void gradient(const Adjoint& adjoint) const {
    adjoint.give(0, prim::cumsum(adjoint.g, axis, !reverse));
  }

  Value batch(const BatchedNode& rows) const { return rows.emit(CumSum{axis + 1, reverse}); }
  int row_axis(const RowsInOperand& rows) const { return rows.unless_along(axis); }

  void lower(NodeLowering& lowering) const {
    const Node& node = lowering.node;
    lowering.run_on_dense(CumSumSpec{node.dtype(), split_words(node.shape(), axis), reverse});
  }
};
template struct Rules<attrs::CumSum>;

}  // namespace mind
