#include <algorithm>
#include <unordered_map>

#include "ir/primitives.h"
#include "passes/folded_weights.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace mind::passes {
namespace {

// A larger result is folded only if it is no larger than a constant that it is made from.
constexpr int64_t kAlwaysFolded = 4096;
// Random weights cost far more to make than to keep. They fold only where they meet an input, so
// that a large program with no inputs still does its work when it runs.
constexpr int64_t kMostRandomFolded = 1 << 22;

bool is_leaf(const Node& node) { return node.operands.empty(); }

// The nodes of one graph that can be computed now, and of them the ones that the rest reads.
class Frontier {
 public:
  explicit Frontier(const Graph& graph) : graph_(graph), states_(graph.size()) {
    for (NodeId id = 0; id < graph.size(); ++id) find_foldable(id);
    for (const NodeId output : graph.outputs()) states_[output].read = true;
    for (NodeId id = graph.size(); id-- > 0;) find_read(id);
  }

  bool folds(NodeId id) const { return states_[id].folded; }

 private:
  struct State {
    int64_t largest_source = 0;
    bool foldable = false;
    bool is_bounded = false;  // Nothing that it is made from is over kMostRandomFolded.
    bool is_random = false;
    bool meets_input = false;
    bool read = false;
    bool read_densely = false;
    bool folded = false;
  };

  void find_foldable(NodeId id) {
    const Node& node = graph_[id];
    State& state = states_[id];
    if (!node.is_constant || node.is_symbolic || node.op == Op::kContiguous) return;
    const int64_t count = node.count();
    state.largest_source = node.op == Op::kConstant ? count : kAlwaysFolded;
    state.foldable = true;
    state.is_bounded = count <= kMostRandomFolded;
    state.is_random = node.is(ScalarOp::kRandomBits);
    for (const NodeId operand : node.operands) {
      const State& source = states_[operand];
      state.largest_source = std::max(state.largest_source, source.largest_source);
      state.foldable &= source.foldable;
      state.is_bounded &= source.is_bounded;
      state.is_random |= source.is_random;
    }
    state.foldable &= count <= state.largest_source;
  }

  void find_read(NodeId id) {
    const Node& node = graph_[id];
    State& state = states_[id];
    // A view costs nothing at run time, unless its reader would have to copy it.
    const bool worth_it = !is_view(node.op) || (state.read_densely && node.op != Op::kReshape);
    const bool is_weight = state.is_random && state.is_bounded && state.meets_input;
    state.folded = state.read && (state.foldable || is_weight) && !is_leaf(node) && worth_it;
    const bool stays = state.read ? !state.folded : !gives_tensor(node.op);
    const bool needs_dense = node.op == Op::kConv || node.op == Op::kGather ||
                             (node.op == Op::kReshape && state.read_densely);
    for (const NodeId operand : node.operands) {
      states_[operand].read |= stays;
      states_[operand].meets_input |=
          stays && (!node.is_constant || (is_view(node.op) && state.meets_input));
      states_[operand].read_densely |= stays && needs_dense;
    }
  }

  const Graph& graph_;
  std::vector<State> states_;
};

class FoldConstants final : public Rewriter {
 public:
  FoldConstants(const Graph& graph, Evaluator evaluator) : Rewriter(graph), evaluator_(evaluator) {}

 private:
  Value rewrite(const Graph& graph, NodeId id, List<Value> operands) override {
    if (graph[id].is_constant) {
      const auto [entry, is_new] = folded_.try_emplace(&graph);
      if (is_new) entry->second = evaluate(graph);
      const auto found = entry->second.find(id);
      if (found != entry->second.end()) return prim::constant(builder, found->second);
    }
    return copy(graph[id], operands);
  }

  // One run computes all of a graph's constants, since each run has a fixed cost.
  std::unordered_map<NodeId, Constant> evaluate(const Graph& graph) const {
    const Frontier frontier(graph);
    std::unordered_map<NodeId, Constant> constants;
    std::vector<NodeId> missing;
    std::vector<std::optional<Recipe>> recipes;
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (!frontier.folds(id)) continue;
      auto recipe = graph[id].count() > kAlwaysFolded ? recipe_of(graph, id) : std::nullopt;
      if (const auto known = recipe ? find_folded(*recipe) : std::nullopt) {
        constants.emplace(id, *known);
      } else {
        missing.push_back(id);
        recipes.push_back(std::move(recipe));
      }
    }
    if (missing.empty()) return constants;

    std::vector<Tensor> results;
    try {
      results = evaluator_(subgraph(graph, missing, [](const Node&) { return true; }).value());
    } catch (const Error& error) {
      // Whether that is an error, and whether it is reached at all, is for the run to decide.
      if (error.code == Code::kIndexOutOfBounds) return constants;
      throw;
    }
    for (size_t i = 0; i < missing.size(); ++i) {
      const Constant& constant = constants[missing[i]] = Constant(results[i]);
      if (auto& recipe = recipes[i]) remember_folded(std::move(*recipe), constant);
    }
    return constants;
  }

  Evaluator evaluator_;
  std::unordered_map<const Graph*, std::unordered_map<NodeId, Constant>> folded_;
};

}  // namespace

GraphPtr fold_constants(const GraphPtr& graph, const Context& context) {
  const bool applies = any_node(*graph, [](const Graph& owner, const Node& node) {
    return node.is_constant && !node.is_symbolic && !is_leaf(node) &&
           !(is_view(node.op) && uniform_value(owner, node.operands[0]));
  });
  return applies ? FoldConstants(*graph, context.evaluator).run() : graph;
}

}  // namespace mind::passes
