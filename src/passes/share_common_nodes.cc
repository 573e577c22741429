#include <algorithm>
#include <bit>
#include <utility>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace mind::passes {
namespace {

int64_t storage_of(const Node& node) {
  return node.op == Op::kConstant ? node.payload->constant.identity() : 0;
}

uint64_t hash_of(const Node& node) {
  uint64_t hash = static_cast<uint64_t>(node.op) + storage_of(node);
  const auto mix = [&](uint64_t word) { hash = (std::rotl(hash, 26) ^ word) * 0x9e3779b97f4a7c15; };
  for (const NodeId operand : node.operands) mix(operand);
  for (const int64_t attr : node.attr_words) mix(attr);
  mix(0);
  return hash >> 32;
}

bool computes_the_same(const Node& a, const Node& b) {
  return a.op == b.op && storage_of(a) == storage_of(b) &&
         std::ranges::equal(a.operands, b.operands) &&
         std::ranges::equal(a.attr_words, b.attr_words) && is_identical(*a.type, *b.type);
}

// Finds the nodes of a graph by what they compute.
class NodeTable {
 public:
  NodeTable(const Graph& graph, size_t node_count)
      : graph_(graph), slots_(std::bit_ceil(2 * node_count + 1), kNoNode) {
    first_readers_.reserve(node_count);
  }

  // It holds a node that computes the same, or else kNoNode.
  NodeId& slot_for(const Node& node) {
    const auto suits = [&](NodeId known) {
      return known == kNoNode || computes_the_same(graph_[known], node);
    };
    // Most nodes are the first to read their newest operand. Finding them by it stays in cache.
    if (!node.operands.empty()) {
      first_readers_.resize(graph_.size(), kNoNode);
      NodeId& first = first_readers_[std::ranges::max(node.operands)];
      if (suits(first)) return first;
    }
    const size_t mask = slots_.size() - 1;
    size_t slot = hash_of(node) & mask;
    while (!suits(slots_[slot])) slot = (slot + 1) & mask;
    return slots_[slot];
  }

 private:
  const Graph& graph_;
  std::vector<NodeId> first_readers_;
  std::vector<NodeId> slots_;  // Open-addressed, for the other nodes.
};

bool may_have_common_nodes(const Graph& graph) {
  NodeTable table(graph, graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (has_regions(graph[id].op)) return true;
    if (graph[id].op == Op::kParam || !gives_tensor(graph[id].op)) continue;
    if (std::exchange(table.slot_for(graph[id]), id) != kNoNode) return true;
  }
  return false;
}

class ShareCommonNodes final : public Rewriter {
 public:
  explicit ShareCommonNodes(const Graph& graph)
      : Rewriter(graph), staged_(builder.graph(), nested_size(graph)) {}

 private:
  Value rewrite(const Graph& graph, NodeId id, List<Value> operands) override {
    operand_ids_.clear();
    for (const Value operand : operands) operand_ids_.push_back(operand.id());
    Node node = graph[id];
    node.operands = operand_ids_;
    NodeId& known = staged_.slot_for(node);
    // A fill or an iota is free where it is, but costs a buffer once a region captures it.
    const NodeId visible_from = node.is_constant ? first_of_region_ : 0;
    if (known == kNoNode || known < visible_from || builder.is_retired(known)) {
      if (known != kNoNode && !builder.is_retired(known)) shadowed_.push_back(known);
      known = copy(node, operands).id();
    }
    return {builder, known};
  }

  Values rewrite_control(const Graph& graph, NodeId id, List<Value> operands) override {
    const NodeId outer = std::exchange(first_of_region_, builder.mark());
    const size_t shadowed_before = shadowed_.size();
    Values results = Rewriter::rewrite_control(graph, id, operands);
    for (; shadowed_.size() > shadowed_before; shadowed_.pop_back())
      staged_.slot_for(builder.graph()[shadowed_.back()]) = shadowed_.back();
    first_of_region_ = outer;
    return results;
  }

  NodeTable staged_;
  std::vector<NodeId> operand_ids_;
  NodeId first_of_region_ = 0;
  std::vector<NodeId> shadowed_;  // Outer constants whose slots a region's own copies have taken.
};

}  // namespace

GraphPtr share_common_nodes(const GraphPtr& graph, const Context& /*context*/) {
  return may_have_common_nodes(*graph) ? ShareCommonNodes(*graph).run() : graph;
}

}  // namespace mind::passes
