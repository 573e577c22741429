#include "model/stored_graph.h"

#include <algorithm>
#include <set>

#include "ir/rules.h"
#include "model/stored_symbols.h"
#include "transforms/custom_gradient.h"

namespace mind {
namespace {

// The front ends allow 256, and a transform may add a few levels.
constexpr int kMostNesting = 320;

// The enums whose values appear among a node's attributes, each spelled out once in the file.
enum Vocabulary : uint8_t { kOps, kDTypes, kFunctions, kReductions, kVocabularyCount };

std::vector<std::string_view> words_of(int vocabulary) {
  std::vector<std::string_view> words;
  if (vocabulary == kOps) {
    for (const OpTraits& op : kOpTraits) words.push_back(op.name);
  }
  if (vocabulary == kDTypes) {
    for (const DTypeTraits& dtype : kDTypeTraits) words.emplace_back(dtype.name);
  }
  if (vocabulary == kReductions) words.assign(std::begin(kReduceNames), std::end(kReduceNames));
  if (vocabulary == kFunctions) {
    for (const ScalarOpInfo& function : kScalarOps) words.push_back(function.name);
  }
  return words;
}

void write_nodes(ByteWriter& out, const Graph& graph) {
  out.size(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    out.integer(static_cast<int64_t>(node.op));
    out.integer(node.site);
    out.size(node.operands.size());
    for (const NodeId operand : node.operands) out.integer(id - operand - 1);
    // An `if` has no attributes, so one word there says that it has a custom gradient.
    out.size(has_custom_gradient(node) ? 1 : node.attr_words.size());
    if (has_custom_gradient(node)) out.integer(1);
    for (const int64_t word : node.attr_words)
      out.integer(node.op == Op::kLiteral ? word : stored_word(Dim::from_word(word)));
    if (node.op == Op::kConstant) {
      out.tensor(node.payload->constant.tensor());
    } else if (has_regions(node.op)) {
      for (const GraphPtr& region : node.payload->regions) write_nodes(out, *region);
    } else if (node.payload != nullptr) {
      out.size(node.payload->texts.size());
      for (const std::string& text : node.payload->texts) out.text(text);
    }
  }
  out.size(graph.outputs().size());
  for (const NodeId output : graph.outputs()) out.integer(output);
}

class GraphReader {
 public:
  GraphReader(ByteReader& in, bool has_symbols) : in_(in) {
    for (int vocabulary = 0; vocabulary < kVocabularyCount; ++vocabulary) {
      const std::vector<std::string_view> known = words_of(vocabulary);
      for (size_t left = in.count(); left > 0; --left) {
        const auto found = std::find(known.begin(), known.end(), in.text());
        meanings_[vocabulary].push_back(found == known.end() ? -1 : found - known.begin());
      }
    }
    read_sites();
    if (has_symbols) symbols_.emplace(in);
  }

  GraphPtr read_nodes(int depth) {
    in_.require(depth < kMostNesting);
    auto graph = std::make_shared<Graph>(sites_);
    std::vector<NodeId> operands;
    std::set<std::pair<NodeId, int64_t>> results;  // The plan gives each one node.
    for (size_t left = in_.count(); left > 0; --left) {
      Node node{.op = static_cast<Op>(translate(kOps, in_.integer()))};
      node.site = in_.integer_below(std::ssize(sites_->sites));
      operands.resize(in_.count());
      for (NodeId& operand : operands)
        operand = graph->size() - 1 - in_.integer_below(graph->size());
      in_.require(node.op != Op::kMeasure || depth == 0);
      std::vector<int64_t> words = in_.integers();
      const bool has_gradient = node.op == Op::kIf && words == std::vector<int64_t>{1};
      if (has_gradient) words.clear();
      const AttrWords attrs = own_attrs(node.op, words);
      const PayloadPtr payload = read_payload(node.op, has_gradient, depth);
      node.operands = operands;
      node.attr_words = attrs.words();
      node.payload = payload.get();
      const TensorType type = infer_type(*graph, node);
      node.type = &type;
      if (node.op == Op::kResult)
        in_.require(results.emplace(operands[0], node.as<attrs::Result>().index).second);
      graph->append(node, operands);
    }
    std::vector<NodeId> outputs(in_.count());
    for (NodeId& output : outputs) {
      output = in_.integer_below(graph->size());
      in_.require(gives_tensor((*graph)[output].op));
    }
    graph->set_outputs(std::move(outputs));
    return graph;
  }

 private:
  void read_sites() {
    sites_->names.resize(in_.count());
    for (std::string& name : sites_->names) name = in_.text();
    sites_->sites.resize(in_.count());
    for (size_t id = 0; id < sites_->sites.size(); ++id) {
      Site& site = sites_->sites[id];
      site.file = in_.integer_below(std::ssize(sites_->names));
      site.function = in_.integer_below(std::ssize(sites_->names));
      site.line = in_.integer_below(int64_t{1} << 32);
      site.column = in_.integer_below(int64_t{1} << 32);
      site.caller = in_.integer_below(std::max<int64_t>(static_cast<int64_t>(id), 1));
    }
    in_.require(!sites_->sites.empty());
  }

  int64_t translate(Vocabulary vocabulary, int64_t stored) const {
    const std::vector<int64_t>& meanings = meanings_[vocabulary];
    in_.require(stored >= 0 && stored < std::ssize(meanings));
    if (meanings[stored] < 0) {
      fail(Code::kFileFormat, "the stored model uses an op or dtype from a newer mindc");
    }
    return meanings[stored];
  }

  int64_t translate(DType /*any*/, int64_t stored) const { return translate(kDTypes, stored); }
  int64_t translate(ScalarOp /*any*/, int64_t stored) const {
    return translate(kFunctions, stored);
  }
  int64_t translate(ReduceKind /*any*/, int64_t stored) const {
    return translate(kReductions, stored);
  }

  int64_t translate(Dim /*any*/, int64_t stored) const {
    return (symbols_ ? symbols_->find(stored) : Dim(stored)).word();
  }

  AttrWords own_attrs(Op op, const std::vector<int64_t>& words) {
    const auto own = [this](auto any, int64_t stored) { return translate(any, stored); };
    return visit_op(op, [&]<class Attrs>(std::type_identity<Attrs>) {
      return AttrWords(read_attrs<Attrs>(words, own));
    });
  }

  PayloadPtr read_payload(Op op, bool has_gradient, int depth) {
    if ((gives_tensor(op) && op != Op::kConstant) || op == Op::kMeasure) return nullptr;
    auto payload = std::make_shared<Payload>();
    if (op == Op::kConstant) {
      payload->constant = in_.constant();
    } else if (has_regions(op)) {
      payload->regions.resize(has_gradient ? 3 : op == Op::kIf ? 2 : 1);
      for (GraphPtr& region : payload->regions) region = read_nodes(depth + 1);
    } else {
      payload->texts.resize(in_.count());
      for (std::string& text : payload->texts) text = in_.text();
    }
    return payload;
  }

  ByteReader& in_;
  std::vector<int64_t> meanings_[kVocabularyCount];
  std::optional<SymbolReader> symbols_;
  std::shared_ptr<SiteTable> sites_ = std::make_shared<SiteTable>();
};

}  // namespace

void write_graph(ByteWriter& out, const Graph& graph) {
  for (int vocabulary = 0; vocabulary < kVocabularyCount; ++vocabulary) {
    const std::vector<std::string_view> words = words_of(vocabulary);
    out.size(words.size());
    for (const std::string_view word : words) out.text(word);
  }
  const SiteTable& table = *graph.sites();
  out.size(table.names.size());
  std::vector<std::string_view> names(table.names.begin(), table.names.end());
  for (const Site& site : table.sites) {
    // A traced function's file would name the folders of the machine that built it.
    std::string_view& file = names[site.file];
    if (file.starts_with('/')) file.remove_prefix(file.rfind('/') + 1);
  }
  for (const std::string_view name : names) out.text(name);
  out.size(table.sites.size());
  for (const Site& site : table.sites) {
    for (const uint32_t field : {site.file, site.function, site.line, site.column, site.caller}) {
      out.integer(field);
    }
  }
  if (graph.symbols() != nullptr) write_symbols(out, *graph.symbols());
  write_nodes(out, graph);
}

GraphPtr read_graph(ByteReader& in, bool has_symbols) {
  const GraphPtr graph = GraphReader(in, has_symbols).read_nodes(0);
  in.require(has_symbols == (graph->symbols() != nullptr));
  if (has_symbols) graph->symbols()->freeze();
  return graph;
}

}  // namespace mind
