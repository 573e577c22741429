#include "ir/verifier.h"

#include "ir/rules.h"

namespace mind {

void verify(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    for (const NodeId operand : node.operands) {
      if (operand >= id)
        fail(Code::kInvalidGraph, '%', id, " uses %", operand, " before it exists");
    }
    if (node.payload != nullptr) {
      for (const GraphPtr& region : node.payload->regions) verify(*region);
    }
    const TensorType expected = infer_type(graph, node);
    if (*node.type != expected) {
      fail(Code::kInvalidGraph, '%', id, " has type ", *node.type, ", but its ", name_of(node.op),
           " gives ", expected);
    }
  }
  for (const NodeId output : graph.outputs()) {
    if (output >= graph.size() || !gives_tensor(graph[output].op)) {
      fail(Code::kInvalidGraph, "the output %", output, " is not a tensor");
    }
  }
}

}  // namespace mind
