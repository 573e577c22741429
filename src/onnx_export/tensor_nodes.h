// The primitives that map tensors to a tensor, in ONNX's operators.
#pragma once

#include "ir/graph.h"
#include "onnx_export/terms.h"

namespace mind::onnx_export {

// A node of a graph, with the ONNX values of its operands.
struct Operands {
  const Graph& graph;
  const Node& node;
  Scope& scope;
  List<Term> terms;

  const Term& operator[](size_t index) const { return terms[index]; }
  const Shape& shape(size_t index) const { return graph[node.operands[index]].shape(); }
};

// For a leaf other than a parameter, or a node that maps tensors.
Term write_tensor_node(const Operands& operands);

// A scatter into a table of this shape. `indices` is [batch, count], and `updates` has as many
// elements as those pick.
Term scatter(const Term& table, const Shape& shape, const attrs::Scatter& how, const Term& indices,
             const Term& updates);

}  // namespace mind::onnx_export
