#pragma once

#include "ir/graph.h"
#include "onnx_export/scope.h"

namespace mind::onnx_export {

// Adds the graph's nodes to the scope, and gives its outputs. Prints are left out.
Terms write_graph(Scope& scope, const Graph& graph, List<Term> arguments);

}  // namespace mind::onnx_export
