#include "ir/verifier.h"

#include <algorithm>
#include "base/symbols.h"
#include "ir/rules.h"

namespace mind {
namespace {

// A guard that was recorded since the node was staged may have simplified one of them.
bool is_same(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, {}, hint_of, hint_of);
}

}  // namespace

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
    if (!is_same(node.shape(), expected.shape) || node.dtype() != expected.dtype) {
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
