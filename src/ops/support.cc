#include "ops/support.h"

namespace mind::ops {

void expect_float(std::string_view op, Value x) { expect_dtype(op, DTypeClass::kFloat, x.type()); }

void expect_rank_at_least(std::string_view op, Value x, int rank) {
  if (x.rank() >= rank) return;
  fail(Code::kRank, op, " takes a tensor of rank ", rank, " or more, not ", x.type());
}

void expect_broadcasts_to(std::string_view op, std::string_view role, Value x, const Shape& shape) {
  if (!must_broadcast_to(x.shape(), shape))
    fail(Code::kBroadcast, op, ": cannot broadcast ", role, ' ', x.shape(), " to ", shape);
}

std::pair<Value, Value> staged_pair(std::string_view op, Operand a, Operand b) {
  const Value model = a.tensor() ? a.tensor() : b.tensor();
  if (!model) fail(Code::kTypeMismatch, op, " needs at least one tensor");
  const Value first = a.beside(op, model);
  const Value second = b.beside(op, model);
  expect_same_dtype(op, first, second);
  broadcast_shapes(op, first.shape(), second.shape());
  return {first, second};
}

Value staged_scalar(std::string_view op, Operand scalar, Builder& builder, DType dtype) {
  const Value value = scalar.staged(op, builder, dtype);
  if (value.rank() != 0) fail(Code::kRank, op, " takes a scalar here, not ", value.type());
  return cast(value, dtype);
}

Value in_float(std::string_view op, Value x, FunctionRef<Value(Value)> formula) {
  expect_float(op, x);
  return cast(formula(widened(x)), x.dtype());
}

std::optional<Scalar> known_number(Operand operand) {
  if (operand.is_symbolic()) return std::nullopt;
  if (!operand.tensor()) return operand.number();
  const Node node = operand.tensor().node();
  return node.op == Op::kLiteral ? std::optional(node.literal()) : std::nullopt;
}

}  // namespace mind::ops
