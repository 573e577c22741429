#include "primitives/definition.h"

namespace mind {

template <>
struct Definition<attrs::Broadcast> : attrs::Broadcast {
  TensorType type(const Typing& t) const {
    if (!must_broadcast_to(t.operand(0).shape, shape)) {
      broadcast_shapes(t.name, t.operand(0).shape, shape);
      fail(Code::kBroadcast, "cannot broadcast ", t.operand(0).shape, " to ", shape);
    }
    return {t.operand(0).dtype, shape};
  }

  void gradient(const Adjoint& adjoint) const {
    adjoint.give(0, ops::sum_to(adjoint.g, adjoint.operand(0).shape()));
  }

  Value batch(const BatchedNode& rows) const {
    return prim::broadcast(transforms::with_row_rank(rows.stacked(0), shape.size()),
                           shape.inserted(0, rows.batch.size));
  }

  int row_axis(const RowsInOperand& rows) const { return rows.from_the_end(); }

  bool view(const Node& /*node*/, View& place) const {
    place.layout = plan::broadcast_layout(place.layout, shape);
    return true;
  }
};
template struct Rules<attrs::Broadcast>;

}  // namespace mind
