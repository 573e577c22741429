#include <algorithm>

#include "onnx/operator.h"
#include "ops/ops.h"

namespace mind::onnx {
namespace {

using namespace ops;

constexpr int64_t kMostUnrolledTrips = 10'000;

Value scalar(Value x) { return prim::reshape(x, {}); }

template <class T>
std::optional<T> known_as(const NodeView& node, Value x) {
  const std::optional<Tensor> tensor = node.try_evaluate(scalar(x));
  return tensor ? std::optional(tensor->at(0).as<T>()) : std::nullopt;
}

// A known condition stages one branch only, so the other need not suit these shapes.
Results branch(const NodeView& node) {
  if (const std::optional<bool> taken = known_as<bool>(node, node[0])) {
    return node.run(*taken ? "then_branch" : "else_branch");
  }
  return cond(
      scalar(node[0]), [&] { return node.run("then_branch"); },
      [&] { return node.run("else_branch"); });
}

class Loop {
 public:
  explicit Loop(const NodeView& node)
      : node_(node),
        always_(ones(node.builder(), {}, DType::kBool)),
        trips_(node.has(0) ? scalar(node[0]) : full(node.builder(), {}, INT64_MAX, DType::kI64)),
        go_(node.has(1) ? scalar(node[1]) : always_),
        carried_(node.inputs(2)) {
    require(node.output_count_of("body") > carried_.size(), "its body has too few outputs");
  }

  Values rolled() const {
    if (node_.output_count_of("body") > carried_.size() + 1) return with_stacked_outputs();
    std::vector<TensorType> params = types_of(carried_);
    params.insert(params.begin(), {DType::kI64, {}});
    const Region body = node_.builder().trace(
        params, [&](List<Value> arguments) { return trip(arguments[0], arguments.subspan(1)); });
    return prim::loop(trips_, go_, carried_, body);
  }

  // For a body whose shapes change, or depend on its counter.
  Values unrolled() const {
    Values state = carried_;
    std::vector<Values> rows(node_.output_count_of("body") - 1 - state.size());
    const auto trips = known<int64_t>(trips_);
    Value go = go_;
    for (int64_t i = 0; i < trips && known<bool>(go); ++i) {
      if (i == kMostUnrolledTrips) {
        fail(Code::kLimit, "its shapes change from trip to trip, and it has over ", i, " trips");
      }
      const Values next = trip(full(node_.builder(), {}, i, DType::kI64), state);
      go = next[0];
      for (size_t j = 0; j < state.size(); ++j) state[j] = settled(next[1 + j]);
      for (size_t j = 0; j < rows.size(); ++j) rows[j].push_back(next[1 + state.size() + j]);
    }
    for (const Values& each : rows) {
      if (each.empty()) refuse("a loop of no trips whose outputs' shapes depend on the trip");
      state.push_back(stack(each));
    }
    return state;
  }

 private:
  template <class T>
  T known(Value x) const {
    const std::optional<T> value = known_as<T>(node_, x);
    if (!value) {
      fail(Code::kNotConstant, "its shapes depend on the number of trips, which is not known ",
           "until the model runs");
    }
    return *value;
  }

  // Or else each trip would work out a carried counter from the start again.
  Value settled(Value x) const {
    const std::optional<Tensor> tensor =
        x.count() <= kMaxRank ? node_.try_evaluate(x) : std::nullopt;
    return tensor ? prim::constant(node_.builder(), *tensor) : x;
  }

  // The flag to go on, the carried values, and any rows of the stacked outputs.
  Values trip(Value counter, List<Value> state) const {
    Values arguments{counter, always_};
    if (node_.has(1)) arguments[1] = prim::reshape(always_, node_[1].shape());
    arguments.insert(arguments.end(), state.begin(), state.end());
    Values next = node_.run("body", arguments);
    next[0] = node_.has(1) ? scalar(next[0]) : always_;
    return next;
  }

  Values with_stacked_outputs() const {
    const int64_t length = known<bool>(go_) ? std::max<int64_t>(known<int64_t>(trips_), 0) : 0;
    const auto step = [&](List<Value> state, List<Value> counter) {
      const Values next = trip(counter[0], state);
      if (!known<bool>(next[0])) fail(Code::kNotConstant, "the loop ends early");
      const auto first_row = next.begin() + 1 + std::ssize(state);
      return Scanned{{next.begin() + 1, first_row}, {first_row, next.end()}};
    };
    if (length > kMaxElements) fail(Code::kNotConstant, "the loop has no bound");
    Scanned result =
        scan(node_.builder(), length, carried_, {arange(node_.builder(), length)}, step);
    result.carried.insert(result.carried.end(), result.outputs.begin(), result.outputs.end());
    return result.carried;
  }

  const NodeView& node_;
  Value always_, trips_, go_;
  Values carried_;
};

Results loop(const NodeView& node) {
  const Loop loop(node);
  try {
    return loop.rolled();
  } catch (const Error& error) {
    if (error.code != Code::kNotConstant && error.code != Code::kTypeMismatch) throw;
  }
  return loop.unrolled();
}

// `inputs` are the first states and then the sequences.
Values scan_sequences(const NodeView& node, List<Value> inputs, std::string_view directions) {
  const int64_t count = node.integer("num_scan_inputs");
  require(count >= 1 && count <= std::ssize(inputs), "num_scan_inputs is out of range");
  const size_t states = inputs.size() - count;
  require(node.output_count_of("body") >= states, "its body has too few outputs");
  const auto entry = [&](std::string_view name, size_t index) {
    const std::vector<int64_t> entries = node.integers(name);
    const size_t expected = name.starts_with("scan_output") ? node.output_count_of("body") - states
                                                            : inputs.size() - states;
    require(entries.empty() || entries.size() == expected, name, " should have ", expected,
            " entries");
    return entries.empty() ? 0 : entries[index];
  };
  Values sequences;
  for (size_t i = 0; i + states < inputs.size(); ++i) {
    const Value rows = move_axis(inputs[states + i], entry("scan_input_axes", i), 0);
    sequences.push_back(entry(directions, i) != 0 ? flip(rows, {0}) : rows);
  }
  const auto step = [&](List<Value> state, List<Value> rows) {
    Values arguments(state.begin(), state.end());
    arguments.insert(arguments.end(), rows.begin(), rows.end());
    const Values next = node.run("body", arguments);
    const auto first_row = next.begin() + std::ssize(state);
    return Scanned{{next.begin(), first_row}, {first_row, next.end()}};
  };
  Scanned result =
      scan(node.builder(), sequences[0].shape()[0], inputs.first(states), sequences, step);
  for (size_t i = 0; i < result.outputs.size(); ++i) {
    const Value rows = result.outputs[i];
    const bool reverses = entry("scan_output_directions", i) != 0;
    result.carried.push_back(
        move_axis(reverses ? flip(rows, {0}) : rows, 0, entry("scan_output_axes", i)));
  }
  return result.carried;
}

Results scan_inputs(const NodeView& node) {
  if (node.opset() >= 9) return scan_sequences(node, node.inputs(), "scan_input_directions");
  // In opset 8 everything has a batch axis in front.
  const auto each = [&](List<Value> /*carried*/, List<Value> inputs) {
    return Scanned{{}, scan_sequences(node, inputs, "directions")};
  };
  return scan(node.builder(), node.of_rank(1, 1).shape()[0], {}, node.inputs(1), each).outputs;
}

constexpr Operator kOperators[] = {
    {"If",
     1,
     branch,
     {"X", "else_branch then_branch", "outputs..."},
     {},
     "The branches may differ in shape only if the condition is known."},
    {"Loop",
     1,
     loop,
     {"M cond v_initial...", "body", "outputs..."},
     {},
     "Scan outputs and changing shapes need a known number of trips."},
    {"Scan",
     8,
     scan_inputs,
     {"inputs...",
      "body directions(0|1)<9 num_scan_inputs scan_input_axes>=9 scan_input_directions(0|1)>=9 "
      "scan_output_axes>=9 scan_output_directions(0|1)>=9",
      "outputs..."},
     {},
     "No `sequence_lens` in opset 8."},
};

}  // namespace

Family control_operators() { return {"control", kOperators}; }

}  // namespace mind::onnx
