#include <utility>

#include "primitives/definition.h"

namespace mind {

template <>
struct Definition<attrs::Reshape> : attrs::Reshape {
  TensorType type(const Typing& t) const {
    const Shape& from = t.operand(0).shape;
    if (!must_equal(element_count(shape), from.product())) {
      fail(Code::kElementCount, "reshape: ", from, " has ", from.product(), " elements, but ",
           shape, " has ", shape.product());
    }
    return {t.operand(0).dtype, shape};
  }

  void gradient(const Adjoint& adjoint) const {
    adjoint.give(0, prim::reshape(adjoint.g, adjoint.operand(0).shape()));
  }

  Value batch(const BatchedNode& rows) const {
    return rows.emit(Reshape{shape.inserted(0, rows.batch.size)});
  }

  // The rows stay apart only if they stay outermost in the axis that they join.
  int row_axis(const RowsInOperand& rows) const {
    const bool stays_outermost =
        rows.expected >= 0 &&
        surely_equal(rows.operand_shape().product(0, rows.axis), shape.product(0, rows.expected));
    return stays_outermost ? rows.expected : kMixedRows;
  }

  // Each run of evenly spaced elements must be split into whole axes of the new shape.
  bool view(const Node& /*node*/, View& place) const {
    const SymbolicLayout from = std::exchange(place.layout, SymbolicLayout::dense(shape));
    if (from.is_dense()) return true;
    const SymbolicLayout runs = from.collapsed();
    int run = runs.shape.size() - 1;
    Dim used = 1;
    for (int axis = shape.size() - 1; axis >= 0 && run >= 0; --axis) {
      place.layout.strides[axis] = runs.strides[run] * used;
      used *= shape[axis];
      if (!surely_equal(floor_quotient(runs.shape[run], used) * used, runs.shape[run]))
        return false;
      if (surely_equal(used, runs.shape[run])) {
        --run;
        used = 1;
      }
    }
    return true;
  }
};
template struct Rules<attrs::Reshape>;

}  // namespace mind
