#include "ir/evaluation_cost.h"

#include <algorithm>
#include <unordered_set>

namespace mind {
namespace {

constexpr int64_t kCostOfARun = 50;

double work_of(const Graph& graph, const Node& node) {
  const auto count = static_cast<double>(hint_of(node.count()));
  if (role_of(node.op) != Role::kProduct) return count / 4096;
  const Shape& right = graph[node.operands[1]].shape();
  const int last = std::max(right.size() - 1, 1);
  const bool is_conv =
      node.op == Op::kConv || node.op == Op::kIntegerConv || node.op == Op::kNarrowConv;
  const int64_t depth =
      hint_of(is_conv ? right.product(0, last) : graph[node.operands[0]].shape().back());
  return count / 4096 + count * static_cast<double>(depth) / 65536;
}

}  // namespace

std::vector<NodeId> sources_of(Value value) {
  std::vector<NodeId> sources{value.id()};
  std::unordered_set<NodeId> seen{value.id()};
  for (size_t next = 0; next < sources.size(); ++next) {
    for (const NodeId operand : value.builder().graph()[sources[next]].operands) {
      if (seen.insert(operand).second) sources.push_back(operand);
    }
  }
  return sources;
}

int64_t evaluation_cost(Value value, int64_t max_elements) {
  if (!value.node().is_constant || value.node().operands.empty()) return 0;
  const Graph& graph = value.builder().graph();
  const std::vector<NodeId> sources = sources_of(value);
  double work = 0;
  for (const NodeId id : sources) {
    if (graph[id].op == Op::kConstant) continue;
    // It will not be run, but finding that out takes a walk too.
    if (hint_of(graph[id].count()) > max_elements) return std::ssize(sources);
    work += work_of(graph, graph[id]);
  }
  return kCostOfARun + std::ssize(sources) + static_cast<int64_t>(std::min(work, 0x1p40));
}

}  // namespace mind
