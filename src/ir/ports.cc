#include "ir/ports.h"

namespace mind {

GraphPtr with_ports(const Graph& graph, FunctionRef<Values(Builder&)> make_params,
                    List<size_t> outputs) {
  Builder builder(graph.sites());
  const Values arguments = make_params(builder);
  Values values(graph.size());
  for (size_t i = 0; i < arguments.size(); ++i) values[graph.params()[i]] = arguments[i];
  Values operands;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (values[id]) continue;
    operands.clear();
    for (const NodeId operand : graph[id].operands) operands.push_back(values[operand]);
    builder.site = graph[id].site;
    values[id] = builder.emit_typed(graph[id], operands);
  }
  Values kept;
  for (const size_t position : outputs) kept.push_back(values[graph.outputs()[position]]);
  return builder.finish(kept);
}

GraphPtr with_ports(const Graph& graph, List<size_t> params, List<size_t> outputs) {
  const auto reordered = [&](Builder& builder) {
    Values arguments(params.size());
    for (const size_t position : params) {
      const Node& param = graph[graph.params()[position]];
      builder.site = param.site;
      arguments[position] = builder.param(*param.type);
    }
    return arguments;
  };
  return with_ports(graph, reordered, outputs);
}

}  // namespace mind
