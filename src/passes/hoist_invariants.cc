#include <algorithm>
#include <utility>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace mind::passes {
namespace {

// The loop may run no iteration, so nothing that can fail may leave it.
bool can_move(const Node& node) {
  return gives_tensor(node.op) && node.op != Op::kParam && node.op != Op::kResult &&
         node.op != Op::kGather && node.op != Op::kScatter;
}

class HoistInvariants final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Values rewrite_control(const Graph& graph, NodeId id, List<Value> operands) override {
    const Node& node = graph[id];
    if (node.op != Op::kLoop) return Rewriter::rewrite_control(graph, id, operands);
    const Graph& body = node.region();
    Values hoisted(body.size());
    for (size_t i = kFirstCarriedOperand + node.as<attrs::Loop>().carried_count;
         i < operands.size(); ++i) {
      hoisted[body.params()[i - kFirstCarriedOperand + kFirstCarriedInRegion]] = operands[i];
    }
    Values inputs;
    for (NodeId inner = 0; inner < body.size(); ++inner) {
      if (!can_move(body[inner])) continue;
      inputs.clear();
      for (const NodeId operand : body[inner].operands) inputs.push_back(hoisted[operand]);
      if (!std::all_of(inputs.begin(), inputs.end(), [](Value input) { return !!input; })) continue;
      const SiteScope scope(builder, body[inner].site);
      hoisted[inner] = copy(body[inner], inputs);
    }
    // Constants stay as well, where they fuse for free and where weights are packed once.
    for (NodeId inner = 0; inner < body.size(); ++inner) {
      const Node& made = body[inner];
      if (made.is_constant && (made.operands.empty() || is_view(made.op))) hoisted[inner] = {};
    }
    return restage_loop(node, operands,
                        [&](List<Value> arguments) { return replay(body, arguments, hoisted); });
  }
};

}  // namespace

GraphPtr hoist_invariants(const GraphPtr& graph, const Context& /*context*/) {
  return has_loop(*graph) ? HoistInvariants(*graph).run() : graph;
}

}  // namespace mind::passes
