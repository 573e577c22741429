#include "passes/score_branches.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/primitives.h"
#include "passes/rewriter.h"
#include "passes/score_blocks.h"

namespace mind::passes {
namespace {

bool is_one_product(const Graph& region) {
  int products = 0;
  for (NodeId id = 0; id < region.size(); ++id) {
    const Op op = region[id].op;
    if (op == Op::kMatMul) ++products;
    if (op != Op::kMatMul && op != Op::kParam && !is_view(op)) return false;
  }
  return products == 1;
}

class BranchOpener : public Rewriter {
 public:
  explicit BranchOpener(const Graph& graph) : Rewriter(graph), root_(graph), blocks_(graph) {}

  bool reads_scores(const Graph& graph, const Node& node) const {
    return &graph == &root_ && node.op == Op::kIf && is_one_product(*node.payload->regions[0]) &&
           std::ranges::any_of(node.operands,
                               [&](NodeId id) { return blocks_.is_from_scores(id); });
  }

 private:
  Value rewrite(const Graph& graph, NodeId id, List<Value> operands) override {
    const Value result = copy(graph[id], operands);
    if (&graph == &root_ && blocks_.is_as_large_as_scores(id)) large_.insert(result.id());
    return result;
  }

  Values rewrite_control(const Graph& graph, NodeId id, List<Value> operands) override {
    if (!reads_scores(graph, graph[id])) return Rewriter::rewrite_control(graph, id, operands);
    const std::vector<GraphPtr>& regions = graph[id].payload->regions;
    Values captures(operands.begin() + 1, operands.end());
    Values product = builder.inline_graph(*regions[0], captures);
    const Region usual = builder.trace({}, [&](List<Value>) { return product; });
    return prim::branch(operands[0], usual, builder.trace({}, [&](List<Value>) {
      std::map<NodeId, Value> copies;
      for (Value& capture : captures) capture = computed_again(capture, copies);
      return builder.inline_graph(*regions[1], captures);
    }));
  }

  Value computed_again(Value x, std::map<NodeId, Value>& copies) {
    std::set<NodeId> needed;
    for (std::vector<NodeId> pending{x.id()}; !pending.empty();) {
      const NodeId id = pending.back();
      pending.pop_back();
      if (!large_.contains(id) || copies.contains(id) || !needed.insert(id).second) continue;
      std::ranges::copy(builder.graph()[id].operands, std::back_inserter(pending));
    }
    const auto own = [&](NodeId id) {
      return copies.contains(id) ? copies[id] : Value(builder, id);
    };
    for (const NodeId id : needed) {
      Values operands;
      for (const NodeId operand : builder.graph()[id].operands) operands.push_back(own(operand));
      copies[id] = builder.emit_typed(builder.graph()[id], operands);
    }
    return own(x.id());
  }

  const Graph& root_;
  const ScoreBlocks blocks_;
  std::set<NodeId> large_;  // In the new graph.
};

}  // namespace

GraphPtr free_scores_from_branches(const GraphPtr& graph) {
  BranchOpener opener(*graph);
  const auto reads_scores = [&](const Graph& owner, const Node& node) {
    return opener.reads_scores(owner, node);
  };
  return any_node(*graph, reads_scores) ? opener.run() : graph;
}

}  // namespace mind::passes
