#include <algorithm>
#include <unordered_map>

#include "ir/primitives.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/value_numbers.h"

namespace mind::passes {
namespace {

// For one loop. Past this, memory matters more than the time to compute the values again.
constexpr int64_t kMostKeptBytes = int64_t{256} << 20;

// An i64 scalar that is known once the extents are.
std::optional<Dim> as_extent(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (node.dtype() != DType::kI64 || !node.shape().empty()) return std::nullopt;
  if (node.op == Op::kExtent) return node.as<attrs::Extent>().value;
  if (node.op == Op::kLiteral) {
    const auto number = node.literal().as<int64_t>();
    return number >= 0 && number <= kMaxElements ? std::optional<Dim>(number) : std::nullopt;
  }
  if (!node.is(ScalarOp::kSub) || graph[node.operands[0]].op != Op::kExtent ||
      graph[node.operands[1]].op != Op::kLiteral)
    return std::nullopt;
  const std::optional<Dim> less = as_extent(graph, node.operands[1]);
  return less ? std::optional(as_extent(graph, node.operands[0]).value() - *less) : std::nullopt;
}

// A loop, with the way from its body's parameters to its operands.
struct Loop {
  const Graph& graph;
  const Node& node;
  const Graph& body = node.region();

  NodeId index() const { return body.params()[0]; }
  // The outer node that a node of the body captures, or kNoNode.
  NodeId captured(NodeId inner) const {
    const auto captures = std::span(body.params()).subspan(body.outputs().size());
    const auto found = std::ranges::lower_bound(captures, inner);
    if (found == captures.end() || *found != inner) return kNoNode;
    return node.operands[node.operands.size() - (captures.end() - found)];
  }
  std::optional<Dim> extent_in_body(NodeId inner) const {
    return captured(inner) == kNoNode ? as_extent(body, inner) : as_extent(graph, captured(inner));
  }
  bool runs_all_trips() const {
    const auto is_true = [](const Node& flag) {
      return flag.op == Op::kLiteral && flag.literal().bits != 0;
    };
    return is_true(graph[node.operands[1]]) && is_true(body[body.outputs()[0]]);
  }
};

// What a later loop takes from an earlier one, as nodes of their bodies.
struct Handover {
  const Node* later;
  Dim trips;
  std::vector<NodeId> kept, replaced;
};
using Handovers = std::unordered_map<const Node*, Handover>;

bool is_product(const Node& node) { return role_of(node.op) == Role::kProduct; }

// `later` walks back over the trips of `earlier`, reading the rows that each trip stored.
std::optional<Handover> find_handover(const Loop& earlier, const Loop& later) {
  const Graph& graph = earlier.graph;
  const std::optional<Dim> trips = as_extent(graph, earlier.node.operands[0]);
  const std::optional<Dim> turns = as_extent(graph, later.node.operands[0]);
  if (!trips || !turns || !surely_equal(*trips, *turns) || !earlier.runs_all_trips())
    return std::nullopt;

  ValueNumbers numbers(graph);
  const auto own_numbers = [&](const Loop& loop) {
    std::vector<ValueNumber> own(loop.body.outputs().size());
    std::ranges::generate(own, [&] { return numbers.fresh(); });
    return own;
  };
  const std::vector<ValueNumber> forward = numbers.of_body(earlier.node, own_numbers(earlier));
  const ValueNumber trip = forward[earlier.index()];
  const auto stored_row = [&](NodeId table) -> ValueNumber {
    if (table == kNoNode || graph[table].op != Op::kResult ||
        &graph[graph[table].operands[0]] != &earlier.node)
      return -1;
    const size_t at = kFirstCarriedInRegion + graph[table].as<attrs::Result>().index;
    const Node& store = earlier.body[earlier.body.outputs()[at]];
    const bool stores_each_row =
        store.op == Op::kScatter && store.operands[0] == earlier.body.params()[at] &&
        store.operands[1] == earlier.index() && store.as<attrs::Scatter>().picks.axis == 0 &&
        !store.as<attrs::Scatter>().add;
    return stores_each_row ? forward[store.operands[2]] : -1;
  };
  const auto known = [&](const Node& node, List<ValueNumber> before) -> ValueNumber {
    if (node.is(ScalarOp::kSub) && node.operands[1] == later.index()) {
      const std::optional<Dim> last = later.extent_in_body(node.operands[0]);
      if (last && surely_equal(*last + 1, *trips)) return trip;
    }
    const bool reads_row = node.op == Op::kGather && node.as<attrs::Gather>().axis == 0 &&
                           before[node.operands[1]] == trip;
    return reads_row ? stored_row(later.captured(node.operands[0])) : -1;
  };
  const std::vector<ValueNumber> backward = numbers.of_body(later.node, own_numbers(later), known);

  std::unordered_map<ValueNumber, NodeId> costly;
  for (NodeId id = 0; id < earlier.body.size(); ++id) {
    const Node& node = earlier.body[id];
    if (is_product(node) || (node.op == Op::kElementwise && is_polynomial(node.scalar_op())))
      costly.emplace(forward[id], id);
  }
  Handover handover{&later.node, *trips};
  std::vector<bool> is_read(later.body.size());
  for (const NodeId output : later.body.outputs()) is_read[output] = true;
  bool spares_a_product = false;
  Dim bytes;
  for (NodeId id = later.body.size(); id-- > 0;) {
    const Node& node = later.body[id];
    const auto found = costly.find(backward[id]);
    if (found == costly.end()) {
      for (const NodeId operand : node.operands)
        is_read[operand] = is_read[operand] || is_read[id] || node.has_effects;
      continue;
    }
    spares_a_product |= is_product(node);
    if (!is_read[id]) continue;
    if (node.shape().size() == kMaxRank) return std::nullopt;
    handover.kept.push_back(found->second);
    handover.replaced.push_back(id);
    bytes = min_of(bytes + node.type->byte_count(), kMaxElements);
  }
  if (!spares_a_product || std::min(knowledge_of(bytes), knowledge_of(*trips)) != Knowledge::kGiven)
    return std::nullopt;
  const bool fits = bytes <= floor_quotient(kMostKeptBytes, max_of(*trips, 1));
  return fits ? std::optional(handover) : std::nullopt;
}

void find_handovers(const Graph& graph, Handovers& handovers) {
  std::vector<bool> takes(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (!has_regions(node.op)) continue;
    for (const GraphPtr& region : node.payload->regions) find_handovers(*region, handovers);
    if (node.op != Op::kLoop) continue;
    std::vector<NodeId> tried;
    for (const NodeId operand : node.operands) {
      if (graph[operand].op != Op::kResult || takes[id]) continue;
      const NodeId source = graph[operand].operands[0];
      if (graph[source].op != Op::kLoop || takes[source] || handovers.contains(&graph[source]) ||
          std::ranges::count(tried, source) != 0)
        continue;
      tried.push_back(source);
      if (const auto handover = find_handover({graph, graph[source]}, {graph, node})) {
        handovers.emplace(&graph[source], *handover);
        takes[id] = true;
      }
    }
  }
}

class KeepLoopProducts final : public Rewriter {
 public:
  KeepLoopProducts(const Graph& graph, const Handovers& handovers)
      : Rewriter(graph), handovers_(handovers) {}

 private:
  Value rewrite(const Graph& graph, NodeId id, List<Value> operands) override {
    const Value value = copy(graph[id], operands);
    if (const auto watched = staged_.find(&graph[id]); watched != staged_.end())
      watched->second = value;
    return value;
  }

  Values rewrite_control(const Graph& graph, NodeId id, List<Value> operands) override {
    const Node& node = graph[id];
    if (const auto found = handovers_.find(&node); found != handovers_.end())
      return storing(node, operands, found->second);
    const auto found = tables_.find(&node);
    if (found == tables_.end()) return Rewriter::rewrite_control(graph, id, operands);
    const Handover& handover = *found->second.first;
    const Values tables = found->second.second;
    return restage_loop(node, operands, [&](List<Value> arguments) {
      const Value last = prim::extent(builder, handover.trips - 1);
      const Value trip = prim::elementwise(ScalarOp::kSub, {last, arguments[0]});
      Values known(node.region().size());
      for (size_t i = 0; i < tables.size(); ++i)
        known[handover.replaced[i]] = prim::gather(tables[i], trip, 0);
      return replay(node.region(), arguments, known);
    });
  }

  Values storing(const Node& node, List<Value> operands, const Handover& handover) {
    const Graph& body = node.region();
    const auto [count, trip_bound] = node.as<attrs::Loop>();
    const auto first_values = operands.subspan(kFirstCarriedOperand, count);
    Values carried(first_values.begin(), first_values.end());
    for (const NodeId id : handover.kept) {
      staged_[&body[id]] = {};
      carried.push_back(prim::broadcast(prim::literal(builder, {body[id].dtype()}),
                                        body[id].shape().inserted(0, max_of(handover.trips, 1))));
    }
    std::vector<TensorType> types = types_of(carried);
    types.insert(types.begin(), operands[0].type());
    const Region region = builder.trace(types, [&](List<Value> params) {
      Values arguments(operands.begin() + 1, operands.end());
      std::copy_n(params.begin(), body.outputs().size(), arguments.begin());
      Values next = replay(body, arguments);
      for (const NodeId id : handover.kept)
        next.push_back(
            prim::scatter(params[next.size()], params[0], staged_[&body[id]], 0, 0, false));
      return next;
    });
    Values results = prim::loop(operands[0], operands[1], carried, region, trip_bound);
    tables_[handover.later] = {&handover, Values(results.begin() + count, results.end())};
    results.resize(count);
    return results;
  }

  const Handovers& handovers_;
  std::unordered_map<const Node*, Value> staged_;
  std::unordered_map<const Node*, std::pair<const Handover*, Values>> tables_;
};

}  // namespace

GraphPtr keep_loop_products(const GraphPtr& graph, const Context& context) {
  if (graph->has_measures()) return graph;
  Handovers handovers;
  find_handovers(*graph, handovers);
  if (handovers.empty()) return graph;
  return share_common_nodes(remove_dead_code(KeepLoopProducts(*graph, handovers).run(), context),
                            context);
}

}  // namespace mind::passes
