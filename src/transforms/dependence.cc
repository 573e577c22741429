#include "transforms/dependence.h"

#include <algorithm>

#include "transforms/custom_gradient.h"

namespace mind::transforms {
namespace {

Flags picked(const Flags& nodes, const std::vector<NodeId>& ids) {
  Flags flags(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) flags[i] = nodes[ids[i]];
  return flags;
}

Flags placed(const Graph& graph, const Flags& flags, const std::vector<NodeId>& ids) {
  Flags nodes(graph.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    if (flags[i]) nodes[ids[i]] = true;
  }
  return nodes;
}

// Adds the flags of `more` in [first, last), and says whether any was new.
bool merge(Flags& flags, const Flags& more, size_t first, size_t last) {
  bool changed = false;
  for (size_t i = first; i < last; ++i) {
    if (more[i] && !flags[i]) flags[i] = changed = true;
  }
  return changed;
}

}  // namespace

Flags outputs_after(const Graph& graph, const Flags& params, Paths paths) {
  Flags nodes = placed(graph, params, graph.params());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!passes(graph[id], paths)) continue;
    for (const NodeId operand : graph[id].operands) {
      if (nodes[operand]) nodes[id] = true;
    }
  }
  return picked(nodes, graph.outputs());
}

Flags params_behind(const Graph& graph, const Flags& outputs, Paths paths) {
  Flags nodes = placed(graph, outputs, graph.outputs());
  for (NodeId id = graph.size(); id-- > 0;) {
    if (!nodes[id] || !passes(graph[id], paths)) continue;
    for (const NodeId operand : graph[id].operands) nodes[operand] = true;
  }
  return picked(nodes, graph.params());
}

// A carried value has the same position among the body's parameters and among its outputs.
Flags spread_forward(const Graph& body, Flags params, Paths paths, bool* go_depends) {
  Flags outputs;
  do {
    outputs = outputs_after(body, params, paths);
  } while (merge(params, outputs, kFirstCarriedInRegion, outputs.size()));
  if (go_depends != nullptr) *go_depends = outputs[0];
  return params;
}

Flags spread_backward(const Graph& body, Flags params, Paths paths) {
  Flags outputs(body.outputs().size());
  while (merge(outputs, params, kFirstCarriedInRegion, outputs.size())) {
    merge(params, params_behind(body, outputs, paths), 0, params.size());
  }
  return params;
}

std::vector<NodeId> gradient_order(const Graph& graph, std::span<const NodeId> roots,
                                   NodeId first) {
  NodeId end = first;
  for (const NodeId root : roots) end = std::max(end, root + 1);
  std::vector<uint8_t> seen(end - first);
  std::vector<NodeId> order;
  order.reserve(seen.size());

  // An explicit stack, because a chain may be far deeper than the call stack.
  constexpr NodeId kOperandsDone = NodeId{1} << 31;
  std::vector<NodeId> stack(roots.rbegin(), roots.rend());
  while (!stack.empty()) {
    const NodeId id = stack.back();
    stack.pop_back();
    if ((id & kOperandsDone) != 0) {
      order.push_back(id & ~kOperandsDone);
      continue;
    }
    if (id < first || seen[id - first] != 0) continue;
    seen[id - first] = 1;
    const Node& node = graph[id];
    if (!passes(node, Paths::kDifferentiable)) continue;
    stack.push_back(id | kOperandsDone);
    if (has_regions(node.op)) {
      const std::vector<size_t> positions = region_operand_order(node);
      for (size_t i = positions.size(); i-- > 0;) stack.push_back(node.operands[positions[i]]);
    } else {
      stack.insert(stack.end(), node.operands.rbegin(), node.operands.rend());
    }
  }
  return order;
}

std::vector<size_t> region_operand_order(const Node& node) {
  std::vector<size_t> order;
  Flags listed(node.operands.size());
  const auto list = [&](size_t position) {
    if (!listed[position]) order.push_back(position);
    listed[position] = true;
  };
  if (has_custom_gradient(node)) {
    for (size_t i = 0; i < node.region(kGradientRegion).outputs().size(); ++i) list(1 + i);
    return order;
  }
  if (node.op == Op::kLoop) {
    const int64_t carried = node.as<attrs::Loop>().carried_count;
    for (int64_t i = 0; i < carried; ++i) list(kFirstCarriedOperand + i);
  }
  // Captures are listed in the order of staging, so go by where the regions first use them. Both
  // ops have one more operand than their regions have parameters.
  for (const GraphPtr& region : node.payload->regions) {
    const std::vector<NodeId>& params = region->params();
    for (const NodeId id : gradient_order(*region, region->outputs(), 0)) {
      if ((*region)[id].op != Op::kParam) continue;
      list(std::lower_bound(params.begin(), params.end(), id) - params.begin() + 1);
    }
  }
  return order;
}

}  // namespace mind::transforms
