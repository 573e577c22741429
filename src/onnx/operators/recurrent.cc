#include <algorithm>
#include <functional>

#include "onnx/operator.h"
#include "onnx/operators/lengths.h"
#include "ops/ops.h"
#include "ops/support.h"

namespace mind::onnx {
namespace {

using namespace ops;
using Activation = std::function<Value(Value)>;

// One direction of a layer, in the terms of ops/recurrent.h.
struct Pass {
  const Call& node;
  RecurrentWeights weights;
  RecurrentOptions options;
  std::span<const Activation> activations;
  Value peepholes;

  int64_t units() const { return weights.hidden.shape()[0]; }
  Value gates(Value all, int first, int count = 1) const {
    return slice_axis(all, -1, {first * units(), (first + count) * units()});
  }
  Value from_hidden(Value hidden, int first, int count) const {
    const Value product = matmul(hidden, gates(weights.hidden, first, count));
    return weights.hidden_bias ? product + gates(weights.hidden_bias, first, count) : product;
  }
  Value activate(size_t which, Value x) const {
    const double limit = node.number("clip", 0);
    return activations[which](limit > 0 ? clamp(x, -limit, limit) : x);
  }
};

// From the input's share of the gates and the states to the next states, hidden first.
using Cell = Values (*)(const Pass&, Value input, List<Value> state);

Values plain_cell(const Pass& pass, Value input, List<Value> state) {
  return {pass.activate(0, input + pass.from_hidden(state[0], 0, 1))};
}

Values gru_cell(const Pass& pass, Value input, List<Value> state) {
  const Value hidden = state[0];
  const Value both = pass.activate(0, pass.gates(input, 0, 2) + pass.from_hidden(hidden, 0, 2));
  const Value reset = pass.gates(both, 0);
  const Value recalled = pass.options.linear_before_reset ? reset * pass.from_hidden(hidden, 2, 1)
                                                          : pass.from_hidden(reset * hidden, 2, 1);
  return {lerp(pass.activate(1, pass.gates(input, 2) + recalled), hidden, pass.gates(both, 1))};
}

Values lstm_cell(const Pass& pass, Value input, List<Value> state) {
  const Value all = input + pass.from_hidden(state[0], 0, 4);
  const auto gate = [&](int which, int peephole, Value cell) {
    const Value x = pass.gates(all, which);
    return pass.activate(0, pass.peepholes ? x + pass.gates(pass.peepholes, peephole) * cell : x);
  };
  const Value admit = gate(0, 0, state[1]);
  const Value keep = pass.node.flag("input_forget") ? 1 - admit : gate(1, 2, state[1]);
  const Value cell = keep * state[1] + admit * pass.activate(1, pass.gates(all, 2));
  return {gate(3, 1, cell) * pass.activations[2](cell), cell};
}

struct Kind {
  Dims gate_order;  // For each of our gates, its place among ONNX's.
  std::vector<std::string_view> activations;
  Cell cell;
  // The shared layer, for the usual case with no options.
  RecurrentResult (*layer)(Value, const RecurrentWeights&, const RecurrentOptions&);
};

std::vector<Activation> activations_of(const Call& node, List<std::string_view> names) {
  struct Parameters {
    std::vector<double> values;
    size_t used = 0;
    double next(double otherwise) { return used < values.size() ? values[used++] : otherwise; }
  } alphas{node.numbers("activation_alpha")}, betas{node.numbers("activation_beta")};
  const auto make = [&](std::string_view name) -> Activation {
    using Plain = Value (*)(Value);
    if (name == "Relu") return Plain{relu};
    if (name == "Tanh") return Plain{tanh};
    if (name == "Sigmoid") return Plain{sigmoid};
    if (name == "Softplus") return Plain{softplus};
    if (name == "Softsign") return [](Value x) { return x / (1 + abs(x)); };
    if (name == "LeakyRelu") return [a = alphas.next(0.01)](Value x) { return leaky_relu(x, a); };
    if (name == "Elu") {
      return [a = alphas.next(1)](Value x) { return where(lt(x, 0), a * expm1(x), x); };
    }
    if (name == "ThresholdedRelu") {
      return [a = alphas.next(1)](Value x) { return where(ge(x, a), x, 0); };
    }
    if (name == "HardSigmoid") {
      return
          [a = alphas.next(0.2), b = betas.next(0.5)](Value x) { return clamp(a * x + b, 0, 1); };
    }
    const double a = alphas.next(1);
    if (name == "Affine") return [a, b = betas.next(0)](Value x) { return a * x + b; };
    return [a, b = betas.next(1)](Value x) { return a * tanh(b * x); };
  };
  std::vector<Activation> activations;
  for (const std::string_view name : names) activations.push_back(make(name));
  return activations;
}

// For each direction, the four members of RecurrentWeights.
Values arranged_weights(List<Value> given, const Dims& order, int64_t directions) {
  require(given[1] && given[0].rank() == 3 && given[1].rank() == 3, "W and R should have rank 3");
  const int64_t units = given[1].shape()[2];
  const int64_t width = order.size() * units;
  require(given[0].shape().range(0, 2) == Shape{directions, width} &&
              given[1].shape().range(0, 2) == Shape{directions, width} &&
              (!given[2] || given[2].shape() == Shape{directions, 2 * width}),
          "W, R and B do not all have ", directions, " directions of ", units, " units");
  const auto reordered = [&](Value rows, int64_t first = 0) {
    Values parts;
    for (const int64_t gate : order) {
      parts.push_back(slice_axis(rows, 0, {first + gate * units, first + (gate + 1) * units}));
    }
    return transpose(widened(concat(parts)));
  };
  Values weights;
  for (int64_t direction = 0; direction < directions; ++direction) {
    for (const int i : {0, 1}) weights.push_back(reordered(index_axis(given[i], 0, direction)));
    for (const int64_t first : {int64_t{0}, width}) {
      weights.push_back(given[2] ? reordered(index_axis(given[2], 0, direction), first) : Value());
    }
  }
  return weights;
}

// Steps past a sequence's length leave its state as it is, and give zeros.
RecurrentResult run_in_general(const Pass& pass, Cell cell, Value x, bool has_cell_state) {
  Builder& builder = x.builder();
  const Shape shape{x.shape()[1], pass.units()};
  Values first{pass.options.hidden};
  if (has_cell_state) first.push_back(pass.options.cell);
  for (Value& state : first) {
    if (!state) state = zeros(builder, shape, x.dtype());
  }
  Value projected = matmul(x, pass.weights.input);
  if (pass.weights.input_bias) projected = projected + pass.weights.input_bias;
  const int64_t length = x.shape()[0];
  const Value lengths = pass.node.has(4)
                            ? prim::reshape(checked_lengths(pass.node[4], length), {shape[0], 1})
                            : Value();
  const auto step = [&](List<Value> state, List<Value> row) {
    Values next = cell(pass, row[0], state);
    if (!lengths) return Scanned{next, {next[0]}};
    const Value live = lt(row[1], cast(lengths, DType::kI64));
    const Value output = where(live, next[0], 0);
    for (size_t i = 0; i < next.size(); ++i) next[i] = where(live, next[i], state[i]);
    return Scanned{next, {output}};
  };
  const Scanned result = scan(builder, length, first, {projected, arange(builder, length)}, step,
                              pass.options.reverse);
  return {result.outputs[0], result.carried[0], has_cell_state ? result.carried[1] : Value()};
}

Results run_layer(const Call& node, const Kind& kind) {
  const std::string_view way = node.text("direction", "forward");
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  const auto swapped = [&](Value x) { return node.flag("layout") ? swap_axes(x, 0, 1) : x; };
  const Value x = swapped(node.of_rank(0, 3, 3));
  const Values weights = node.converted({1, 2, 3}, [&](List<Value> given) {
    return arranged_weights(given, kind.gate_order, directions);
  });
  const int64_t units = weights[1].shape()[0];
  require(node.integer("hidden_size", units) == units, "hidden_size is not ", units,
          ", as the weights have it");
  require(node.number("clip", 1) > 0, "clip should be positive");
  std::vector<std::string_view> usual = kind.activations;
  if (directions == 2) usual.insert(usual.end(), kind.activations.begin(), kind.activations.end());
  const auto names = node.has_attribute("activations") ? node.texts("activations") : usual;
  require(names.size() >= usual.size(), "it needs ", usual.size(), " activations");
  const std::vector<Activation> activations = activations_of(node, names);
  const bool is_usual = kind.layer != nullptr && names == usual && !node.has(4) && !node.has(7) &&
                        !node.has_attribute("clip") && !node.flag("input_forget");

  Values outputs, hidden, cells;
  for (int64_t i = 0; i < directions; ++i) {
    const auto state = [&](size_t input) {
      return node.has(input) ? index_axis(swapped(node.of_rank(input, 3, 3)), 0, i) : Value();
    };
    const Pass pass{node,
                    {weights[4 * i], weights[4 * i + 1], weights[4 * i + 2], weights[4 * i + 3]},
                    {.hidden = state(5),
                     .cell = state(6),
                     .reverse = way == "reverse" || i == 1,
                     .linear_before_reset = node.flag("linear_before_reset")},
                    std::span(activations).subspan(i * kind.activations.size()),
                    node.has(7) ? index_axis(node[7], 0, i) : Value()};
    const RecurrentResult result = is_usual
                                       ? kind.layer(x, pass.weights, pass.options)
                                       : run_in_general(pass, kind.cell, x, kind.cell == lstm_cell);
    outputs.push_back(result.outputs);
    hidden.push_back(result.hidden);
    if (result.cell) cells.push_back(result.cell);
  }
  const Value y = stack(outputs, 1);
  return {node.flag("layout") ? move_axis(y, 2, 0) : y, swapped(stack(hidden)),
          cells.empty() ? Value() : swapped(stack(cells))};
}

Results plain_layer(const Call& node) { return run_layer(node, {{0}, {"Tanh"}, plain_cell}); }

Results gru_layer(const Call& node) {
  return run_layer(node, {{1, 0, 2}, {"Sigmoid", "Tanh"}, gru_cell, gru});
}

Results lstm_layer(const Call& node) {
  return run_layer(node, {{0, 2, 3, 1}, {"Sigmoid", "Tanh", "Tanh"}, lstm_cell, lstm});
}

constexpr Operator kOperators[] = {
    {"GRU",
     7,
     in_f32<gru_layer>,
     {"X W R B sequence_lens initial_h",
      "activation_alpha activation_beta "
      "activations(Relu|Tanh|Sigmoid|Affine|LeakyRelu|ThresholdedRelu|ScaledTanh|HardSigmoid|Elu|"
      "Softsign|Softplus) clip direction(forward|reverse|bidirectional) hidden_size layout>=14 "
      "linear_before_reset",
      "Y Y_h"}},
    {"LSTM",
     7,
     in_f32<lstm_layer>,
     {"X W R B sequence_lens initial_h initial_c P",
      "activation_alpha activation_beta "
      "activations(Relu|Tanh|Sigmoid|Affine|LeakyRelu|ThresholdedRelu|ScaledTanh|HardSigmoid|Elu|"
      "Softsign|Softplus) clip direction(forward|reverse|bidirectional) hidden_size input_forget "
      "layout>=14",
      "Y Y_h Y_c"}},
    {"RNN",
     7,
     in_f32<plain_layer>,
     {"X W R B sequence_lens initial_h",
      "activation_alpha activation_beta "
      "activations(Relu|Tanh|Sigmoid|Affine|LeakyRelu|ThresholdedRelu|ScaledTanh|HardSigmoid|Elu|"
      "Softsign|Softplus) clip direction(forward|reverse|bidirectional) hidden_size layout>=14",
      "Y Y_h"}},
};

}  // namespace

Family recurrent_operators() { return {"recurrent", kOperators}; }

}  // namespace mind::onnx
