#include "ir/builder.h"

#include <algorithm>
#include <utility>

#include "ir/rules.h"

namespace mind {
namespace {

bool is_copied_into_regions(const Node& node) {
  return node.op == Op::kLiteral || node.op == Op::kConstant || node.op == Op::kExtent;
}

bool makes_no_trip(const Node& node, List<Value> operands) {
  return node.op == Op::kLoop && operands[0].node().op == Op::kLiteral &&
         operands[0].node().literal().as<int64_t>() <= 0;
}

}  // namespace

Builder::Builder(std::shared_ptr<SiteTable> sites) : graph_(std::move(sites)) {
  graph_.reserve(64);
  retired_.reserve(64);
}

Value Builder::added(NodeId id) {
  retired_.push_back(0);
  return {*this, id};
}

NodeId Builder::checked_id(Value value) const {
  MIND_CHECK(value);
  if (&value.builder() != this || is_retired(value.id())) {
    fail(Code::kInvalidGraph, "a value is used outside the function, branch or loop that made it");
  }
  return value.id();
}

Value Builder::param(const TensorType& type) {
  element_count(type.shape);
  return added(graph_.append_param(type, site));
}

Value Builder::param(const Tensor& argument) {
  const Value value = param(argument.type());
  if (argument.data() != nullptr || value.is_surely_empty()) set_argument(value, argument);
  return value;
}

void Builder::set_argument(Value param, const Tensor& argument) {
  const auto place =
      std::ranges::lower_bound(arguments_, param.id(), {}, &std::pair<NodeId, Tensor>::first);
  arguments_.emplace(place, param.id(), Tensor(param.type(), argument.storage()));
}

const Tensor* Builder::argument(NodeId param) const {
  const auto found =
      std::ranges::lower_bound(arguments_, param, {}, &std::pair<NodeId, Tensor>::first);
  return found != arguments_.end() && found->first == param ? &found->second : nullptr;
}

Value Builder::emit_like(Node node, List<Value> operands) {
  operand_ids_.clear();
  for (const Value operand : operands) operand_ids_.push_back(checked_id(operand));
  node.site = checked_site = site;
  node.operands = operand_ids_;
  const TensorType type = infer_type(graph_, node);
  node.type = &type;
  return added(graph_.append(node, operand_ids_));
}

Value Builder::emit_typed(Node node, List<Value> operands) {
  operand_ids_.clear();
  for (const Value operand : operands) operand_ids_.push_back(checked_id(operand));
  node.site = site;
  return added(graph_.append(node, operand_ids_));
}

Values Builder::inline_graph(const Graph& graph, List<Value> arguments, bool keep_effects,
                             ExtentMap* extents) {
  MIND_CHECK(extents != nullptr || !graph.has_measures());
  const bool foreign = graph.sites() != graph_.sites();
  return inline_at(graph, arguments, keep_effects, foreign ? sites().absorb(*graph.sites()) : 0,
                   extents);
}

PayloadPtr Builder::inlined_regions(const Node& node, bool keep_effects, SiteId site_offset,
                                    ExtentMap* extents) {
  std::vector<GraphPtr> regions;
  for (const GraphPtr& region : node.payload->regions) {
    Builder inner(graph_.sites());
    Values params;
    for (const NodeId param : region->params()) {
      TensorType type = *(*region)[param].type;
      for (Dim& extent : type.shape)
        extent = extent.is_fixed() || extents == nullptr ? extent : extents->convert(extent);
      params.push_back(inner.param(type));
    }
    // A third region is a custom gradient, whose effects have yet to happen.
    const bool keeps = keep_effects || regions.size() == 2;
    regions.push_back(inner.finish(inner.inline_at(*region, params, keeps, site_offset, extents)));
  }
  return region_payload(std::move(regions));
}

Value Builder::emit_converted(Node node, List<Value> operands, ExtentMap& extents) {
  int64_t words[3 * kMaxRank];
  for (size_t i = 0; i < node.attr_words.size(); ++i) {
    const Dim dim = Dim::from_word(node.attr_words[i]);
    words[i] = (dim.is_fixed() ? dim : extents.convert(dim)).word();
  }
  node.attr_words = {words, node.attr_words.size()};
  if (node.op != Op::kExtent || Dim::is_expression(words[1])) return emit_like(node, operands);
  return emit(attrs::Literal{node.dtype(), Scalar::of(node.dtype(), words[1]).bits});
}

Values Builder::inline_at(const Graph& graph, List<Value> arguments, bool keep_effects,
                          SiteId site_offset, ExtentMap* extents) {
  MIND_CHECK(arguments.size() == graph.params().size());
  Values values(graph.size());
  for (size_t i = 0; i < arguments.size(); ++i) values[graph.params()[i]] = arguments[i];
  Values operands;
  for (NodeId id = 0; id < graph.size(); ++id) {
    Node node = graph[id];
    if (node.op == Op::kParam) continue;
    const bool drop_effects = node.has_effects && !keep_effects;
    if (drop_effects && !has_regions(node.op)) continue;
    operands.clear();
    for (const NodeId operand : node.operands) operands.push_back(values[operand]);
    const SiteScope scope(*this, node.site == 0 ? site : node.site + site_offset);
    const bool converts = extents != nullptr && node.is_symbolic;
    if (node.op == Op::kMeasure) {
      MIND_CHECK(extents != nullptr);
      extents->measure(node.as<attrs::Measure>().symbols, operands[0]);
      continue;
    }
    // The body of a scan over no rows would index an empty axis.
    if (converts && makes_no_trip(node, operands)) continue;
    if (node.op == Op::kResult && !operands[0]) {
      values[id] = values[graph[node.operands[0]]
                              .operands[kFirstCarriedOperand + node.as<attrs::Result>().index]];
      continue;
    }
    PayloadPtr changed_regions;
    if (has_regions(node.op) && (drop_effects || site_offset != 0 || converts)) {
      changed_regions = inlined_regions(node, keep_effects, site_offset, extents);
      node.payload = changed_regions.get();
    }
    values[id] = converts ? emit_converted(node, operands, *extents) : emit_like(node, operands);
  }
  Values outputs;
  for (const NodeId output : graph.outputs()) outputs.push_back(values[output]);
  return outputs;
}

Region Builder::trace(List<TensorType> params, FunctionRef<Values(List<Value>)> body) {
  struct RetireAtExit {
    Builder& builder;
    NodeId first;
    ~RetireAtExit() {
      builder.retire(first);
      --builder.open_traces_;
    }
  } const scope{*this, mark()};
  ++open_traces_;
  Values arguments;
  for (const TensorType& type : params) arguments.push_back(param(type));
  const Values outputs = body(arguments);
  return cut(scope.first, arguments, outputs);
}

Region Builder::cut(NodeId first, List<Value> params, List<Value> outputs, NodeId first_effect,
                    NodeId last_effect) {
  for (NodeId id = first; graph_.has_measures() && id < mark(); ++id) {
    if (graph_[id].op == Op::kMeasure && !is_retired(id)) fail_to_measure_in_region();
  }
  return cut_out(first, params, outputs, first_effect, last_effect);
}

Region Builder::cut_out(NodeId first, List<Value> params, List<Value> outputs, NodeId first_effect,
                        NodeId last_effect) {
  constexpr NodeId kNeeded = kNoNode - 1;
  std::vector<NodeId> inner_ids(mark() - first, kNoNode);
  std::vector<NodeId> outer;
  const auto need = [&](NodeId id) {
    if (id < first) return outer.push_back(id);
    inner_ids[id - first] = kNeeded;
  };
  for (const Value output : outputs) need(checked_id(output));
  size_t needed_count = 0;
  for (NodeId id = mark(); id-- > first;) {
    if (graph_[id].has_effects && !is_retired(id) && id >= first_effect && id < last_effect)
      need(id);
    if (inner_ids[id - first] != kNeeded) continue;
    ++needed_count;
    for (const NodeId operand : graph_[id].operands) need(operand);
  }
  std::sort(outer.begin(), outer.end());
  outer.erase(std::unique(outer.begin(), outer.end()), outer.end());

  auto graph = std::make_shared<Graph>(graph_.sites());
  graph->reserve(params.size() + outer.size() + needed_count);
  Region region;
  for (const Value value : params) {
    MIND_CHECK(checked_id(value) >= first);
    inner_ids[value.id() - first] = graph->append_param(value.type(), value.node().site);
  }
  const NodeId first_outer = graph->size();
  for (const NodeId id : outer) {
    if (is_copied_into_regions(graph_[id])) {
      graph->append(graph_[id], {});
    } else {
      graph->append_param(*graph_[id].type, graph_[id].site);
      region.captures.emplace_back(*this, id);
    }
  }
  const auto translate = [&](NodeId id) -> NodeId {
    if (id >= first) return inner_ids[id - first];
    return first_outer + (std::lower_bound(outer.begin(), outer.end(), id) - outer.begin());
  };
  for (NodeId id = first; id < mark(); ++id) {
    if (inner_ids[id - first] != kNeeded) continue;
    MIND_CHECK(graph_[id].op != Op::kParam);
    operand_ids_.clear();
    for (const NodeId operand : graph_[id].operands) operand_ids_.push_back(translate(operand));
    inner_ids[id - first] = graph->append(graph_[id], operand_ids_);
  }
  std::vector<NodeId> output_ids;
  output_ids.reserve(outputs.size());
  for (const Value output : outputs) output_ids.push_back(translate(output.id()));
  graph->set_outputs(std::move(output_ids));
  region.graph = std::move(graph);
  return region;
}

void Builder::retire(NodeId first) { std::fill(retired_.begin() + first, retired_.end(), 1); }

GraphPtr Builder::finish(List<Value> outputs) {
  Values params;
  for (const NodeId id : graph_.params()) {
    if (!is_retired(id)) params.emplace_back(*this, id);
  }
  return cut_out(0, params, outputs, 0, mark()).graph;
}

void fail_to_measure_in_region() {
  throw_error(Code::kNotConstant,
              "a shape cannot depend on data inside a branch, a loop or a mapped function",
              "compute it outside, or keep the shape and choose elements with `where`");
}

std::vector<TensorType> types_of(List<Value> values) {
  std::vector<TensorType> types;
  types.reserve(values.size());
  for (const Value value : values) types.push_back(value.type());
  return types;
}

}  // namespace mind
