#include "ir/primitives.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace mind::passes {
namespace {

bool is_nonzero(const Graph& graph, NodeId id) {
  if (graph[id].op == Op::kExtent)
    return size_of(graph[id].dtype()) == 8 &&
           surely_at_most(1, graph[id].as<attrs::Extent>().value);
  const std::optional<Scalar> number = uniform_value(graph, id);
  return number && number->bits != 0;
}

class CheckDivisions final : public Rewriter {
 public:
  CheckDivisions(const Graph& graph, Evaluator evaluator)
      : Rewriter(graph), evaluator_(evaluator) {}

 private:
  Value rewrite(const Graph& graph, NodeId id, List<Value> operands) override {
    if (divides_integers(graph[id]) && !is_nonzero(builder.graph(), operands[1].id()))
      check(operands[1]);
    return copy(graph[id], operands);
  }

  void check(Value divisor) {
    const Value zero = prim::literal(builder, Scalar::of(divisor.dtype(), 0));
    const Value is_safe =
        prim::reduce(ReduceKind::kMin, prim::elementwise(ScalarOp::kNotEqual, {divisor, zero}), 0,
                     divisor.rank());
    if (!is_known_to_hold(is_safe)) prim::assert_that(is_safe, "integer division by zero");
  }

  // Shape arithmetic divides by constants, and should leave nothing to do at run time.
  bool is_known_to_hold(Value condition) {
    constexpr int64_t kMostElements = 4096;
    if (evaluations_left_ == 0 || !condition.node().is_constant || condition.node().is_symbolic)
      return false;
    --evaluations_left_;
    try {
      const std::optional<Tensor> known = try_evaluate(condition, evaluator_, kMostElements);
      return known && known->at(0).bits != 0;
    } catch (const Error& error) {
      if (error.code == Code::kIndexOutOfBounds) return false;
      throw;
    }
  }

  Evaluator evaluator_;
  int evaluations_left_ = 256;  // Each may walk the whole graph.
};

}  // namespace

GraphPtr check_divisions(const GraphPtr& graph, const Context& context) {
  const bool applies = any_node(*graph, [](const Graph& owner, const Node& node) {
    return divides_integers(node) && !is_nonzero(owner, node.operands[1]);
  });
  return applies ? CheckDivisions(*graph, context.evaluator).run() : graph;
}

}  // namespace mind::passes
