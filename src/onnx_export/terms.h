// Small steps in ONNX's operators. Where the standard or ONNX Runtime lacks a dtype, they go
// through another that holds it.
#pragma once

#include "onnx_export/scope.h"

namespace mind::onnx_export {

Term op(std::string_view name, List<Term> inputs, DType result, List<Attribute> attributes = {});
// The result has the first input's dtype.
Term op(std::string_view name, List<Term> inputs, List<Attribute> attributes = {});

// A scalar of the dtype of x.
template <class Number>
Term like(const Term& x, Number number) {
  return x.scope->scalar(Scalar::of(x.dtype, number));
}

// As ONNX casts, which leaves open what becomes of a float that no integer holds.
Term cast(const Term& x, DType to);
// Unsigned words as i64, and bool and the narrow dtypes as i32 or f32. A cast back loses nothing.
Term carried(const Term& x);

inline Term operator+(const Term& a, const Term& b) { return op("Add", {a, b}); }
inline Term operator-(const Term& a, const Term& b) { return op("Sub", {a, b}); }
inline Term operator*(const Term& a, const Term& b) { return op("Mul", {a, b}); }
inline Term operator/(const Term& a, const Term& b) { return op("Div", {a, b}); }
// Logical on bool, and otherwise bitwise.
Term operator&(const Term& a, const Term& b);
Term operator|(const Term& a, const Term& b);
Term operator^(const Term& a, const Term& b);
inline Term logical_not(const Term& x) { return op("Not", {x}); }
inline Term equal(const Term& a, const Term& b) { return op("Equal", {a, b}, DType::kBool); }
inline Term less(const Term& a, const Term& b) { return op("Less", {a, b}, DType::kBool); }
inline Term is_nan(const Term& x) { return op("IsNaN", {x}, DType::kBool); }
Term where(const Term& condition, const Term& a, const Term& b);

Term reshape(const Term& x, const Term& shape);
Term reshape(const Term& x, const Shape& shape);
Term transpose(const Term& x, const Dims& permutation);
Term expand(const Term& x, const Term& shape);
Term expand(const Term& x, const Shape& shape);
Term concat(List<Term> parts, int axis);
Term part_of_axis(const Term& x, int axis, Dim start, Dim count);
Term pad(const Term& x, const Term& fill, const Shape& before, const Shape& after);
// The i64 vector start, start + step and so on.
Term range(Scope& scope, Dim count, Dim start = 0, Dim step = 1);
Term zeros(Scope& scope, const TensorType& type);
// Removes the axes.
Term reduce(std::string_view name, const Term& x, const Shape& axes);

}  // namespace mind::onnx_export
