#include <algorithm>
#include <cmath>
#include <map>

#include "ir/primitives.h"
#include "passes/hidden_scores.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/score_branches.h"

namespace mind::passes {
namespace {

using enum ScalarOp;

// A product adds up its terms in blocks of this many, so one that sums over the queries keeps its
// order.
constexpr int64_t kBlockQueries = 256;

Value part_of(Value x, int axis, Dim start, Dim count) {
  if (axis == 0) return x;
  const int place = x.rank() + axis;
  return prim::slice(x, Shape::filled(x.rank(), 0).with(place, start), x.shape().with(place, count),
                     Shape::filled(x.rank(), 1));
}

Value zero_like(Value x) { return prim::literal(x.builder(), {x.dtype()}); }

Value padded(Value x, int axis, Dim extent) {
  const int place = x.rank() + axis;
  const Shape none = Shape::filled(x.rank(), 0);
  if (surely_equal(x.shape()[place], extent)) return x;
  return prim::pad(x, zero_like(x), none, none.with(place, extent - x.shape()[place]), none);
}

// A NaN is the maximum, and fails the comparison.
Value is_moderate(Value x) {
  const Value largest = prim::reduce(ReduceKind::kMax, prim::elementwise(kAbs, {x}), 0, x.rank());
  return prim::elementwise(
      kLessEqual, {largest, prim::literal(x.builder(), Scalar::of(x.dtype(), 1 << kModerateBits))});
}

// One block of queries, with the keys that it needs.
class Block {
 public:
  Block(const Graph& graph, const ScoreBlocks& blocks, const Values& whole, Dim first, Dim queries,
        Dim keys)
      : graph_(graph),
        blocks_(blocks),
        whole_(whole),
        first_(first),
        queries_(queries),
        keys_(keys) {}

  Value part(ScorePart wanted) {
    Value& known = parts_[wanted];
    return known ? known : known = compute(wanted);
  }

  Value product(const ScoreProduct& product) {
    const Node& node = graph_[product.id];
    const int other_axis = -3 - product.summed_axis();
    Value operands[2];
    operands[product.scores] = part({node.operands[product.scores], product.axes});
    operands[1 - product.scores] =
        cut(whole_[node.operands[1 - product.scores]],
            product.sums_queries() ? ScoreAxes{other_axis, 0} : ScoreAxes{0, other_axis});
    const SiteScope site(operands[0].builder(), node.site);
    return prim::matmul(operands[0], operands[1]);
  }

 private:
  Value cut(Value x, ScoreAxes axes) const {
    return part_of(part_of(x, axes.queries, first_, queries_), axes.keys, 0, keys_);
  }

  Value compute(ScorePart wanted) {
    const std::optional<std::vector<ScorePart>> sources = blocks_.operands_of(wanted);
    if (!sources) return cut(whole_[wanted.id], wanted.axes);
    const Node& node = graph_[wanted.id];
    Values operands;
    for (const ScorePart source : *sources) operands.push_back(part(source));
    Shape shape = node.shape();
    shape[shape.size() + wanted.axes.queries] = queries_;
    if (wanted.axes.keys != 0) shape[shape.size() + wanted.axes.keys] = keys_;
    Builder& builder = operands[0].builder();
    const SiteScope site(builder, node.site);
    if (node.op == Op::kReshape) return prim::reshape(operands[0], shape);
    return node.op == Op::kBroadcast ? prim::broadcast(operands[0], shape)
                                     : builder.emit_like(node, operands);
  }

  const Graph& graph_;
  const ScoreBlocks& blocks_;
  const Values& whole_;
  Dim first_, queries_, keys_;
  std::map<ScorePart, Value> parts_;
};

class Blocker {
 public:
  Blocker(const Graph& graph, const Context& context)
      : graph_(graph),
        context_(context),
        blocks_(graph),
        builder_(graph.sites()),
        values_(graph.size()) {}

  GraphPtr run() {
    auto product = blocks_.products().begin();
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const bool is_product = product != blocks_.products().end() && product->id == id;
      if (!values_[id]) is_product ? stage_group({product, blocks_.products().end()}) : copy(id);
      if (is_product) ++product;
    }
    Values outputs;
    for (const NodeId id : graph_.outputs()) outputs.push_back(values_[id]);
    return builder_.finish(outputs);
  }

 private:
  using Group = std::vector<const ScoreProduct*>;

  void copy(NodeId id) {
    Node node = graph_[id];
    builder_.site = node.site;
    if (node.op == Op::kParam) {
      values_[id] = builder_.param(*node.type);
      return;
    }
    PayloadPtr payload;
    if (has_regions(node.op)) {
      std::vector<GraphPtr> regions;
      regions.reserve(node.payload->regions.size());
      for (const GraphPtr& region : node.payload->regions)
        regions.push_back(block_attention(region, context_));
      node.payload = (payload = region_payload(std::move(regions))).get();
    }
    Values operands;
    for (const NodeId operand : node.operands) operands.push_back(values_[operand]);
    values_[id] = builder_.emit_typed(node, operands);
  }

  // Stages the product's inputs ahead of their place, unless they wait for a product or an effect.
  bool stage_inputs_now(const ScoreProduct& product) {
    std::set<NodeId> missing;
    for (std::vector<NodeId> pending = product.inputs; !pending.empty();) {
      const NodeId id = pending.back();
      pending.pop_back();
      if (values_[id] || !missing.insert(id).second) continue;
      if (graph_[id].has_effects || graph_[id].op == Op::kParam ||
          std::ranges::binary_search(blocks_.products(), id, {}, &ScoreProduct::id))
        return false;
      pending.insert(pending.end(), graph_[id].operands.begin(), graph_[id].operands.end());
    }
    for (const NodeId id : missing) copy(id);
    return true;
  }

  // The first of these, and the others that can share its blocks: the gradients, as a rule.
  void stage_group(std::span<const ScoreProduct> products) {
    Group group{products.data()};
    for (const ScoreProduct& other : products.subspan(1)) {
      const bool shares =
          std::ranges::find_first_of(other.sources, group[0]->sources) != other.sources.end();
      if (shares && !values_[other.id] && stage_inputs_now(other)) group.push_back(&other);
    }
    HiddenScores hidden(graph_, blocks_);
    const bool skips = std::ranges::all_of(
        group, [&](const ScoreProduct* product) { return hidden.may_skip(*product); });
    Values results = stage_blocks(group, skips ? &hidden : nullptr);
    if (skips) {
      const Value is_right = results.back();
      results.pop_back();
      const Region kept = builder_.trace({}, [&](List<Value>) { return results; });
      results = prim::branch(is_right, kept, builder_.trace({}, [&](List<Value>) {
        return stage_blocks(group, nullptr);
      }));
    }
    for (size_t i = 0; i < group.size(); ++i) values_[group[i]->id] = results[i];
  }

  // With `hidden` it skips keys, and one more result says whether that was right.
  Values stage_blocks(const Group& group, const HiddenScores* hidden) {
    builder_.site = graph_[group[0]->id].site;
    const Shape& scores = graph_[graph_[group[0]->id].operands[group[0]->scores]].shape();
    const Dim queries = scores[scores.size() + group[0]->axes.queries];
    const Dim keys = scores[scores.size() + group[0]->axes.keys];
    const int64_t count = ceil_div(queries, kBlockQueries);
    std::vector<Values> parts(group.size());
    Value is_right = prim::literal(builder_, {DType::kBool, 1});
    for (int64_t index = 0; index < count; ++index) {
      const int64_t end = (index + 1) * kBlockQueries;
      const bool skips = hidden != nullptr && end < keys;
      Block block(graph_, blocks_, values_, end - kBlockQueries,
                  index + 1 < count ? Dim(kBlockQueries) : queries - index * kBlockQueries,
                  skips ? Dim(end) : keys);
      for (size_t i = 0; i < group.size(); ++i) {
        Value part = block.product(*group[i]);
        // The terms that are left out would have added +0.
        if (skips && !group[i]->sums_queries())
          part = prim::elementwise(kAdd, {part, zero_like(part)});
        if (index > 0 && group[i]->sums_queries()) {
          const int axis = group[i]->axes.keys;
          const Value before = padded(parts[i][0], axis, part.shape()[part.rank() + axis]);
          // Fused into one sum, all the blocks' parts would be held until the last.
          parts[i][0] = prim::contiguous(prim::elementwise(kAdd, {before, part}));
        } else {
          parts[i].push_back(part);
        }
      }
      if (hidden == nullptr) continue;
      for (const ScorePart checked : hidden->must_be_moderate()) {
        if (checked.axes.queries != 0 ? skips : index == 0)
          is_right = prim::elementwise(kAnd, {is_right, is_moderate(block.part(checked))});
      }
    }
    Values results;
    for (size_t i = 0; i < group.size(); ++i) {
      const auto [own_queries, own_keys] = group[i]->axes;
      results.push_back(group[i]->sums_queries()
                            ? padded(parts[i][0], own_keys, keys)
                            : prim::concat(parts[i], parts[i][0].rank() + own_queries));
    }
    if (hidden != nullptr) results.push_back(is_right);
    return results;
  }

  const Graph& graph_;
  const Context& context_;
  const ScoreBlocks blocks_;
  Builder builder_;
  Values values_;
};

bool has_large_scores_within(const Graph& graph) {
  if (has_large_scores(graph)) return true;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!has_regions(graph[id].op)) continue;
    if (std::ranges::any_of(graph[id].payload->regions, [](const GraphPtr& region) {
          return has_large_scores_within(*region);
        }))
      return true;
  }
  return false;
}

}  // namespace

GraphPtr block_attention(const GraphPtr& graph, const Context& context) {
  if (!has_large_scores_within(*graph)) return graph;
  const GraphPtr freed = free_scores_from_branches(graph);
  return Blocker(*freed, context).run();
}

}  // namespace mind::passes
