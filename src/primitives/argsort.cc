#include "primitives/definition.h"

namespace mind {

template <>
struct Definition<attrs::ArgSort> : attrs::ArgSort {
  TensorType type(const Typing& t) const {
    expect_axis(t, axis, t.operand(0).shape.size());
    expect_computable(t, DTypeClass::kAny, t.operand(0));
    return {DType::kI64, t.operand(0).shape};
  }

  // Positions are integers, which carry no gradient.
  void gradient(const Adjoint& /*adjoint*/) const {}

  Value batch(const BatchedNode& rows) const { return rows.emit(ArgSort{axis + 1, descending}); }
  int row_axis(const RowsInOperand& rows) const { return rows.unless_along(axis); }

  void lower(NodeLowering& lowering) const {
    const Node& x = lowering.operand(0);
    lowering.run_on_dense(ArgSortSpec{x.dtype(), split_words(x.shape(), axis), descending});
  }
};
template struct Rules<attrs::ArgSort>;

}  // namespace mind
