#include "passes/value_numbers.h"

namespace mind::passes {
namespace {

// A leaf other than a parameter, or views of one. A body may hold its own copy of that.
bool is_free_constant(const Graph& graph, NodeId id) {
  while (is_view(graph[id].op)) id = graph[id].operands[0];
  return role_of(graph[id].op) == Role::kLeaf && graph[id].op != Op::kParam;
}

}  // namespace

ValueNumber ValueNumbers::interned(const std::vector<int64_t>& key) {
  const auto [entry, is_new] = numbers_.try_emplace(key);
  if (is_new) entry->second = fresh();
  return entry->second;
}

ValueNumber ValueNumbers::of_node(const Node& node, FunctionRef<ValueNumber(NodeId)> of_operand) {
  if (!gives_tensor(node.op)) return fresh();
  std::vector<int64_t> key{static_cast<int64_t>(node.op), std::ssize(node.operands)};
  for (const NodeId operand : node.operands) key.push_back(of_operand(operand));
  key.insert(key.end(), node.attr_words.begin(), node.attr_words.end());
  if (node.op == Op::kConstant) {
    key.push_back(node.payload->constant.identity());
    for (const Dim extent : node.shape()) key.push_back(extent.word());
  }
  return interned(key);
}

ValueNumber ValueNumbers::of_outer(NodeId id) {
  if (!is_free_constant(outer_, id)) return interned({-1, id});
  return of_node(outer_[id], [&](NodeId operand) { return of_outer(operand); });
}

std::vector<ValueNumber> ValueNumbers::of_body(const Node& loop, List<ValueNumber> own,
                                               Known known) {
  const Graph& body = loop.region();
  std::vector<ValueNumber> numbers(body.size());
  for (size_t i = 0; i < body.params().size(); ++i)
    numbers[body.params()[i]] = i < own.size() ? own[i] : of_outer(loop.operands[i + 1]);
  for (NodeId id = 0; id < body.size(); ++id) {
    if (body[id].op == Op::kParam) continue;
    numbers[id] = known(body[id], numbers);
    if (numbers[id] < 0)
      numbers[id] = of_node(body[id], [&](NodeId operand) { return numbers[operand]; });
  }
  return numbers;
}

}  // namespace mind::passes
