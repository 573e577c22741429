// Traced values in and out of Python.
#pragma once

#include "compiled.h"
#include "ir/builder.h"

namespace mind::python {

// It may outlive its builder, so it is followed only after a comparison with a live one.
struct NodeHandle {
  const Builder* builder;
  NodeId id;
  TensorType type;
  std::shared_ptr<Symbols> symbols;  // Keeps the type's extents alive.
};

// An integer, or a traced number, which stays symbolic if it is an open extent.
Dim to_extent(nb::handle number);
Shape to_shape(nb::handle sequence);
bool is_open_extent(nb::handle number);
nb::object from_extent(Dim extent);

// None gives a null value.
Value to_value(Builder& builder, nb::handle node);
Values to_values(Builder& builder, nb::handle nodes);
nb::object from_value(Value value);
nb::object from_values(List<Value> values);

}  // namespace mind::python
