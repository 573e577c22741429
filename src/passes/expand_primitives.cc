#include "ir/rules.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace mind::passes {
namespace {

bool must_expand(const Node& node, const Context& context) {
  const bool is_integer = node.op == Op::kIntegerMatMul || node.op == Op::kIntegerConv;
  if (context.is_for_cuda && node.op == Op::kNarrowMatMul)
    return !node.as<attrs::NarrowMatMul>().rounds_activations;
  if (!context.is_for_cpu) return has_expansion(node.op) && !is_integer;
  if (node.op == Op::kSetSlice) return node.as<attrs::SetSlice>().add;
  if (is_always_expanded(node.op)) return true;
  return node.op == Op::kNarrowConv && node.as<attrs::NarrowConv>().rounds_activations;
}

class Expander final : public Rewriter {
 public:
  Expander(const Graph& graph, const Context& context) : Rewriter(graph), context_(context) {}

 private:
  Value rewrite(const Graph& graph, NodeId id, List<Value> operands) override {
    const Node& node = graph[id];
    if (!must_expand(node, context_)) return copy(node, operands);
    return visit_op(node.op, [&]<class Attrs>(std::type_identity<Attrs>) {
      return Rules<Attrs>::expand(node, operands);
    });
  }

  const Context& context_;
};

}  // namespace

// One expansion may hold another.
GraphPtr expand_primitives(const GraphPtr& graph, const Context& context) {
  const bool applies = any_node(
      *graph, [&](const Graph& /*owner*/, const Node& node) { return must_expand(node, context); });
  return applies ? expand_primitives(Expander(*graph, context).run(), context) : graph;
}

}  // namespace mind::passes
