#include "primitives/definition.h"

namespace mind {

template <>
struct Definition<attrs::Concat> : attrs::Concat {
  TensorType type(const Typing& t) const {
    if (t.node.operands.empty()) fail(Code::kArity, "concat needs at least one tensor");
    const TensorType& first = t.operand(0);
    expect_axis(t, axis, first.shape.size());
    TensorType result = first;
    for (size_t i = 1; i < t.node.operands.size(); ++i) {
      const Shape& next = t.operand(i).shape;
      expect_same_dtype(t.name, first, t.operand(i));
      if (next.size() != first.shape.size()) {
        fail(Code::kRank, "concat: the ranks of ", first.shape, " and ", next, " differ");
      }
      if (!must_equal(next.erased(axis), first.shape.erased(axis))) {
        fail(Code::kDimension, "concat: ", first.shape, " and ", next, " may differ only on axis ",
             axis);
      }
      result.shape[axis] = element_count({result.shape[axis] + next[axis]});
    }
    return result;
  }

  void gradient(const Adjoint& adjoint) const {
    Dim start;
    for (size_t i = 0; i < adjoint.node.operands.size(); ++i) {
      const Dim count = adjoint.operand(i).shape()[axis];
      if (adjoint.wants(i)) adjoint.give(i, ops::part_of_axis(adjoint.g, axis, start, count));
      start += count;
    }
  }

  Value batch(const BatchedNode& rows) const { return rows.emit(Concat{axis + 1}); }
  int row_axis(const RowsInOperand& rows) const { return rows.unless_along(axis); }

  void lower(NodeLowering& lowering) const {
    const View& whole = lowering.result();
    Dim start;
    for (size_t i = 0; i < lowering.node.operands.size(); ++i) {
      const Dim count = lowering.operand(i).shape()[axis];
      lowering.copy(lowering.strided(i), whole.part(axis, start, count));
      start += count;
    }
  }
};
template struct Rules<attrs::Concat>;

}  // namespace mind
