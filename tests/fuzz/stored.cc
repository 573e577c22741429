// Loads, compiles and runs the stored model of a built executable. The mutator rewrites nodes.
#include <cstring>

#include "fuzz/attempt.h"
#include "fuzz/running.h"
#include "io/bytes.h"
#include "io/checksum.h"
#include "io/elements.h"
#include "model/model.h"

namespace mind::fuzz {
namespace {

// A hostile file has the right size and checksum, so every input is given them.
Model load(std::string bytes) {
  constexpr size_t kChecksumAt = 12;
  constexpr size_t kBodyAt = 24;
  if (bytes.size() >= kBodyAt) {
    const uint32_t checksum = io::crc32(std::string_view(bytes).substr(kBodyAt));
    bytes.replace(kChecksumAt, kBodyAt - kChecksumAt, io::pack(checksum, uint64_t{bytes.size()}));
  }
  const io::FileBytes file = io::own(std::move(bytes));
  return Model::deserialize(file.bytes, file.owner);
}

template <class T>
void mutate_list(std::vector<T>& items, Dice& dice, FunctionRef<T(T old)> make) {
  if (items.empty() || dice.one_in(10)) return items.push_back(make(0));
  if (dice.one_in(10)) return items.pop_back();
  T& item = dice.pick(items);
  item = dice.one_in(5) ? dice.pick(items) : make(item);
}

// A copy with one node changed. Only the reader will check it.
GraphPtr mutated(const Graph& graph, Dice& dice) {
  const auto copy = std::make_shared<Graph>(graph.sites());
  const NodeId chosen = dice.below(graph.size() + 1);
  for (NodeId id = 0; id < graph.size(); ++id) {
    Node node = graph[id];
    std::vector<NodeId> operands(node.operands.begin(), node.operands.end());
    std::vector<int64_t> attrs(node.attr_words.begin(), node.attr_words.end());
    PayloadPtr payload;
    if (has_regions(node.op) && dice.one_in(3)) {
      std::vector<GraphPtr> regions = node.payload->regions;
      GraphPtr& region = dice.pick(regions);
      region = mutated(*region, dice);
      payload = region_payload(std::move(regions));
      node.payload = payload.get();
    } else if (id == chosen && !operands.empty() && (attrs.empty() || dice.one_in(3))) {
      mutate_list<NodeId>(operands, dice, [&](NodeId /*old*/) { return dice.below(id); });
    } else if (id == chosen && node.payload == nullptr && dice.one_in(6)) {
      const auto op = static_cast<Op>(dice.below(kOpCount));
      if (gives_tensor(op) && op != Op::kConstant && op != Op::kParam && node.op != Op::kParam) {
        node.op = op;
      }
    } else if (id == chosen) {
      mutate_list<int64_t>(attrs, dice, [&](int64_t old) {
        if (node.op == Op::kElementwise) return static_cast<int64_t>(dice.below(kScalarOpCount));
        // In memory such a word is an address, which no file can supply.
        const int64_t word = dice.integer(old);
        return Dim::is_expression(word) ? old : word;
      });
    }
    node.attr_words = attrs;
    copy->append(node, operands);
  }
  std::vector<NodeId> outputs = graph.outputs();
  if (chosen == graph.size() && !outputs.empty()) dice.pick(outputs) = dice.below(graph.size());
  copy->set_outputs(std::move(outputs));
  return copy;
}

void mutate_graph(std::string& bytes, Dice& dice) {
  const Model model = load(bytes);
  Program program = model.stage(model.placeholders());
  // Storing a graph with symbols replays it, and only the reader may meet a damaged one.
  if (program.graph->symbols() != nullptr) return mutate_bytes(bytes);
  program.graph = mutated(*program.graph, dice);
  const std::vector<std::string> names(program.graph->params().size());
  bytes = Model::from_program(program, names, model.options()).serialize();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Dice dice(text_of(data, size));
  attempt([&] {
    const Model model = load(std::string(text_of(data, size)));
    if (dice.one_in(8)) model.specialize(model.placeholders());  // With the stored settings.
    compile_and_run(
        model.inputs(), [&](List<Tensor> arguments) { return model.stage(arguments); }, dice);
  });
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  Dice dice(seed);
  std::string bytes(text_of(data, size));
  const bool holds_graph = bytes.find("graph") != bytes.npos;
  if (!holds_graph || dice.one_in(5) || !attempt([&] { mutate_graph(bytes, dice); })) {
    mutate_bytes(bytes);
  }
  return deliver(bytes, data, capacity);
}

}  // namespace mind::fuzz
