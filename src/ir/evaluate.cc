#include "ir/evaluate.h"

#include <algorithm>
#include <unordered_map>

namespace mind {

std::optional<Tensor> try_evaluate(Value value, Evaluator evaluator, int64_t max_elements) {
  const Graph& staged = value.builder().graph();
  const Node& root = staged[value.id()];
  if (!root.is_constant) return std::nullopt;
  if (root.op == Op::kLiteral) return Tensor::filled({}, root.literal());
  if (root.op == Op::kConstant) return root.payload->constant.tensor();

  // A map, so that the cost follows what the value needs and not all that has been staged.
  std::unordered_map<NodeId, NodeId> copies{{value.id(), kNoNode}};
  std::vector<NodeId> needed{value.id()};
  for (size_t next = 0; next < needed.size(); ++next) {
    const Node& node = staged[needed[next]];
    if (node.op != Op::kConstant && node.count() > max_elements) return std::nullopt;
    for (const NodeId operand : node.operands) {
      if (copies.emplace(operand, kNoNode).second) needed.push_back(operand);
    }
  }
  std::sort(needed.begin(), needed.end());

  Graph graph(staged.sites());
  std::vector<NodeId> operands;
  for (const NodeId id : needed) {
    operands.clear();
    for (const NodeId operand : staged[id].operands) operands.push_back(copies[operand]);
    copies[id] = graph.append(staged[id], operands);
  }
  graph.set_outputs({graph.size() - 1});
  return evaluator(graph)[0];
}

std::optional<Scalar> uniform_value(const Graph& graph, NodeId id) {
  if (!graph[id].is_constant) return std::nullopt;
  while (is_view(graph[id].op)) id = graph[id].operands[0];
  if (graph[id].op != Op::kLiteral) return std::nullopt;
  return graph[id].literal();
}

}  // namespace mind
