#include "onnx/layout.h"

#include "ops/shape.h"

namespace mind::onnx {

bool is_channels_last(Value x) {
  const int rank = x.rank();
  return rank > 2 && x.node().op == Op::kTranspose &&
         x.node().as<attrs::Transpose>().permutation == Dims::iota(rank - 1).inserted(1, rank - 1);
}

Value to_channels_last(Value x) {
  if (is_channels_last(x)) return x.operand(0);
  const Value moved = ops::move_axis(x, 1, -1);
  // The planner fuses through a reshape, but not through a transpose.
  const bool keeps_order =
      surely_equal(x.shape()[1], 1) || surely_equal(x.shape().product(2, x.rank()), 1);
  return keeps_order ? prim::reshape(x, moved.shape()) : moved;
}

Value from_channels_last(Value x) { return ops::move_axis(x, -1, 1); }

Value with_rank(Value x, int rank) {
  if (x.rank() >= rank) return x;
  return prim::reshape(x, Shape::filled(rank - x.rank(), 1).append(x.shape()));
}

Value combine_in_layout(Value a, Value b, FunctionRef<Value(Value, Value)> combine) {
  const int rank = std::max(a.rank(), b.rank());
  const bool moves =
      (a.rank() == rank && is_channels_last(a)) || (b.rank() == rank && is_channels_last(b));
  const Arranged in(with_rank(a, rank), moves);
  return in.restore(combine(in.value, Arranged(with_rank(b, rank), moves).value));
}

int Arranged::axis(int64_t given) const {
  const int logical = normalize_axis("axis", given, value.rank());
  if (!moved_ || logical == 0) return logical;
  return logical == 1 ? value.rank() - 1 : logical - 1;
}

Dims Arranged::axes(const Dims& given) const {
  Dims placed = ops::normalize_axes("axes", given, value.rank());
  for (int64_t& each : placed) each = axis(each);
  return placed;
}

}  // namespace mind::onnx
