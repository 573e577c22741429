// ONNX's values that are not tensors of numbers. Each is staged as a node of its own, which stands
// for it wherever a `Value` goes, and what it holds is kept here. None can enter or leave a rolled
// loop or a branch, so those are then unrolled or decided.
#pragma once

#include <unordered_map>
#include <variant>

#include "onnx/strings.h"

namespace mind::onnx {

struct Sequence {
  Values items;
};
struct Map {
  Value keys, values;
};
// An optional value that is absent. One that is present is just that value.
struct Nothing {};

// Named tensors.
struct Ports {
  Values values;
  std::vector<std::string> names;
};

class Containers {
 public:
  // Strings are i64 positions in a dictionary, so whatever moves numbers can move them.
  Value add(const Strings& strings) { return add(strings.entries, strings.dictionary); }
  Value add(Builder& builder, Sequence sequence);
  Value add(const Map& map) { return add(map.values, map); }
  Value add_nothing(Builder& builder);

  bool is_empty() const { return held_.empty(); }
  bool holds(Value value) const { return value && !is_empty() && held_.contains(value.id()); }
  template <class Kind>
  const Kind* find(Value value) const {
    return holds(value) ? std::get_if<Kind>(&held_.at(value.id())) : nullptr;
  }
  // Such as "a sequence".
  std::string describe(Value value) const;

  // Calls `combine` on plain tensors, or on the entries of strings in one dictionary for them all.
  Value combined(Values parts, FunctionRef<Value(List<Value>)> combine);

  // The items of a sequence are named "name.0" and so on.
  void take_apart(Value value, const std::string& name, Ports& ports) const;

 private:
  using Contents = std::variant<Dictionary, Sequence, Map, Nothing>;
  Value add(Value like, Contents contents);

  std::unordered_map<NodeId, Contents> held_;
};

class NodeView;
struct Step;

// For an operator on tensors that is given something else. It fails unless that is strings, which
// the operator only moves or compares.
Values stage_on_strings(const NodeView& node, const Step& step);

}  // namespace mind::onnx
