// Finds the composites for which ONNX has one operator, and runtimes a quick kernel.
#pragma once

#include <functional>

#include "ir/graph.h"
#include "onnx_export/terms.h"

namespace mind::onnx_export {

// Gives a node's value straight from that of an earlier node.
struct Layer {
  NodeId input = kNoNode;
  std::function<Term(const Term&)> write;
};

// A softmax, a layer normalisation a pool, or a cast of a transpose, that ends at this node.
std::optional<Layer> find_layer(const Graph& graph, NodeId id);

}  // namespace mind::onnx_export
