#include <algorithm>

#include "ir/evaluate.h"
#include "ir/measure.h"
#include "onnx/containers.h"
#include "onnx/operator.h"
#include "ops/ops.h"

namespace mind::onnx {
namespace {

using namespace ops;

constexpr int64_t kMostUnrolledTrips = 10'000;
// A loop that never ends would otherwise hang the compiler, where it cannot be interrupted.
constexpr int64_t kMostCountedTrips = 1 << 26;

Value scalar(Value x) { return prim::reshape(x, {}); }

bool is_true(const NodeView& node, Value flag) {
  return node.extent_of(cast(flag, DType::kBool)) != 0;
}

// A region takes and gives only tensors of numbers.
Values plain(const NodeView& node, Values values) {
  for (const Value value : values) {
    if (node.containers().holds(value))
      fail(Code::kTypeMismatch, "its graph gives ", node.containers().describe(value),
           ", which is not supported here");
  }
  return values;
}

// A condition on shapes stages one branch only, so the other need not suit them. So does one on
// data, if the branches' shapes differ.
Results branch(const NodeView& node) {
  const auto stage_one = [&] {
    return node.run(is_true(node, node[0]) ? "then_branch" : "else_branch");
  };
  if (node[0].node().is_constant) return stage_one();
  try {
    return cond(
        scalar(node[0]), [&] { return plain(node, node.run("then_branch")); },
        [&] { return plain(node, node.run("else_branch")); });
  } catch (const Error& error) {
    if (error.code == Code::kInternal || error.code == Code::kLimit ||
        error.code == Code::kInterrupted || node.builder().is_in_region())
      throw;
  }
  return stage_one();
}

// Which of a loop's carried values decide whether it goes on.
std::vector<bool> deciding_values(const Graph& body, size_t count) {
  std::vector<NodeId> next_value(body.size(), kNoNode);
  for (size_t i = 1; i <= count; ++i) next_value[body.params()[i]] = body.outputs()[i];
  std::vector<bool> is_needed(body.size());
  for (std::vector<NodeId> pending{body.outputs()[0]}; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (id == kNoNode || is_needed[id]) continue;
    is_needed[id] = true;
    pending.push_back(next_value[id]);
    pending.insert(pending.end(), body[id].operands.begin(), body[id].operands.end());
  }
  std::vector<bool> decides(count);
  for (size_t i = 0; i < count; ++i) decides[i] = is_needed[body.params()[1 + i]];
  return decides;
}

class Loop {
 public:
  explicit Loop(const NodeView& node)
      : node_(node),
        builder_(node.builder()),
        always_(ones(builder_, {}, DType::kBool)),
        trips_(node.has(0) ? scalar(node.tensor(0)) : full(builder_, {}, INT64_MAX, DType::kI64)),
        go_(node.has(1) ? scalar(node.tensor(1)) : always_),
        carried_(node.inputs(2)) {
    require(node.output_count_of("body") > carried_.size(), "its body has too few outputs");
  }

  Values rolled() const {
    std::vector<TensorType> params = types_of(plain(node_, carried_));
    params.insert(params.begin(), {DType::kI64, {}});
    bool may_end_early = true;
    const Region body = builder_.trace(params, [&](List<Value> arguments) {
      Values next = plain(node_, trip(arguments[0], arguments.subspan(1)));
      may_end_early = node_.find_extent(next[0]).value_or(0).word() != 1;
      return next;
    });
    if (node_.output_count_of("body") == params.size())
      return prim::loop(trips_, go_, carried_, body);

    const Dim length =
        may_end_early ? count_trips(body) : max_of(node_.extent_of(where(go_, trips_, 0)), 0);
    if (!must_be_at_most(length, kMaxElements)) fail(Code::kLimit, "the loop never ends");
    const auto step = [&](List<Value> state, List<Value> counter) {
      const Values next = apply(body, counter[0], state);
      const auto first_row = next.begin() + 1 + std::ssize(state);
      return Scanned{{next.begin() + 1, first_row}, {first_row, next.end()}};
    };
    Scanned result = scan(builder_, length, carried_, {arange(builder_, length)}, step);
    result.carried.insert(result.carried.end(), result.outputs.begin(), result.outputs.end());
    return result.carried;
  }

  // For a body whose shapes change, or depend on its counter or on data.
  Values unrolled() const {
    Values state = carried_;
    std::vector<Values> rows(node_.output_count_of("body") - 1 - state.size());
    const Dim trips = node_.extent_of(trips_);
    Value go = go_;
    for (int64_t i = 0; i < trips && is_true(node_, go); ++i) {
      if (i == kMostUnrolledTrips) {
        fail(Code::kLimit, "its shapes change from trip to trip, and it has over ", i, " trips");
      }
      const Values next = trip(full(builder_, {}, i, DType::kI64), state);
      go = next[0];
      for (size_t j = 0; j < state.size(); ++j) state[j] = settled(next[1 + j]);
      for (size_t j = 0; j < rows.size(); ++j) rows[j].push_back(next[1 + state.size() + j]);
    }
    for (const Values& each : rows) {
      if (each.empty()) refuse("a loop of no trips whose outputs' shapes depend on the trip");
      state.push_back(
          node_.containers().combined(each, [](List<Value> parts) { return stack(parts); }));
    }
    return state;
  }

 private:
  // Or else each trip would work out a carried counter from the start again.
  Value settled(Value x) const {
    const bool is_known = !node_.containers().holds(x) && x.node().is_constant &&
                          !x.node().is_symbolic && x.count() <= kMaxRank;
    return is_known ? prim::constant(builder_, node_.known(x)) : x;
  }

  // The flag to go on, the carried values, and any rows of the stacked outputs.
  Values trip(Value counter, List<Value> state) const {
    Values arguments{counter, always_};
    if (node_.has(1)) arguments[1] = prim::reshape(always_, node_[1].shape());
    arguments.insert(arguments.end(), state.begin(), state.end());
    Values next = node_.run("body", arguments, counter);
    next[0] = node_.has(1) ? scalar(next[0]) : always_;
    return next;
  }

  Values apply(const Region& body, Value counter, List<Value> state) const {
    Values arguments{counter};
    arguments.insert(arguments.end(), state.begin(), state.end());
    arguments.insert(arguments.end(), body.captures.begin(), body.captures.end());
    return builder_.inline_graph(*body.graph, arguments);
  }

  // Stacked outputs need their length beforehand, so the part of the body that decides it runs
  // alone first.
  Dim count_trips(const Region& body) const {
    const std::vector<bool> decides = deciding_values(*body.graph, carried_.size());
    Values counting{zeros(builder_, {}, DType::kI64)};
    for (size_t i = 0; i < decides.size(); ++i) {
      if (decides[i]) counting.push_back(carried_[i]);
    }
    std::vector<TensorType> params = types_of(counting);
    params.insert(params.begin(), {DType::kI64, {}});
    const Region region = builder_.trace(params, [&](List<Value> given) {
      Values state = carried_;
      for (size_t i = 0, next = 2; i < decides.size(); ++i) {
        if (decides[i]) state[i] = given[next++];
      }
      const Values all = apply(body, given[0], state);
      Values next{all[0], given[0] + 1};
      for (size_t i = 0; i < decides.size(); ++i) {
        if (decides[i]) next.push_back(all[1 + i]);
      }
      return next;
    });
    const Value most = minimum(trips_, kMostCountedTrips + 1);
    const Value count = prim::loop(most, go_, counting, region)[0];
    const auto is_known = [](const Node& node) {
      return node.op != Op::kParam && !node.is_symbolic;
    };
    const std::optional<Graph> alone = subgraph(builder_.graph(), {count.id()}, is_known);
    const Dim length =
        alone ? Dim(builder_.evaluator(*alone)[0].at(0).as<int64_t>()) : measure(count, true)[0];
    if (!must_be_at_most(length, kMostCountedTrips))
      fail(Code::kLimit, "it stacks outputs, and has not ended after ", kMostCountedTrips,
           " trips");
    return length;
  }

  const NodeView& node_;
  Builder& builder_;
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
  if (node.may_draw()) sequences.push_back(arange(node.builder(), sequences[0].shape()[0]));
  const auto step = [&](List<Value> state, List<Value> rows) {
    Values arguments(state.begin(), state.end());
    arguments.insert(arguments.end(), rows.begin(), rows.begin() + count);
    const Values next =
        plain(node, node.run("body", arguments, node.may_draw() ? rows.back() : Value()));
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
    {"If", 1, branch, {"X", "else_branch then_branch", "outputs..."}},
    on_containers({"Loop",
                   1,
                   loop,
                   {"M cond v_initial...", "body", "outputs..."},
                   "If its shapes change from trip to trip, or it carries a sequence, it has at "
                   "most 10,000 trips."}),
    {"Scan",
     8,
     scan_inputs,
     {"inputs...",
      "body directions(0|1)<9 num_scan_inputs scan_input_axes>=9 scan_input_directions(0|1)>=9 "
      "scan_output_axes>=9 scan_output_directions(0|1)>=9",
      "outputs..."},
     "No `sequence_lens` in opset 8."},
};

}  // namespace

Family control_operators() { return {"control", kOperators}; }

}  // namespace mind::onnx
