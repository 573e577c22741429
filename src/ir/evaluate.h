#pragma once

#include <optional>

#include "base/function_ref.h"
#include "ir/builder.h"

namespace mind {

// What it takes to compute these constant nodes, with them as its outputs. None if `admits`
// refuses one of its nodes.
std::optional<Graph> subgraph(const Graph& graph, List<NodeId> outputs,
                              FunctionRef<bool(const Node&)> admits);

// The value, if it depends on no parameter or region and on no tensor of over `max_elements`. It
// pins the extents that the value depends on.
std::optional<Tensor> try_evaluate(Value value, Evaluator evaluator,
                                   int64_t max_elements = 1 << 16);

// The literal that fills a node, seen through any views.
std::optional<Scalar> uniform_value(const Graph& graph, NodeId id);
inline std::optional<Scalar> uniform_value(Value value) {
  return uniform_value(value.builder().graph(), value.id());
}

}  // namespace mind
