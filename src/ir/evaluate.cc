#include "ir/evaluate.h"

#include "ir/replay.h"

#include <algorithm>
#include <unordered_map>

namespace mind {

std::optional<Graph> subgraph(const Graph& graph, List<NodeId> outputs,
                              FunctionRef<bool(const Node&)> admits) {
  // A map, so that the cost follows what the outputs need and not all that has been staged.
  std::unordered_map<NodeId, NodeId> copies;
  std::vector<NodeId> needed;
  const auto need = [&](List<NodeId> ids) {
    for (const NodeId id : ids) {
      if (copies.emplace(id, kNoNode).second) needed.push_back(id);
    }
  };
  need(outputs);
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
  for (size_t next = 0; next < needed.size(); ++next) {
    if (!admits(graph[needed[next]])) return std::nullopt;
    need(graph[needed[next]].operands);
  }
  std::ranges::sort(needed);

  const auto copies_of = [&](List<NodeId> ids) {
    std::vector<NodeId> found(ids.size());
    std::ranges::transform(ids, found.begin(), [&](NodeId id) { return copies[id]; });
    return found;
  };
  Graph result(graph.sites());
  for (const NodeId id : needed)
    copies[id] = result.append(graph[id], copies_of(graph[id].operands));
  result.set_outputs(copies_of(outputs));
  return result;
}

std::optional<Tensor> try_evaluate(Value value, Evaluator evaluator, int64_t max_elements) {
  const Node root = value.node();
  if (!root.is_constant) return std::nullopt;
  if (root.op == Op::kLiteral) return Tensor::filled({}, root.literal());
  if (root.op == Op::kConstant) return root.payload->constant.tensor();
  const auto graph = subgraph(value.builder().graph(), {value.id()}, [&](const Node& node) {
    return node.op == Op::kConstant || node.count() <= max_elements;
  });
  if (!graph) return std::nullopt;
  if (graph->symbols() == nullptr) return evaluator(*graph)[0];
  return evaluator(*converted(*graph, [](Dim extent) { return Dim(int64_t{extent}); }))[0];
}

std::optional<Scalar> uniform_value(const Graph& graph, NodeId id) {
  if (!graph[id].is_constant) return std::nullopt;
  while (is_view(graph[id].op)) id = graph[id].operands[0];
  if (graph[id].op != Op::kLiteral) return std::nullopt;
  return graph[id].literal();
}

}  // namespace mind
