#include "onnx/containers.h"

#include <algorithm>

#include "io/strings.h"
#include "onnx/network.h"
#include "onnx/operator.h"
#include "ops/ops.h"

namespace mind::onnx {

Value Containers::add(Value like, Contents contents) {
  const Value token = prim::emit(attrs::Identity{}, {like});
  held_.emplace(token.id(), std::move(contents));
  return token;
}

Value Containers::add(Builder& builder, Sequence sequence) {
  for (const Value item : sequence.items) {
    require(!holds(item) || find<Dictionary>(item) != nullptr, "a sequence cannot hold ",
            describe(item));
  }
  return add(ops::zeros(builder, {}), std::move(sequence));
}

Value Containers::add_nothing(Builder& builder) { return add(ops::zeros(builder, {}), Nothing{}); }

std::string Containers::describe(Value value) const {
  constexpr std::string_view kKinds[] = {"strings", "a sequence", "a map", "absent"};
  if (!value) return "absent";
  return holds(value) ? cat(kKinds[held_.at(value.id()).index()]) : cat(value.type());
}

Value Containers::combined(Values parts, FunctionRef<Value(List<Value>)> combine) {
  if (std::ranges::none_of(parts, [&](Value part) { return holds(part); })) return combine(parts);
  std::vector<Strings> all;
  for (const Value part : parts) {
    const Dictionary* const dictionary = find<Dictionary>(part);
    require(dictionary != nullptr, "it takes all numbers or all strings, and one of them is ",
            describe(part));
    all.push_back({part, *dictionary});
  }
  share_dictionary(all);
  std::ranges::transform(all, parts.begin(), &Strings::entries);
  return add({combine(parts), all[0].dictionary});
}

void Containers::take_apart(Value value, const std::string& name, Ports& ports) const {
  if (const auto* const sequence = find<Sequence>(value)) {
    for (size_t i = 0; i < sequence->items.size(); ++i)
      take_apart(sequence->items[i], cat(name, '.', i), ports);
  } else if (const auto* const map = find<Map>(value)) {
    take_apart(map->keys, name + ".keys", ports);
    take_apart(map->values, name + ".values", ports);
  } else if (const auto* const dictionary = find<Dictionary>(value)) {
    ports.values.push_back(to_padded({value, *dictionary}));
    ports.names.push_back(cat(name, io::kStringField));
  } else if (!holds(value)) {
    ports.values.push_back(value);
    ports.names.push_back(name);
  }
}

Values stage_on_strings(const NodeView& node, const Step& step) {
  Containers& containers = node.containers();
  const auto is_one_of = [&](std::initializer_list<std::string_view> types) {
    return std::ranges::count(types, step.op->name) != 0;
  };
  const size_t first = step.is("Where") ? 1 : 0;
  const size_t count = step.is("Concat")                           ? node.input_count()
                       : is_one_of({"Where", "Equal", "CastLike"}) ? 2
                                                                   : 1;
  Values inputs;
  for (size_t i = 0; i < node.input_count(); ++i) {
    const Value input = inputs.emplace_back(node.optional(i));
    const bool may_be_strings = i >= first && i < first + count;
    require(!containers.holds(input) ||
                (may_be_strings && containers.find<Dictionary>(input) != nullptr),
            "input number ", i + 1, " is ", containers.describe(input),
            ", but should be a tensor of numbers");
  }
  if (step.is("Equal")) return {are_equal(node.strings(0), node.strings(1))};
  if (is_one_of({"Shape", "Size"})) return node.stage();
  if (step.is("Cast") && node.integer("to") == proto::kString) return {node[0]};
  if (step.is("CastLike") && containers.holds(node[0]) && containers.holds(node[1]))
    return {node[0]};
  if (step.is("Concat"))
    return {
        containers.combined(inputs, [&](List<Value> parts) { return node.stage_with(parts)[0]; })};
  if (step.is("Where")) {
    return {containers.combined({node[1], node[2]}, [&](List<Value> parts) {
      return ops::where(node[0], parts[0], parts[1]);
    })};
  }
  if (!only_moves_elements(step) &&
      !is_one_of({"ArrayFeatureExtractor", "Compress", "GatherElements", "GatherND",
                  "ReverseSequence", "Split", "Tile"}))
    refuse("an input of strings");
  Values results = node.stage_with(inputs);
  for (Value& result : results)
    result = containers.add({result, *containers.find<Dictionary>(inputs[0])});
  return results;
}

}  // namespace mind::onnx
