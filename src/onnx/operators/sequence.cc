// Sequences and optional values. A sequence's length is known while it is staged.
#include <algorithm>

#include "onnx/containers.h"
#include "onnx/operator.h"
#include "ops/ops.h"

namespace mind::onnx {
namespace {

using namespace ops;

constexpr int64_t kLongest = 10'000;

void expect_short(int64_t length) {
  if (length > kLongest) fail(Code::kLimit, "a sequence has at most ", kLongest, " items");
}

Value sequence_of(const NodeView& node, Values items) {
  expect_short(std::ssize(items));
  return node.containers().add(node.builder(), {std::move(items)});
}

// With `is_between`, the end is a position too.
int64_t position(const NodeView& node, size_t input, int64_t length, bool is_between) {
  const int64_t last = is_between ? length : length - 1;
  const int64_t given = node.has(input) ? int64_t{node.extent_of(node.tensor(input))} : last;
  if (given < -length || given > last || last < 0)
    fail(Code::kIndexOutOfBounds, "position ", given, " is outside a sequence of ", length);
  return given < 0 ? given + length : given;
}

Results construct(const NodeView& node) { return sequence_of(node, node.inputs()); }

Results length(const NodeView& node) {
  return full(node.builder(), {}, std::ssize(node.sequence(0)), DType::kI64);
}

Results item_at(const NodeView& node) {
  const Values& items = node.sequence(0);
  const Value index = node.tensor(1);
  const auto is_like_first = [&](Value item) {
    return !node.containers().holds(item) && item.dtype() == items[0].dtype() &&
           surely_equal(item.shape(), items[0].shape());
  };
  // A loop that reads one item in each trip is unrolled, which is cheaper than stacking in it.
  if (!index.node().is_constant && !node.builder().is_in_region() && !items.empty() &&
      std::ranges::all_of(items, is_like_first))
    return gather(stack(items), prim::reshape(index, {}));
  return items[position(node, 1, std::ssize(items), false)];
}

Results insert(const NodeView& node) {
  Values items = node.sequence(0);
  items.insert(items.begin() + position(node, 2, std::ssize(items), true), node[1]);
  return sequence_of(node, std::move(items));
}

Results erase(const NodeView& node) {
  Values items = node.sequence(0);
  items.erase(items.begin() + position(node, 1, std::ssize(items), false));
  return sequence_of(node, std::move(items));
}

Results split_up(const NodeView& node) {
  const Value x = node.of_rank(0, 1);
  const Dictionary* const dictionary = node.containers().find<Dictionary>(x);
  require(dictionary != nullptr || !node.containers().holds(x), "it splits a tensor, not ",
          node.containers().describe(x));
  const int axis = normalize_axis("axis", node.integer("axis", 0), x.rank());
  const Dim extent = x.shape()[axis];
  std::vector<Dim> sizes = node.has(1) ? node.extents_of(node.tensor(1)) : std::vector<Dim>{1};
  if (!node.has(1) || node[1].rank() == 0) {
    const Dim each = sizes[0];
    require(must_be_at_most(1, each), "the size of a part should be positive");
    const int64_t count = ceil_div(extent, each);
    expect_short(count);
    sizes.assign(count, each);
    if (count > 0) sizes.back() = extent - (count - 1) * each;
  }
  Values parts = sizes.empty() ? Values() : split(x, sizes, axis);
  for (Value& part : parts) {
    if (!node.has(1) && !node.flag("keepdims", true)) part = squeeze(part, {axis});
    if (dictionary != nullptr) part = node.containers().add({part, *dictionary});
  }
  return sequence_of(node, std::move(parts));
}

Results join(const NodeView& node) {
  require(!node.sequence(0).empty(), "the sequence is empty");
  return node.containers().combined(node.sequence(0), [&](List<Value> parts) {
    return (node.flag("new_axis") ? stack : concat)(parts, node.integer("axis"));
  });
}

Results map_items(const NodeView& node) {
  const size_t count = node.sequence(0).size();
  std::vector<Values> outputs(node.output_count_of("body"));
  for (size_t i = 0; i < count; ++i) {
    Values arguments = node.inputs();
    for (Value& argument : arguments) {
      const Sequence* const sequence = node.containers().find<Sequence>(argument);
      if (sequence == nullptr) continue;
      require(sequence->items.size() == count, "its sequences differ in length");
      argument = sequence->items[i];
    }
    const Values results = node.run("body", arguments, full(node.builder(), {}, i, DType::kI64));
    for (size_t j = 0; j < outputs.size(); ++j) outputs[j].push_back(results[j]);
  }
  Values sequences;
  for (Values& items : outputs) sequences.push_back(sequence_of(node, std::move(items)));
  return sequences;
}

bool is_present(const NodeView& node) {
  return node.has(0) && node.containers().find<Nothing>(node[0]) == nullptr;
}

Results wrap(const NodeView& node) {
  return node.has(0) ? node[0] : node.containers().add_nothing(node.builder());
}

Results has_element(const NodeView& node) {
  return full(node.builder(), {}, is_present(node), DType::kBool);
}

Results unwrap(const NodeView& node) {
  require(is_present(node), "the optional value is absent");
  return node[0];
}

constexpr Operator kOperators[] = {
    on_containers({"ConcatFromSequence", 11, join, {"sequence", "axis new_axis"}}),
    on_containers({"Optional", 15, wrap, {"input", "type"}}),
    on_containers({"OptionalGetElement", 15, unwrap}),
    on_containers({"OptionalHasElement", 15, has_element}),
    on_containers({"SequenceAt", 11, item_at, {"sequence position"}}),
    on_containers({"SequenceConstruct", 11, construct, {"inputs..."}}),
    on_containers({"SequenceEmpty", 11, construct, {"", "dtype"}}),
    on_containers({"SequenceErase", 11, erase, {"sequence position"}}),
    on_containers({"SequenceInsert", 11, insert, {"sequence tensor position"}}),
    on_containers({"SequenceLength", 11, length}),
    on_containers({"SequenceMap", 17, map_items, {"sequence inputs...", "body", "outputs..."}}),
    on_containers({"SplitToSequence", 11, split_up, {"input split", "axis keepdims"}}),
};

}  // namespace

Family sequence_operators() { return {"sequences and optional values", kOperators}; }

}  // namespace mind::onnx
