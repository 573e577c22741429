#include <unordered_map>

#include "ir/primitives.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace mind::passes {
namespace {

// Dropping a result can free another in the enclosing region, which the next round finds.
constexpr int kMostRounds = 4;

using Flags = std::vector<bool>;

// For each `if` and loop of a graph, the results that are read.
std::unordered_map<NodeId, Flags> find_read_results(const Graph& graph) {
  std::unordered_map<NodeId, Flags> read;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.op == Op::kIf) read[id].resize(node.region().outputs().size());
    if (node.op == Op::kLoop) read[id].resize(node.as<attrs::Loop>().carried_count);
    if (node.op == Op::kResult) read[node.operands[0]][node.as<attrs::Result>().index] = true;
  }
  return read;
}

// The carried values that change, and that a result, an effect or the loop's test depends on.
Flags find_needed_carries(const Graph& body, const Flags& read) {
  const auto params = std::span(body.params()).subspan(kFirstCarriedInRegion, read.size());
  const auto outputs = std::span(body.outputs()).subspan(kFirstCarriedInRegion);
  std::vector<NodeId> next_value(body.size(), kNoNode);
  std::vector<NodeId> pending{body.outputs()[0]};
  for (size_t i = 0; i < read.size(); ++i) {
    next_value[params[i]] = outputs[i];
    if (read[i]) pending.push_back(params[i]);
  }
  for (NodeId id = 0; id < body.size(); ++id) {
    if (body[id].has_effects) pending.push_back(id);
  }
  Flags reached(body.size());
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (reached[id]) continue;
    reached[id] = true;
    pending.insert(pending.end(), body[id].operands.begin(), body[id].operands.end());
    if (next_value[id] != kNoNode) pending.push_back(next_value[id]);
  }
  Flags needed(read.size());
  for (size_t i = 0; i < read.size(); ++i)
    needed[i] = reached[params[i]] && params[i] != outputs[i];
  return needed;
}

Values pick(List<Value> values, const Flags& wanted) {
  Values picked;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i]) picked.push_back(values[i]);
  }
  return picked;
}

void put_back(List<Value> picked, const Flags& wanted, std::span<Value> values) {
  size_t next = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i]) values[i] = picked[next++];
  }
}

class RemoveDeadCode final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Values rewrite_control(const Graph& graph, NodeId id, List<Value> operands) override {
    const auto [entry, is_new] = read_results_.try_emplace(&graph);
    if (is_new) entry->second = find_read_results(graph);
    const Flags& read = entry->second[id];
    return graph[id].op == Op::kIf ? prune_branch(graph[id], operands, read)
                                   : prune_loop(graph[id], operands, read);
  }

  Values prune_branch(const Node& node, List<Value> operands, const Flags& read) {
    const auto captures = operands.subspan(1);
    if (const auto condition = uniform_value(operands[0])) {
      return replay(node.region(condition->bits != 0 ? 0 : 1), captures);
    }
    const auto side = [&](size_t index) {
      return builder.trace(
          {}, [&](List<Value>) { return pick(replay(node.region(index), captures), read); });
    };
    const Region taken = side(0);
    Values results(read.size());
    put_back(prim::branch(operands[0], taken, side(1)), read, results);
    return results;
  }

  Values prune_loop(const Node& node, List<Value> operands, const Flags& read) {
    // A carried value that is dropped keeps its first value throughout.
    const auto first_values = operands.subspan(kFirstCarriedOperand, read.size());
    Values results(first_values.begin(), first_values.end());
    const auto trips = uniform_value(operands[0]);
    const auto go = uniform_value(operands[1]);
    if ((trips && trips->as<int64_t>() <= 0) || (go && go->bits == 0)) return results;

    const Flags needed = find_needed_carries(node.region(), read);
    const Values carried = pick(first_values, needed);
    std::vector<TensorType> types = types_of(carried);
    types.insert(types.begin(), operands[0].type());
    const Region body = builder.trace(types, [&](List<Value> params) {
      Values arguments(operands.begin() + 1, operands.end());
      arguments[0] = params[0];
      put_back(params.subspan(1), needed, std::span(arguments).subspan(kFirstCarriedInRegion));
      const Values outputs = replay(node.region(), arguments);
      Values kept = pick(std::span(outputs).subspan(kFirstCarriedInRegion), needed);
      kept.insert(kept.begin(), outputs[0]);
      return kept;
    });
    put_back(prim::loop(operands[0], operands[1], carried, body, node.as<attrs::Loop>().trip_bound),
             needed, results);
    return results;
  }

  std::unordered_map<const Graph*, std::unordered_map<NodeId, Flags>> read_results_;
};

}  // namespace

GraphPtr remove_dead_code(const GraphPtr& graph, const Context& /*context*/) {
  const auto is_control = [](const Graph&, const Node& node) { return has_regions(node.op); };
  GraphPtr result = graph;
  for (int round = 0; round < kMostRounds && any_node(*result, is_control); ++round) {
    const size_t size_before = nested_size(*result);
    result = RemoveDeadCode(*result).run();
    if (nested_size(*result) == size_before) break;
  }
  return result;
}

}  // namespace mind::passes
