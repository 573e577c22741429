#include "verify/fingerprint.h"

#include <algorithm>

#include "io/elements.h"
#include "ir/printer.h"

namespace mind::verify {
namespace {

using Keys = std::vector<std::string>;

std::string key_of(std::string_view text) { return io::sha256({text}); }

std::string graph_key(const Graph& graph, const Keys& param_keys) {
  const Keys keys = node_keys(graph, param_keys);
  std::string text;
  for (const NodeId id : graph.outputs()) text += keys[id];
  text += " effects ";
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].has_effects && !gives_tensor(graph[id].op)) text += keys[id];
  }
  return key_of(text);
}

// The operands of a branch or loop that come before its captures, whose order follows staging.
size_t ordered_operands(const Node& node) {
  if (node.op == Op::kIf) return 1;
  return node.op == Op::kLoop ? kFirstCarriedOperand + node.as<attrs::Loop>().carried_count
                              : node.operands.size();
}

std::string expression_of(const Node& node, const Keys& keys) {
  // By their values, since the bits of a NaN depend on the machine that made it.
  if (node.op == Op::kLiteral) return hash_of({Tensor::filled({}, node.literal())});
  if (node.op == Op::kConstant) return hash_of({node.payload->constant.tensor()});

  std::string text = cat(label_of(node), ' ', *node.type);
  // The label and the type stand for the attributes that are enumerators.
  if (node.op != Op::kElementwise) {
    for (const int64_t attr : node.attr_words.subspan(node.op == Op::kReduce ? 1 : 0)) {
      text += cat(' ', attr);
    }
  }
  for (const NodeId id : node.operands.first(ordered_operands(node))) text += cat(' ', keys[id]);
  if (node.payload == nullptr) return text;
  for (const std::string& words : node.payload->texts) text += quote(words);
  for (const GraphPtr& region : node.payload->regions) {
    text += graph_key(*region, region_param_keys(node, keys));
  }
  return text;
}

}  // namespace

std::string hash_of(List<Tensor> tensors) {
  std::vector<NamedTensor> named;
  named.reserve(tensors.size());
  for (const Tensor& tensor : tensors) named.push_back({{}, tensor});
  return io::hash_tensors(named);
}

Keys input_keys(const Graph& graph) {
  Keys keys;
  for (const NodeId id : graph.params()) {
    keys.push_back(key_of(cat("input ", keys.size(), ' ', *graph[id].type)));
  }
  return keys;
}

Keys region_param_keys(const Node& node, const Keys& keys) {
  Keys params;
  const size_t ordered = ordered_operands(node);
  if (node.op == Op::kLoop) {
    // An inner loop's counter must differ from that of the loop around it, which it may capture.
    std::string start;
    for (const NodeId id : node.operands.first(ordered)) start += keys[id];
    Keys captured;
    for (const NodeId id : node.operands.subspan(ordered)) captured.push_back(keys[id]);
    std::ranges::sort(captured);
    for (const std::string& key : captured) start += key;
    start = key_of(start);
    for (int64_t i = 0; i < kFirstCarriedInRegion + node.as<attrs::Loop>().carried_count; ++i) {
      params.push_back(key_of(cat("carried ", i, ' ', start)));
    }
  }
  for (const NodeId id : node.operands.subspan(ordered)) params.push_back(keys[id]);
  return params;
}

Keys node_keys(const Graph& graph, const Keys& param_keys) {
  Keys keys(graph.size());
  for (size_t i = 0; i < param_keys.size(); ++i) keys[graph.params()[i]] = param_keys[i];
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].op != Op::kParam) keys[id] = key_of(expression_of(graph[id], keys));
  }
  return keys;
}

std::string fingerprint(const Graph& graph) { return graph_key(graph, input_keys(graph)); }

}  // namespace mind::verify
