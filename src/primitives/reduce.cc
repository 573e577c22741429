#include "primitives/definition.h"

namespace mind {
namespace {

using namespace ops;
using transforms::chain;

// g times the product of the other elements along the axis. Halving needs no division, so it is
// exact where some are zero.
Value product_of_others(Value g, Value x, int axis) {
  const int64_t extent = x.shape()[axis];
  if (extent == 1) return g;
  const int64_t half = ceil_div(extent, 2);
  const Dims none = Dims::filled(x.rank(), 0);
  const Value low = slice_axis(x, axis, {0, half});
  const Value high = pad(slice_axis(x, axis, {half, extent}), none, none.with(axis, extent % 2), 1);
  const Value rest = product_of_others(g, low * high, axis);
  return slice_axis(concat({chain(rest, high), chain(rest, low)}, axis), axis, {0, extent});
}

}  // namespace

template <>
struct Definition<attrs::Reduce> : attrs::Reduce {
  TensorType type(const Typing& t) const {
    const TensorType& x = t.operand(0);
    t.require(first >= 0 && first <= last && last <= x.shape.size());

    expect_computable({t.graph, t.node, name_of(kind)},
                      picks_element(kind) ? DTypeClass::kAny : DTypeClass::kNumber, x);
    return {gives_index(kind) ? DType::kI64 : x.dtype,
            x.shape.range(0, first).append(x.shape.from(last))};
  }

  void gradient(const Adjoint& adjoint) const {
    const Value x = adjoint.operand(0);
    if (x.is_surely_empty()) return;
    if (first == last) return adjoint.give(0, adjoint.g);
    if (kind == ReduceKind::kProd) {
      const Value others =
          product_of_others(expand_dims(adjoint.g, {first}), flatten(x, first, last - 1), first);
      return adjoint.give(0, prim::reshape(others, x.shape()));
    }
    const Dims axes = Dims::iota(last).from(first);
    const auto aligned = [&](Value reduced) {
      return first == 0 ? reduced : expand_dims(reduced, axes);
    };
    if (kind == ReduceKind::kSum)
      return adjoint.give(0, prim::broadcast(aligned(adjoint.g), x.shape()));
    const Value best = aligned(adjoint.y);
    const Value lost = kind == ReduceKind::kMax ? lt(x, best) : lt(best, x);
    const Value winners = prim::reduce(ReduceKind::kSum, cast(~lost, x.dtype()), first, last);
    adjoint.give(0, where(lost, 0, aligned(adjoint.g / winners)));
  }

  Value batch(const BatchedNode& rows) const {
    return rows.emit(Reduce{kind, first + 1, last + 1});
  }

  int row_axis(const RowsInOperand& rows) const {
    if (rows.axis < first) return rows.axis;
    return rows.axis >= last ? rows.from_the_end() : kMixedRows;
  }
};
template struct Rules<attrs::Reduce>;

}  // namespace mind
