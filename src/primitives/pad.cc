#include <algorithm>

#include "primitives/definition.h"

namespace mind {

template <>
struct Definition<attrs::Pad> : attrs::Pad {
  TensorType type(const Typing& t) const {
    TensorType result = t.operand(0);
    expect_same_dtype(t.name, result, t.operand(1));
    if (!t.operand(1).shape.empty())
      fail(Code::kRank, "pad fills with a scalar, not ", t.operand(1));
    t.require(before.size() == result.shape.size());
    for (int axis = 0; axis < before.size(); ++axis) {
      for (const Dim amount : {before[axis], after[axis], between[axis]}) {
        if (!must_be_at_most(0, amount))
          fail(Code::kInvalidArgument, "pad: the amount ", amount, " is negative");
        element_count({amount});
      }
      const Dim gaps = between[axis].word() == 0 ? Dim(0) : max_of(result.shape[axis] - 1, 0);
      result.shape[axis] += before[axis] + after[axis] + element_count({gaps, between[axis]});
    }
    return result;
  }

  void gradient(const Adjoint& adjoint) const {
    const Value x = adjoint.operand(0);
    Shape steps = between;
    for (Dim& step : steps) step += 1;
    if (adjoint.wants(0)) adjoint.give(0, prim::slice(adjoint.g, before, x.shape(), steps));
    if (!adjoint.wants(1)) return;
    adjoint.give(1, ops::sum(ops::where(is_fill(x.builder(), x.shape()), adjoint.g, 0)));
  }

  Value batch(const BatchedNode& rows) const {
    const Pad batched{before.inserted(0, 0), after.inserted(0, 0), between.inserted(0, 0)};
    const Value x = rows.stacked(0);
    const auto [fill, is_fill_batched] = rows.operands[1];
    if (!is_fill_batched) return prim::emit(batched, {x, fill});
    return ops::where(is_fill(x.builder(), x.shape().from(1)),
                      transforms::with_row_rank(fill, before.size()),
                      prim::emit(batched, {x, ops::zeros(x.builder(), {}, x.dtype())}));
  }

  int row_axis(const RowsInOperand& rows) const {
    return surely_equal(rows.node.shape()[rows.axis], rows.operand_shape()[rows.axis]) ? rows.axis
                                                                                       : kMixedRows;
  }

  // Peels off the borders axis by axis, so that each element is written once. Gaps between the
  // elements need a fill of the whole, which is also quicker than the borders of short rows.
  void lower(NodeLowering& lowering) const {
    constexpr int64_t kShortRow = 32;
    const View& source = lowering.strided(0);
    const View& filler = lowering.strided(1);
    View inside = lowering.result();
    const Shape& shape = source.layout.shape;
    const bool pads_short_rows = !shape.empty() &&
                                 !surely_equal(shape.back(), inside.layout.shape.back()) &&
                                 hint_of(shape.back()) < kShortRow;
    const bool fills_all =
        source.count() == 0 || between != Dims::filled(shape.size(), 0) || pads_short_rows;
    if (fills_all) lowering.copy(filler, inside);
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (!fills_all) {
        lowering.copy(filler, inside.part(axis, 0, before[axis]));
        lowering.copy(filler, inside.part(axis, before[axis] + shape[axis], after[axis]));
      }
      inside = inside.part(axis, before[axis], shape[axis], between[axis] + 1);
    }
    lowering.copy(source, inside);
  }

 private:
  // True where the result of padding this shape has the fill.
  Value is_fill(Builder& builder, const Shape& shape) const {
    return prim::emit<Pad>(
        *this, {ops::zeros(builder, shape, DType::kBool), ops::ones(builder, {}, DType::kBool)});
  }
};
template struct Rules<attrs::Pad>;

}  // namespace mind
