#include "ir/printer.h"

namespace mind {
namespace {

constexpr int64_t kMostConstantElementsShown = 8;

void append_ids(std::string& out, std::span<const NodeId> ids) {
  for (size_t i = 0; i < ids.size(); ++i) out += cat(i == 0 ? " %" : ", %", ids[i]);
}

// Those that neither the label nor the type already tells.
std::span<const int64_t> shown_attrs(const Node& node) {
  switch (node.op) {
    case Op::kLiteral:
    case Op::kIota:
    case Op::kElementwise:
    case Op::kReshape:
    case Op::kBroadcast: return {};
    case Op::kExtent:
    case Op::kReduce: return node.attr_words.subspan(1);
    default: return node.attr_words;
  }
}

void append_details(std::string& out, const Node& node) {
  const auto attrs = shown_attrs(node);
  for (size_t i = 0; i < attrs.size(); ++i)
    out += cat(i == 0 ? " [" : ", ", Dim::from_word(attrs[i]));
  if (!attrs.empty()) out += ']';
  if (node.op == Op::kLiteral) out += cat(' ', node.literal());
  if (node.op == Op::kConstant && node.count() <= kMostConstantElementsShown) {
    out += cat(' ', node.payload->constant.tensor().reshaped({node.count()}));
  }
  if (node.payload == nullptr) return;
  for (const std::string& text : node.payload->texts) out += ' ' + quote(text);
}

void append_graph(std::string& out, const Graph& graph, const std::string& indent) {
  out += '(';
  for (const NodeId id : graph.params()) {
    out += cat(id == graph.params()[0] ? "%" : ", %", id, ": ", *graph[id].type);
  }
  out += ") {\n";
  const std::string inner = indent + "  ";
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.op == Op::kParam) continue;
    out += cat(inner, '%', id, " = ", label_of(node));
    append_ids(out, node.operands);
    append_details(out, node);
    if (gives_tensor(node.op)) out += cat(" : ", *node.type);
    if (has_regions(node.op)) {
      constexpr std::string_view kOpenings[] = {" ", " else ", " with gradient "};
      for (size_t i = 0; i < node.payload->regions.size(); ++i) {
        out += kOpenings[i];
        append_graph(out, node.region(i), inner);
      }
    }
    out += '\n';
  }
  out += inner + "return";
  append_ids(out, graph.outputs());
  out += '\n' + indent + '}';
}

}  // namespace

void append_text(std::string& out, const Graph& graph) {
  out += "graph";
  append_graph(out, graph, "");
  out += '\n';
}

std::string_view label_of(const Node& node) {
  if (node.op == Op::kElementwise) return info(node.scalar_op()).name;
  if (node.op == Op::kReduce) return name_of(node.as<attrs::Reduce>().kind);
  return name_of(node.op);
}

}  // namespace mind
