#include "passes/rewriter.h"

#include <utility>

#include "ir/primitives.h"

namespace mind::passes {

GraphPtr Rewriter::run() {
  builder.reserve(root_.size());
  Values params;
  params.reserve(root_.params().size());
  for (const NodeId id : root_.params()) {
    builder.site = root_[id].site;
    params.push_back(builder.param(*root_[id].type));
  }
  return builder.finish(replay(root_, params));
}

Values Rewriter::replay(const Graph& graph, List<Value> arguments, Values known) {
  const SiteScope restore_site(builder, builder.site);
  Values values = std::move(known);
  values.resize(graph.size());
  for (size_t i = 0; i < arguments.size(); ++i) values[graph.params()[i]] = arguments[i];
  // The results of each `if` and loop are appended to `values`, from this position.
  std::vector<NodeId> first_result;
  Values operands;
  operands.reserve(4);
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (values[id]) continue;
    const Node& node = graph[id];
    if (node.op == Op::kResult) {
      values[id] = values[first_result[node.operands[0]] + node.as<attrs::Result>().index];
      continue;
    }
    operands.clear();
    for (const NodeId operand : node.operands) operands.push_back(values[operand]);
    builder.site = node.site;
    if (has_regions(node.op)) {
      const Values results = rewrite_control(graph, id, operands);
      first_result.resize(graph.size());
      first_result[id] = static_cast<NodeId>(values.size());
      values.insert(values.end(), results.begin(), results.end());
    } else if (gives_tensor(node.op)) {
      values[id] = rewrite(graph, id, operands);
    } else {
      copy(node, operands);
    }
  }
  Values outputs;
  outputs.reserve(graph.outputs().size());
  for (const NodeId output : graph.outputs()) outputs.push_back(values[output]);
  return outputs;
}

Values Rewriter::rewrite_control(const Graph& graph, NodeId id, List<Value> operands) {
  const Node& node = graph[id];
  if (node.op == Op::kLoop) {
    return restage_loop(node, operands,
                        [&](List<Value> arguments) { return replay(node.region(), arguments); });
  }
  const auto side = [&](size_t index) {
    return builder.trace(
        {}, [&](List<Value>) { return replay(node.region(index), operands.subspan(1)); });
  };
  const Region taken = side(0);
  return prim::branch(operands[0], taken, side(1));
}

Values Rewriter::restage_loop(const Node& node, List<Value> operands,
                              FunctionRef<Values(List<Value>)> body) {
  const auto [carried_count, trip_bound] = node.as<attrs::Loop>();
  const auto carried = operands.subspan(kFirstCarriedOperand, carried_count);
  const auto captures = operands.subspan(kFirstCarriedOperand + carried.size());
  std::vector<TensorType> types = types_of(carried);
  types.insert(types.begin(), operands[0].type());
  const Region region = builder.trace(types, [&](List<Value> params) {
    Values arguments(params.begin(), params.end());
    arguments.insert(arguments.end(), captures.begin(), captures.end());
    return body(arguments);
  });
  return prim::loop(operands[0], operands[1], carried, region, trip_bound);
}

bool any_node(const Graph& graph, FunctionRef<bool(const Graph&, const Node&)> test) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (test(graph, graph[id])) return true;
    if (!has_regions(graph[id].op)) continue;
    for (const GraphPtr& region : graph[id].payload->regions) {
      if (any_node(*region, test)) return true;
    }
  }
  return false;
}

bool has_loop(const Graph& graph) {
  return any_node(graph, [](const Graph&, const Node& node) { return node.op == Op::kLoop; });
}

size_t nested_size(const Graph& graph) {
  size_t size = 0;
  any_node(graph, [&](const Graph&, const Node&) {
    ++size;
    return false;
  });
  return size;
}

}  // namespace mind::passes
