#include "profile/dot_graph.h"

#include <map>

#include "ir/printer.h"
#include "profile/markup.h"
#include "profile/source_line.h"
#include "runtime/executable.h"

namespace mind::profile {
namespace {

// Graphviz reads backslashes and entities in a quoted label.
std::string label_text(std::string_view text) {
  std::string out;
  for (const char letter : printable(text)) {
    if (letter == '"' || letter == '\\') out += '\\';
    out += letter == '&' ? "&amp;" : std::string(1, letter);
  }
  return out;
}

class DotWriter {
 public:
  explicit DotWriter(const Executable& executable) : sites_(*executable.graph().sites()) {
    const plan::Plan& plan = executable.plan();
    const KernelTable& kernels = executable.kernels();
    for (size_t step = 0; step < plan.steps.size(); step += kernels[step].steps) {
      if (!is_kernel(plan.steps[step].action)) continue;
      for (const plan::Step& part : std::span(plan.steps).subspan(step, kernels[step].steps)) {
        // A copy may be for an operand or a result. The step that computes the nodes comes after.
        const bool copies = std::holds_alternative<CopySpec>(part.action);
        for (const Node* node : plan.nodes_of(part)) {
          const bool is_copy =
              node->op == Op::kPad || node->op == Op::kConcat || node->op == Op::kContiguous;
          if (!copies || is_copy) steps_[node] = step;
        }
      }
    }
  }

  std::string write(const Graph& graph) && {
    const std::string prefix = write_nodes(graph);
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      text_ += cat("out", i, " [label=\"output ", i, "\", shape=ellipse];\n");
      edges_ += cat(prefix, graph.outputs()[i], " -> out", i, ";\n");
    }
    return cat(
        "digraph model {\n", "graph [fontname=monospace, fontsize=10, labeljust=l];\n",
        "node [shape=box, style=filled, fillcolor=white, fontname=monospace, fontsize=10];\n",
        text_, edges_, "}\n");
  }

 private:
  std::string node_line(const std::string& name, const Node& node) const {
    const bool is_leaf = node.operands.empty();
    std::string label = cat(label_of(node));
    if (node.op == Op::kLiteral) label = cat(node.literal());
    if (gives_tensor(node.op)) label += cat(' ', *node.type);
    if (node.site != 0 && !is_leaf) label += "\\n" + label_text(cat(source_of(sites_, node.site)));
    return cat(name, " [label=\"", label, is_leaf ? "\", shape=ellipse];\n" : "\"];\n");
  }

  // Gives what the nodes' names start with.
  std::string write_nodes(const Graph& graph) {
    std::string prefix = cat('g', graph_count_++, 'n');
    std::map<size_t, std::string> groups;
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph[id];
      const std::string name = cat(prefix, id);
      const auto step = steps_.find(&node);
      (step != steps_.end() ? groups[step->second] : text_) += node_line(name, node);
      for (const NodeId operand : node.operands)
        edges_ += cat(prefix, operand, " -> ", name, ";\n");
      if (has_regions(node.op)) write_regions(name, node);
    }
    for (const auto& [step, nodes] : groups) {
      text_ += cat("subgraph cluster_", prefix, "_step", step, " {\nlabel=\"step ", step,
                   "\"; style=filled; fillcolor=\"#dcebfa\";\n", nodes, "}\n");
    }
    return prefix;
  }

  void write_regions(const std::string& owner, const Node& node) {
    for (size_t i = 0; i < node.payload->regions.size(); ++i) {
      constexpr const char* kSides[] = {"then", "else", "gradient"};
      const char* role = node.op == Op::kLoop ? "loop body" : kSides[i];
      text_ += cat("subgraph cluster_", owner, '_', i, " {\nlabel=\"", role, "\"; style=dashed;\n");
      const std::string prefix = write_nodes(node.region(i));
      text_ += "}\n";
      for (const NodeId output : node.region(i).outputs()) {
        edges_ += cat(prefix, output, " -> ", owner, " [style=dashed];\n");
      }
    }
  }

  const SiteTable& sites_;
  std::map<const Node*, size_t> steps_;
  int graph_count_ = 0;
  std::string text_;
  std::string edges_;
};

}  // namespace

std::string dot_graph(const Executable& executable) {
  return DotWriter(executable).write(executable.graph());
}

}  // namespace mind::profile
