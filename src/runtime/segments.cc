#include "runtime/segments.h"

#include <algorithm>
#include <unordered_map>

#include "ir/measure.h"
#include "ir/printer.h"
#include "ir/replay.h"
#include "passes/rewriter.h"

namespace mind {

// Its values are named by their nodes in the whole graph.
struct Segments::Segment {
  GraphPtr graph;
  std::vector<NodeId> imports;  // One for each parameter.
  std::vector<NodeId> exports;  // Its outputs, before the one that is measured.
  std::vector<NodeId> last_reads;
  Shape measured;
  std::vector<Dim> symbols;  // Those that it needs.
  std::unique_ptr<ExecutableCache> cache;
};

// A node goes in the first segment that reads it, so that little has to be kept between them.
class Segments::Cutter {
 public:
  explicit Cutter(const Graph& graph) : graph_(graph), homes_(graph.size()) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      homes_[id] = graph[id].has_effects ? static_cast<uint32_t>(effects_.size() - 1) : kNoNode;
      if (graph[id].has_effects) effects_.back().push_back(id);
      if (graph[id].op == Op::kMeasure) effects_.emplace_back();
    }
    const auto last = static_cast<uint32_t>(effects_.size() - 1);
    for (const NodeId output : graph.outputs()) homes_[output] = std::min(homes_[output], last);
    for (NodeId id = graph.size(); id-- > 0;) {
      for (const NodeId operand : graph[id].operands)
        homes_[operand] = std::min(homes_[operand], homes_[id]);
    }
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (graph[id].op == Op::kResult) homes_[id] = homes_[graph[id].operands[0]];
    }
  }

  std::vector<Segment> cut() {
    std::vector<Segment> segments(effects_.size());
    segments.back().exports = graph_.outputs();
    std::vector<bool> is_read_later(graph_.size());
    for (size_t index = segments.size(); index-- > 0;) {
      fill(segments[index], index);
      for (const NodeId id : segments[index].imports) {
        if (is_read_later[id]) continue;
        is_read_later[id] = true;
        segments[index].last_reads.push_back(id);
        if (graph_[id].op != Op::kParam) segments[homes_[id]].exports.push_back(id);
      }
    }
    return segments;
  }

 private:
  // Constants and views cost less to repeat than to pass on.
  bool is_imported(NodeId id, size_t index) const {
    const Node& node = graph_[id];
    return node.op == Op::kParam || (homes_[id] < index && !node.is_constant && !is_view(node.op));
  }

  void fill(Segment& segment, size_t index) const {
    std::vector<NodeId> outputs = segment.exports;
    std::vector<NodeId> effects = effects_[index];
    if (index + 1 < effects_.size()) {
      segment.measured = graph_[effects.back()].as<attrs::Measure>().symbols;
      outputs.push_back(graph_[effects.back()].operands[0]);
      effects.pop_back();
    }
    std::unordered_map<NodeId, NodeId> copies;
    std::vector<NodeId> needed;
    const auto need = [&](List<NodeId> ids) {
      for (const NodeId id : ids) {
        if (copies.emplace(id, kNoNode).second) needed.push_back(id);
      }
    };
    need(outputs);
    need(effects);
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
    for (size_t next = 0; next < needed.size(); ++next) {
      if (!is_imported(needed[next], index)) need(graph_[needed[next]].operands);
    }
    std::ranges::sort(needed);

    auto graph = std::make_shared<Graph>(graph_.sites());
    std::vector<NodeId> operands;
    for (const NodeId id : needed) {
      if (is_imported(id, index)) {
        segment.imports.push_back(id);
        copies[id] = graph->append_param(*graph_[id].type, graph_[id].site);
        continue;
      }
      operands.clear();
      for (const NodeId operand : graph_[id].operands) operands.push_back(copies[operand]);
      copies[id] = graph->append(graph_[id], operands);
    }
    for (NodeId& output : outputs) output = copies[output];
    graph->set_outputs(std::move(outputs));
    segment.graph = std::move(graph);
  }

  const Graph& graph_;
  std::vector<uint32_t> homes_;
  std::vector<std::vector<NodeId>> effects_{1};  // Of each segment, in order.
};

Segments::Segments(GraphPtr graph, CompileOptions options)
    : graph_(std::move(graph)), options_(std::move(options)), segments_(Cutter(*graph_).cut()) {
  options_.in_place.clear();
  for (Segment& segment : segments_) {
    std::vector<Dim> extents;
    passes::any_node(*segment.graph, [&](const Graph& /*owner*/, const Node& node) {
      if (node.op != Op::kLiteral)
        std::ranges::transform(node.attr_words, std::back_inserter(extents), Dim::from_word);
      return false;
    });
    segment.symbols = symbols_in(extents);
    std::vector<std::string> names;
    names.reserve(segment.symbols.size());
    for (const Dim symbol : segment.symbols) names.push_back(symbol.expression()->name);
    segment.cache = std::make_unique<ExecutableCache>(options_, std::move(names));
  }
  graph_->symbols()->freeze();
}

Segments::~Segments() = default;

size_t Segments::count() const { return segments_.size(); }

std::vector<Tensor> Segments::run(List<Tensor> inputs, RunOne run_one) const {
  std::unordered_map<NodeId, Tensor> live;
  std::vector<TensorType> types;
  for (size_t i = 0; i < inputs.size(); ++i) {
    live[graph_->params()[i]] = inputs[i];
    types.push_back(inputs[i].type());
  }
  Substitution values = match_params(*graph_, types);
  for (size_t index = 0;; ++index) {
    if (const Condition* broken = values.broken_condition())
      throw UnmetGuard(broken_condition_error(*broken, values));
    const Segment& segment = segments_[index];
    ExecutableCache::Key key;
    for (const Dim symbol : segment.symbols) key.push_back(values.find(symbol).value());
    const auto part = segment.cache->find(key, [&](List<Dim> extents) {
      Substitution open(*graph_->symbols());
      for (size_t i = 0; i < extents.size(); ++i) open.set(segment.symbols[i], extents[i]);
      return Program{
          converted(*segment.graph, [&](Dim extent) { return open.find(extent).value(); })};
    });

    std::vector<Tensor> given;
    given.reserve(segment.imports.size());
    for (const NodeId id : segment.imports) given.push_back(live.at(id));
    for (const NodeId id : segment.last_reads) live.erase(id);
    std::vector<Tensor> results = run_one(index, part->executable, given);
    if (index + 1 == segments_.size()) return results;

    for (size_t i = 0; i < segment.exports.size(); ++i) live[segment.exports[i]] = results[i];
    const std::vector<int64_t> measured = measured_values(results.back());
    for (int i = 0; i < segment.measured.size(); ++i) {
      const Dim symbol = segment.measured[i];

      if (symbol.expression()->least >= 0 && (measured[i] < 0 || measured[i] > kMaxElements))
        fail(Code::kLimit, "a shape would have the extent ", measured[i]);
      values.set(symbol, measured[i]);
    }
  }
}

std::string Segments::describe() const {
  std::string text;
  for (const Segment& segment : segments_) {
    text += cat("segment ", &segment - segments_.data(),
                segment.measured.empty() ? "" : cat(", whose last result gives ", segment.measured),
                ": ", *segment.graph);
  }
  return text;
}

}  // namespace mind
