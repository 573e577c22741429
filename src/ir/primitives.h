// Functions that stage the primitives of op.h. Axes count from 0. A view that would change nothing
// returns its operand, and an op that needs a compute dtype widens first and narrows after.
// Front ends mostly want src/ops, which adds NumPy's conventions.
#pragma once

#include "base/conv_geometry.h"
#include "ir/builder.h"

namespace mind::prim {

// Stages a primitive just as it is given. It has at least one operand.
template <class Attrs>
Value emit(const Attrs& attrs, List<Value> operands, const Payload* payload = nullptr) {
  if (operands.empty()) fail(Code::kArity, name_of(op_of<Attrs>()), " needs at least one tensor");
  return operands[0].builder().emit(attrs, operands, payload);
}

Value literal(Builder& builder, Scalar value);
Value constant(Builder& builder, const Tensor& tensor);
// All graphs that hold `shared` use one packed copy of it.
Value constant(Builder& builder, const Constant& shared);
Value iota(Builder& builder, const Shape& shape);
// A scalar, which is a literal if the extent is fixed.
Value extent(Builder& builder, Dim value, DType dtype = DType::kI64);

Value elementwise(ScalarOp op, List<Value> operands);
Value cast(Value x, DType to);
Value reduce(ReduceKind kind, Value x, int first, int last);
Value cumsum(Value x, int axis, bool reverse = false);
Value argsort(Value x, int axis, bool descending = false);
Value matmul(Value a, Value b);
Value conv(Value image, Value filter, const ConvGeometry& geometry);
Value conv_filter_grad(Value image, Value output_gradient, const ConvGeometry& geometry,
                       int64_t filter_height, int64_t filter_width);

Value reshape(Value x, const Shape& shape);
Value transpose(Value x, const Dims& permutation);
Value broadcast(Value x, const Shape& shape);
Value slice(Value x, const Shape& starts, const Shape& counts, const Shape& steps);
Value windows(Value x, int axis, int64_t taps, int64_t stride, int64_t dilation);

Value overlap_add(Value windows, int axis, Dim extent, int64_t stride, int64_t dilation);
Value pad(Value x, Value fill, const Shape& before, const Shape& after, const Shape& between);
Value concat(List<Value> parts, int axis);

// Negative indices count from the end.
Value gather(Value table, Value indices, int axis, int batch_axes = 0);
Value scatter(Value table, Value indices, Value updates, int axis, int batch_axes, bool add);

Value contiguous(Value x);
Value identity(Value x);
Value stop_gradient(Value x);

// The regions have no parameters but their captures.
Values branch(Value condition, const Region& taken, const Region& otherwise);

// The body maps (index, carried...) to (go, carried...). `trip_bound` is a constant that `trips`
// cannot exceed, or -1; it is filled in where `trips` is a literal or an extent.
Values loop(Value trips, Value go, List<Value> carried, const Region& body, Dim trip_bound = -1);

// Writes one line: texts[0], values[0], texts[1] and so on. There is one more text than values.
// A `Format` for each value may follow those texts.
void print(Value enabled, List<Value> values, std::vector<std::string> texts);
void assert_that(Value condition, std::string why);

}  // namespace mind::prim
