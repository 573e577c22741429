#include "ir/graph.h"

#include <utility>

namespace mind {

NodeId Graph::append(const Node& model, std::span<const NodeId> operands) {
  if (nodes_.size() == kMaxNodes) fail(Code::kLimit, "the graph has over ", kMaxNodes, " nodes");
  Node node = model;
  node.type = intern(*model.type, operands);
  node.operands = arena_.copy(operands);
  node.attr_words = arena_.copy(model.attr_words);
  node.has_effects = role_of(node.op) == Role::kEffect;
  node.is_constant = gives_tensor(node.op) && node.op != Op::kParam;
  node.is_symbolic = note_symbols(node);
  for (const NodeId operand : operands) {
    node.is_constant &= nodes_[operand].is_constant;
    node.is_symbolic |= nodes_[operand].is_symbolic;
  }
  if (node.payload != nullptr) {
    payloads_.push_back(node.payload->shared_from_this());
    for (const GraphPtr& region : node.payload->regions) {
      node.has_effects |= region->has_effects();
      node.is_symbolic |= region->symbols() != nullptr;
      if (symbols_ == nullptr) symbols_ = region->symbols();
    }
  }
  has_effects_ |= node.has_effects;
  has_measures_ |= node.op == Op::kMeasure;
  if (node.op == Op::kParam) params_.push_back(size());
  nodes_.push_back(node);
  return size() - 1;
}

NodeId Graph::append_param(const TensorType& type, SiteId site) {
  const AttrWords encoded(attrs::Param{type.dtype, type.shape});
  return append({.op = Op::kParam, .site = site, .type = &type, .attr_words = encoded.words()}, {});
}

// A symbol enters a graph through attributes. Only a literal's words can be any bits.
bool Graph::note_symbols(const Node& node) {
  if (node.op == Op::kLiteral) return false;
  bool found = false;
  for (const int64_t word : node.attr_words) {
    if (!Dim::is_expression(word)) continue;
    Symbols* const table = Dim::from_word(word).expression()->table;
    if (symbols_ == nullptr) symbols_ = table->shared_from_this();
    MIND_CHECK(symbols_.get() == table);
    found = true;
  }
  return found;
}

// Most nodes have the type of an operand, and sharing it keeps the graph small.
const TensorType* Graph::intern(const TensorType& type, std::span<const NodeId> operands) {
  for (const NodeId operand : operands) {
    if (is_identical(*nodes_[operand].type, type)) return nodes_[operand].type;
  }
  return arena_.copy(std::span(&type, 1)).data();
}

PayloadPtr region_payload(std::vector<GraphPtr> regions) {
  auto payload = std::make_shared<Payload>();
  payload->regions = std::move(regions);
  return payload;
}

}  // namespace mind
