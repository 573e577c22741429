#include "onnx_export/terms.h"

#include <algorithm>

namespace mind::onnx_export {
namespace {

Term logical_or_bitwise(std::string_view name, const Term& a, const Term& b) {
  return op(cat(a.dtype == DType::kBool ? "" : "Bitwise", name), {a, b});
}

}  // namespace

Term op(std::string_view name, List<Term> inputs, DType result, List<Attribute> attributes) {
  return inputs[0].scope->node(name, inputs, {result}, attributes)[0];
}

Term op(std::string_view name, List<Term> inputs, List<Attribute> attributes) {
  return op(name, inputs, inputs[0].dtype, attributes);
}

Term cast(const Term& x, DType to) {
  return x.dtype == to ? x : op("Cast", {x}, to, {Attribute::integer("to", element_type(to))});
}

Term carried(const Term& x) {
  const DType wide = compute_dtype(x.dtype);
  return cast(x, wide == DType::kBool ? DType::kI32 : is_unsigned(wide) ? DType::kI64 : wide);
}

Term operator&(const Term& a, const Term& b) { return logical_or_bitwise("And", a, b); }
Term operator|(const Term& a, const Term& b) { return logical_or_bitwise("Or", a, b); }
Term operator^(const Term& a, const Term& b) { return logical_or_bitwise("Xor", a, b); }

Term where(const Term& condition, const Term& a, const Term& b) {
  const Term taken = carried(a);
  return cast(op("Where", {condition, taken, carried(b)}, taken.dtype), a.dtype);
}

Term reshape(const Term& x, const Term& shape) {
  return op("Reshape", {x, shape}, {Attribute::integer("allowzero", 1)});
}

Term reshape(const Term& x, const Shape& shape) {
  // A constant shape is what runtimes recognise in the patterns that they fuse.
  Shape extents = shape;
  const auto is_open = [](Dim extent) { return !extent.is_fixed(); };
  if (std::ranges::count_if(shape, is_open) == 1 && !is_surely_empty(shape))
    *std::ranges::find_if(extents, is_open) = -1;
  return reshape(x, x.scope->vector(extents));
}

Term transpose(const Term& x, const Dims& permutation) {
  return op("Transpose", {x}, {Attribute::integers("perm", permutation)});
}

Term expand(const Term& x, const Term& shape) {
  return cast(op("Expand", {x.dtype == DType::kBF16 ? carried(x) : x, shape}), x.dtype);
}

Term expand(const Term& x, const Shape& shape) { return expand(x, x.scope->vector(shape)); }

Term concat(List<Term> parts, int axis) {
  return op("Concat", parts, {Attribute::integer("axis", axis)});
}

Term part_of_axis(const Term& x, int axis, Dim start, Dim count) {
  Scope& scope = *x.scope;
  return op("Slice", {x, scope.extent(start), scope.extent(start + count), scope.extent(axis)});
}

Term pad(const Term& x, const Term& fill, const Shape& before, const Shape& after) {
  const Shape none = Shape::filled(before.size(), 0);
  if (is_identical(before, none) && is_identical(after, none)) return x;
  const Term pads = concat({x.scope->vector(before), x.scope->vector(after)}, 0);
  const Term wide = carried(x);
  return cast(op("Pad", {wide, pads, carried(fill)}), x.dtype);
}

Term range(Scope& scope, Dim count, Dim start, Dim step) {
  const auto number = [&](Dim value) {
    return value.is_fixed() ? scope.scalar(Scalar::of(DType::kI64, value.word()))
                            : reshape(scope.extent(value), Shape());
  };
  Term positions = op("Range", {number(0), number(count), number(1)});
  if (step.word() != 1) positions = positions * number(step);
  return start.word() == 0 ? positions : positions + number(start);
}

Term zeros(Scope& scope, const TensorType& type) {
  return cast(op("ConstantOfShape", {scope.vector(type.shape)}, DType::kF32), type.dtype);
}

Term reduce(std::string_view name, const Term& x, const Shape& axes) {
  if (axes.empty()) return x;
  return op(name, {x, x.scope->vector(axes)}, {Attribute::integer("keepdims", 0)});
}

}  // namespace mind::onnx_export
