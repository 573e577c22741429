#include <algorithm>

#include "ir/primitives.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace mind::passes {
namespace {

constexpr int64_t kMostTrips = 32;
constexpr int64_t kMostNodes = 4096;

bool is_true(std::optional<Scalar> flag) { return flag && flag->bits != 0; }

class UnrollLoops final : public Rewriter {
 public:
  UnrollLoops(const Graph& graph, int64_t most_trips) : Rewriter(graph), most_trips_(most_trips) {}

 private:
  Values rewrite_control(const Graph& graph, NodeId id, List<Value> operands) override {
    const Node& node = graph[id];
    const auto trips = uniform_value(operands[0]);
    if (node.op != Op::kLoop || !trips || !is_true(uniform_value(operands[1]))) {
      return Rewriter::rewrite_control(graph, id, operands);
    }
    const Graph& body = node.region();
    const int64_t count = std::max<int64_t>(trips->as<int64_t>(), 0);
    const bool runs_to_the_end = is_true(uniform_value(body, body.outputs()[0]));
    if (!runs_to_the_end || count > most_trips_ ||
        copies_ * count * static_cast<int64_t>(nested_size(body)) > kMostNodes) {
      return Rewriter::rewrite_control(graph, id, operands);
    }

    const int64_t outer_copies = copies_;
    copies_ *= count;
    Values arguments(operands.begin() + 1, operands.end());
    for (int64_t index = 0; index < count; ++index) {
      arguments[0] = prim::literal(builder, Scalar::of(DType::kI64, index));
      const Values outputs = replay(body, arguments);
      std::copy(outputs.begin(), outputs.end(), arguments.begin());
    }
    copies_ = outer_copies;
    const auto carried = arguments.begin() + kFirstCarriedInRegion;
    return {carried, carried + node.as<attrs::Loop>().carried_count};
  }

  int64_t most_trips_;
  int64_t copies_ = 1;  // How often the enclosing loops repeat what is being staged.
};

}  // namespace

GraphPtr unroll_loops(const GraphPtr& graph, const Context& context) {
  const int64_t most_trips = context.opt_level >= 3 ? kMostTrips : 1;
  const bool applies = any_node(*graph, [&](const Graph& owner, const Node& node) {
    if (node.op != Op::kLoop) return false;
    const auto trips = uniform_value(owner, node.operands[0]);
    return context.opt_level >= 3 || (trips && trips->as<int64_t>() <= most_trips);
  });
  return applies ? UnrollLoops(*graph, most_trips).run() : graph;
}

}  // namespace mind::passes
