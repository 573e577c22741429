// What the composites share. Each check takes the name of the user's op, for its message.
#pragma once

#include <optional>

#include "ir/rules.h"
#include "ops/elementwise.h"

namespace mind::ops {

void expect_float(std::string_view op, Value x);
inline void expect_same_dtype(std::string_view op, Value a, Value b) {
  mind::expect_same_dtype(op, a.type(), b.type());
}
void expect_rank_at_least(std::string_view op, Value x, int rank);
// `role` says what the tensor is to the op, such as "the bias".
void expect_broadcasts_to(std::string_view op, std::string_view role, Value x, const Shape& shape);

// Both as tensors, checked to have one dtype and to broadcast together.
std::pair<Value, Value> staged_pair(std::string_view op, Operand a, Operand b);
// A number as a literal of this dtype, or a scalar tensor cast to it.
Value staged_scalar(std::string_view op, Operand scalar, Builder& builder, DType dtype);
// The number, or the literal that the tensor is.
std::optional<Scalar> known_number(Operand operand);

// Composites work on 16-bit floats in f32, and round once at the end.
inline Value widened(Value x) { return cast(x, compute_dtype(x.dtype())); }

// A formula of several steps on floats, which 16-bit ones go through in f32.
Value in_float(std::string_view op, Value x, FunctionRef<Value(Value)> formula);

// The list of axes that means all of them to the functions of reduce.h and shape.h.
inline Dims or_all(const std::optional<Dims>& axes) { return axes.value_or(Dims{}); }

}  // namespace mind::ops
