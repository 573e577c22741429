#include "onnx_export/graph_writer.h"

#include "onnx_export/layers.h"
#include "onnx_export/tensor_nodes.h"

namespace mind::onnx_export {
namespace {

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const NodeId operand : graph[id].operands) ++uses[operand];
  }
  for (const NodeId output : graph.outputs()) ++uses[output];
  return uses;
}

class GraphWriter {
 public:
  GraphWriter(Scope& scope, const Graph& graph, List<Term> arguments)
      : scope_(scope), graph_(graph), terms_(graph.size()) {
    for (size_t i = 0; i < arguments.size(); ++i)
      terms_[graph.params()[i]] = {&scope, arguments[i].name, arguments[i].dtype};
  }

  Terms write(List<NodeId> wanted) {
    std::vector<bool> is_live(graph_.size());
    std::unordered_map<NodeId, Layer> layers;
    for (const NodeId id : wanted) is_live[id] = true;
    for (NodeId id = graph_.size(); id-- > 0;) {
      const Node& node = graph_[id];
      if (node.has_effects || node.op == Op::kMeasure) is_live[id] = node.op != Op::kPrint;
      if (!is_live[id]) continue;
      if (const std::optional<Layer> layer = find_layer(graph_, id)) {
        is_live[layer->input] = true;
        layers.emplace(id, *layer);
      } else {
        for (const NodeId operand : node.operands) is_live[operand] = true;
      }
    }
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!is_live[id] || graph_[id].op == Op::kParam) continue;
      try {
        const auto layer = layers.find(id);
        if (layer == layers.end()) {
          write_node(id);
        } else {
          terms_[id] = layer->second.write(terms_[layer->second.input]);
        }
      } catch (Error& error) {
        if (error.place.file.empty()) error.place = graph_.sites()->place(graph_[id].site);
        throw;
      }
    }
    return terms_of(wanted);
  }

 private:
  Terms terms_of(List<NodeId> ids) const {
    Terms terms;
    for (const NodeId id : ids) terms.push_back(terms_[id]);
    return terms;
  }

  void write_node(NodeId id) {
    const Node& node = graph_[id];
    const Terms operands = terms_of(node.operands);
    if (node.op == Op::kIf) {
      results_[id] = write_branch(node, operands);
    } else if (node.op == Op::kLoop) {
      results_[id] = write_loop(node, operands);
    } else if (node.op == Op::kResult) {
      terms_[id] = results_[node.operands[0]][node.as<attrs::Result>().index];
    } else if (node.op == Op::kAssert) {
      scope_.check(operands[0], node.payload->texts[0]);
    } else if (node.op == Op::kMeasure) {
      measure(node.as<attrs::Measure>().symbols, operands[0]);
    } else {
      terms_[id] = write_tensor_node({graph_, node, scope_, operands});
    }
  }

  void measure(const Shape& symbols, const Term& elements) {
    if (is_float(elements.dtype)) {
      fail(Code::kUnsupportedFeature,
           "a shape that depends on floats of the input cannot be exported to ONNX");
    }
    for (int i = 0; i < symbols.size(); ++i) {
      scope_.define(symbols[i], [elements, i, count = symbols.size()] {
        return part_of_axis(reshape(elements, Shape{count}), 0, i, 1);
      });
    }
  }

  static void add_outputs(Scope& inner, const Graph& region, List<NodeId> ids, List<Term> values) {
    for (size_t i = 0; i < ids.size(); ++i)
      inner.output(inner.claim_name("result"), values[i], region[ids[i]].shape());
  }

  // If and Loop need a result, even where a region only checks something.
  static void add_placeholder(Scope& inner, std::vector<DType>& results) {
    inner.output(inner.claim_name("result"), inner.scalar(Scalar::of(DType::kBool, true)), {});
    results = {DType::kBool};
  }

  Terms write_branch(const Node& node, List<Term> operands) {
    std::vector<Attribute> sides;
    std::vector<DType> results;
    for (const std::string_view role : {"then_branch", "else_branch"}) {
      const Graph& region = node.region(sides.size());
      Scope inner(scope_, role);
      add_outputs(inner, region, region.outputs(), write_graph(inner, region, operands.subspan(1)));
      results.clear();
      for (const NodeId output : region.outputs()) results.push_back(region[output].dtype());
      if (results.empty()) add_placeholder(inner, results);
      sides.push_back(Attribute::graph(role, inner.message().bytes()));
    }
    return scope_.node("If", {operands[0]}, results, sides);
  }

  // A scan fills a carried table row by row, and never reads it. ONNX would copy that table in each
  // trip, so the loop stacks the indices and the rows, and one scatter follows it.
  static bool is_only_filled(const Graph& body, List<int> uses, size_t position) {
    const NodeId table = body.params()[position];
    const NodeId next = body.outputs()[position];
    const Node& node = body[next];
    return node.op == Op::kScatter && node.operands[0] == table && uses[table] == 1 &&
           uses[next] == 1 && node.as<attrs::Scatter>().picks.axis == 0;
  }

  Terms write_loop(const Node& node, List<Term> operands) {
    const Graph& body = node.region();
    const std::vector<int> uses = count_uses(body);
    const auto count = static_cast<size_t>(node.as<attrs::Loop>().carried_count);
    Scope inner(scope_, "body");
    Terms arguments{inner.input("trip", {DType::kI64})};
    inner.input("go", {DType::kBool});
    arguments.insert(arguments.end(), operands.begin() + kFirstCarriedOperand, operands.end());

    Terms inputs{operands[0], operands[1]};
    std::vector<NodeId> outputs{body.outputs()[0]};
    std::vector<size_t> kept, filled;
    for (size_t i = kFirstCarriedInRegion; i < kFirstCarriedInRegion + count; ++i)
      (is_only_filled(body, uses, i) ? filled : kept).push_back(i);
    for (const size_t i : kept) {
      inputs.push_back(arguments[i]);
      arguments[i] = inner.input("carried", *body[body.params()[i]].type);
      outputs.push_back(body.outputs()[i]);
    }
    for (const size_t i : filled) {
      const auto indices_and_rows = body[body.outputs()[i]].operands.subspan(1);
      outputs.insert(outputs.end(), indices_and_rows.begin(), indices_and_rows.end());
    }
    add_outputs(inner, body, outputs, GraphWriter(inner, body, arguments).write(outputs));
    std::vector<DType> dtypes;
    for (const NodeId output : std::span(outputs).subspan(1))
      dtypes.push_back(body[output].dtype());
    if (dtypes.empty()) add_placeholder(inner, dtypes);
    const Terms given =
        scope_.node("Loop", inputs, dtypes, {Attribute::graph("body", inner.message().bytes())});

    Terms results(count);
    auto next = given.begin();
    for (const size_t i : kept) results[i - kFirstCarriedInRegion] = *next++;
    for (const size_t i : filled) {
      const Node& fill = body[body.outputs()[i]];
      const Term indices = reshape(*next++, Shape{1, -1});
      results[i - kFirstCarriedInRegion] =
          scatter(arguments[i], fill.shape(), fill.as<attrs::Scatter>(), indices, *next++);
    }
    return results;
  }

  Scope& scope_;
  const Graph& graph_;
  Terms terms_;
  std::unordered_map<NodeId, Terms> results_;
};

}  // namespace

Terms write_graph(Scope& scope, const Graph& graph, List<Term> arguments) {
  return GraphWriter(scope, graph, arguments).write(graph.outputs());
}

}  // namespace mind::onnx_export
