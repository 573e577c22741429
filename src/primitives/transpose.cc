#include <algorithm>

#include "primitives/definition.h"

namespace mind {

template <>
struct Definition<attrs::Transpose> : attrs::Transpose {
  TensorType type(const Typing& t) const {
    const Shape& from = t.operand(0).shape;
    const Dims axes = Dims::iota(from.size());
    if (!std::is_permutation(permutation.begin(), permutation.end(), axes.begin(), axes.end())) {
      fail(Code::kPermutation, "transpose: ", permutation, " is not a permutation of the axes of ",
           from);
    }
    return {t.operand(0).dtype, from.permuted(permutation)};
  }

  void gradient(const Adjoint& adjoint) const {
    adjoint.give(0, prim::transpose(adjoint.g, permutation.inverse()));
  }

  Value batch(const BatchedNode& rows) const {
    Dims order{0};
    for (const int64_t axis : permutation) order.push_back(axis + 1);
    return prim::transpose(rows.stacked(0), order);
  }

  int row_axis(const RowsInOperand& rows) const {
    return static_cast<int>(permutation.inverse()[rows.axis]);
  }

  bool view(const Node& node, View& place) const {
    place.layout = {node.shape(), place.layout.strides.permuted(permutation)};
    return true;
  }
};
template struct Rules<attrs::Transpose>;

}  // namespace mind
