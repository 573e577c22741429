#include "passes/score_blocks.h"

#include <algorithm>
#include <set>

namespace mind::passes {
namespace {

// Below this many queries or keys, the scores of one head stay in the caches anyway.
constexpr int64_t kLeastLength = 1024;
// Scaling, capping and masking lie between the product and the exponential.
constexpr int kMostStepsToProduct = 10;
// This bounds the work for each product, and the recursion over its parts.
constexpr size_t kMostParts = 256;

Dim extent_at(const Node& node, int axis) { return node.shape()[node.shape().size() + axis]; }

bool has_same_matrices(const Node& a, const Node& b) {
  return a.shape().size() >= 2 && b.shape().size() >= 2 &&
         extent_at(a, -1).word() == extent_at(b, -1).word() &&
         extent_at(a, -2).word() == extent_at(b, -2).word();
}

// The product that this is the softmax of, if it is large.
const Node* large_product_under(const Graph& graph, const Node& exponential) {
  if (!exponential.is(ScalarOp::kExp) || exponential.shape().size() < 2) return nullptr;
  const Dim queries = extent_at(exponential, -2);
  const Dim keys = extent_at(exponential, -1);
  if (surely_at_most(queries, kLeastLength - 1) || surely_at_most(keys, kLeastLength - 1))
    return nullptr;
  std::vector<const Node*> level{&exponential};
  for (int step = 0; step < kMostStepsToProduct && !level.empty(); ++step) {
    std::vector<const Node*> next;
    for (const Node* node : level) {
      if (node->op == Op::kMatMul)
        return queries >= kLeastLength && keys >= kLeastLength ? node : nullptr;
      if (node->op != Op::kElementwise && node->op != Op::kReshape) continue;
      for (const NodeId operand : node->operands) {
        if (has_same_matrices(graph[operand], exponential) &&
            std::ranges::count(next, &graph[operand]) == 0)
          next.push_back(&graph[operand]);
      }
    }
    level = std::move(next);
  }
  return nullptr;
}

bool keeps_blocks_apart(const Node& node) {
  return node.op == Op::kElementwise || node.op == Op::kBroadcast || node.op == Op::kReshape ||
         node.op == Op::kTranspose || node.op == Op::kReduce || role_of(node.op) == Role::kAlias;
}

// The same axis before a reshape, if that neither splits nor merges it.
std::optional<int> axis_before_reshape(const Shape& from, const Shape& to, int axis) {
  if (axis == 0) return 0;
  const int place = to.size() + axis;
  for (int other = 0; other < from.size(); ++other) {
    if (surely_equal(from[other], to[place]) &&
        surely_equal(from.product(other + 1, from.size()), to.product(place + 1, to.size())))
      return other - from.size();
  }
  return std::nullopt;
}

}  // namespace

bool has_large_scores(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (large_product_under(graph, graph[id]) != nullptr) return true;
  }
  return false;
}

ScoreBlocks::ScoreBlocks(const Graph& graph) : graph_(graph), is_from_scores_(graph.size()) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node* const product = large_product_under(graph, graph[id]);
    const auto is_alike = [&](const Node* model) { return has_same_matrices(*model, *product); };
    if (product != nullptr && std::ranges::none_of(models_, is_alike)) models_.push_back(product);
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const auto is_from_scores = [&](NodeId operand) { return is_from_scores_[operand]; };
    if (node.op != Op::kMatMul) {
      is_from_scores_[id] =
          keeps_blocks_apart(node) && std::ranges::any_of(node.operands, is_from_scores);
    } else if (std::ranges::none_of(node.operands, is_from_scores)) {
      is_from_scores_[id] = has_matrices_of_scores(node);
    } else if (!std::ranges::all_of(node.operands, is_from_scores)) {
      const size_t scores = is_from_scores(node.operands[0]) ? 0 : 1;
      std::optional<ScoreProduct> product = explore(id, scores, {-2, -1});
      if (!product) product = explore(id, scores, {-1, -2});
      if (product) products_.push_back(std::move(*product));
    }
  }
  drop_products_that_save_nothing();
}

bool ScoreBlocks::has_matrices_of_scores(const Node& node) const {
  return std::ranges::any_of(models_,
                             [&](const Node* model) { return has_same_matrices(*model, node); });
}

bool ScoreBlocks::is_as_large_as_scores(NodeId id) const {
  return is_from_scores_[id] ||
         (keeps_blocks_apart(graph_[id]) && has_matrices_of_scores(graph_[id]));
}

std::optional<std::vector<ScorePart>> ScoreBlocks::operands_of(ScorePart part) const {
  const Node& node = graph_[part.id];
  const auto [queries, keys] = part.axes;
  // A mask is computed in blocks too.
  const bool is_mask = keys != 0 && keeps_blocks_apart(node) && node.op != Op::kReduce;
  if (queries == 0 || !(is_from_scores_[part.id] || is_mask)) return std::nullopt;
  if (node.op == Op::kMatMul) {
    if (part.axes != ScoreAxes{-2, -1}) return std::nullopt;
    return std::vector<ScorePart>{{node.operands[0], {-2, 0}}, {node.operands[1], {0, -1}}};
  }
  const Shape& from = graph_[node.operands[0]].shape();
  const auto only = [&](ScoreAxes axes) {
    return std::vector<ScorePart>{{node.operands[0], axes}};
  };
  if (node.op == Op::kReduce) {
    const auto reduce = node.as<attrs::Reduce>();
    if (keys != 0 || queries != -1 || reduce.first + 1 != from.size() || gives_index(reduce.kind))
      return std::nullopt;
    return only({-2, -1});
  }
  if (node.op == Op::kTranspose) {
    const Dims order = node.as<attrs::Transpose>().permutation;
    const auto before = [&](int axis) {
      return axis == 0 ? 0 : static_cast<int>(order[order.size() + axis]) - order.size();
    };
    return only({before(queries), before(keys)});
  }
  if (node.op == Op::kReshape) {
    const std::optional<int> own_queries = axis_before_reshape(from, node.shape(), queries);
    const std::optional<int> own_keys = axis_before_reshape(from, node.shape(), keys);
    return own_queries && own_keys ? std::optional(only({*own_queries, *own_keys})) : std::nullopt;
  }
  std::vector<ScorePart> parts;
  for (const NodeId id : node.operands) {
    const auto kept = [&](int axis) {
      return axis != 0 && -axis <= graph_[id].shape().size() && extent_at(graph_[id], axis) != 1
                 ? axis
                 : 0;
    };
    parts.push_back({id, {kept(queries), kept(keys)}});
  }
  return parts;
}

std::optional<ScoreProduct> ScoreBlocks::explore(NodeId id, size_t scores, ScoreAxes axes) const {
  ScoreProduct product{id, scores, axes, {}, {graph_[id].operands[1 - scores]}};
  const Node& matrix = graph_[graph_[id].operands[scores]];
  const Dim key_count = extent_at(matrix, axes.keys);
  if (key_count < kLeastLength || extent_at(matrix, axes.queries) < kLeastLength)
    return std::nullopt;
  std::set<ScorePart> seen;
  bool has_softmax = false;
  for (std::vector<ScorePart> pending{{graph_[id].operands[scores], axes}}; !pending.empty();) {
    const ScorePart part = pending.back();
    pending.pop_back();
    if (!seen.insert(part).second) continue;
    if (seen.size() > kMostParts) return std::nullopt;
    const Node& node = graph_[part.id];
    if (part.axes.keys != 0 && !surely_equal(extent_at(node, part.axes.keys), key_count))
      return std::nullopt;
    const std::optional<std::vector<ScorePart>> operands = operands_of(part);
    if (!operands && is_from_scores_[part.id]) return std::nullopt;
    if (!operands) {
      product.inputs.push_back(part.id);
      continue;
    }
    has_softmax |= node.op == Op::kReduce;
    if (node.op == Op::kMatMul) product.sources.push_back(part.id);
    pending.insert(pending.end(), operands->begin(), operands->end());
  }
  return has_softmax ? std::optional(std::move(product)) : std::nullopt;
}

// If something else needs the whole matrix, blocks would only compute it again.
void ScoreBlocks::drop_products_that_save_nothing() {
  for (bool has_dropped = true; has_dropped && !products_.empty();) {
    std::vector<bool> is_needed(graph_.size());
    for (const NodeId output : graph_.outputs()) is_needed[output] = true;
    for (NodeId id = graph_.size(); id-- > 0;) {
      if (!is_needed[id] && !graph_[id].has_effects) continue;
      const auto product = std::ranges::lower_bound(products_, id, {}, &ScoreProduct::id);
      const bool is_product = product != products_.end() && product->id == id;
      for (const NodeId operand : is_product ? std::span(product->inputs) : graph_[id].operands)
        is_needed[operand] = true;
    }
    has_dropped = std::erase_if(products_, [&](const ScoreProduct& product) {
                    return std::ranges::any_of(product.sources,
                                               [&](NodeId source) { return is_needed[source]; });
                  }) != 0;
  }
}

}  // namespace mind::passes
