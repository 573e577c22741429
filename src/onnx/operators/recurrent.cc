#include "onnx/operators/recurrent.h"

#include <algorithm>

#include "ops/ops.h"
#include "ops/recurrent.h"
#include "ops/support.h"

namespace mind::onnx {
namespace {

using namespace ops;
struct Kind {
  Dims gate_order;  // For each of our gates, its place among ONNX's.
  std::vector<std::string_view> activations;
  RecurrentResult (*layer)(Value, const RecurrentWeights&, const RecurrentOptions&);
  bool is_quantized = false;
};

std::vector<Activation> activations_of(const NodeView& node, List<std::string_view> names) {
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
    if (name == "Softsign") return Plain{softsign};
    if (name == "LeakyRelu") return [a = alphas.next(0.01)](Value x) { return leaky_relu(x, a); };
    if (name == "Elu") return [a = alphas.next(1)](Value x) { return elu(x, a); };
    if (name == "ThresholdedRelu") {
      return [a = alphas.next(1)](Value x) { return where(ge(x, a), x, 0); };
    }
    if (name == "HardSigmoid") {
      return [a = alphas.next(0.2), b = betas.next(0.5)](Value x) { return hard_sigmoid(x, a, b); };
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

// From [directions, inputs, gates], with parameters for each direction or for each of its gates.
Value dequantized(Value weights, Value scale, Value zero) {
  require(weights && scale && zero && weights.rank() == 3 && zero.dtype() == weights.dtype(),
          "W and R should have rank 3, a scale, and a zero point of their own type");
  const auto spread = [&](Value x) {
    return cast(reshape(x, {weights.shape()[0], 1, -1}), DType::kF32);
  };
  return matrix_transpose((cast(weights, DType::kF32) - spread(zero)) * spread(scale));
}

Results run_layer(const NodeView& node, const Kind& kind) {
  const std::string_view way = node.text("direction", "forward");
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  const auto swapped = [&](Value x) { return node.flag("layout") ? swap_axes(x, 0, 1) : x; };
  const Value x = swapped(node.of_rank(0, 3, 3));
  const Values weights = node.converted({1, 2, 3, 8, 9, 10, 11}, [&](List<Value> given) {
    if (!kind.is_quantized) return arranged_weights(given, kind.gate_order, directions);
    return arranged_weights({dequantized(given[0], given[3], given[4]),
                             dequantized(given[1], given[5], given[6]), given[2]},
                            kind.gate_order, directions);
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

  Values outputs, hidden, cells;
  for (int64_t i = 0; i < directions; ++i) {
    const auto state = [&](size_t input) {
      return node.has(input) ? index_axis(swapped(node.of_rank(input, 3, 3)), 0, i) : Value();
    };
    const RecurrentOptions options{
        .hidden = state(5),
        .cell = state(6),
        .reverse = way == "reverse" || i == 1,
        .linear_before_reset = node.flag("linear_before_reset"),
        .lengths = node.has(4) ? flatten(node[4]) : Value(),
        .activations = std::span(activations).subspan(i * kind.activations.size()),
        .clip = node.number("clip", 0),
        .peepholes = node.has(7) ? index_axis(node[7], 0, i) : Value(),
        .couples_gates = node.flag("input_forget")};
    const RecurrentResult result = kind.layer(
        x, {weights[4 * i], weights[4 * i + 1], weights[4 * i + 2], weights[4 * i + 3]}, options);
    outputs.push_back(result.outputs);
    hidden.push_back(result.hidden);
    if (result.cell) cells.push_back(result.cell);
  }
  const Value y = stack(outputs, 1);
  return {node.flag("layout") ? move_axis(y, 2, 0) : y, swapped(stack(hidden)),
          cells.empty() ? Value() : swapped(stack(cells))};
}

Results plain_layer(const NodeView& node) { return run_layer(node, {{0}, {"Tanh"}, rnn}); }

Results gru_layer(const NodeView& node) {
  return run_layer(node, {{1, 0, 2}, {"Sigmoid", "Tanh"}, gru});
}

template <bool kIsQuantized = false>
Results lstm_layer(const NodeView& node) {
  return run_layer(node, {{0, 2, 3, 1}, {"Sigmoid", "Tanh", "Tanh"}, lstm, kIsQuantized});
}

constexpr Operator kOperators[] = {
    {"GRU",
     7,
     in_f32<gru_layer>,
     {"X W R B sequence_lens initial_h", "linear_before_reset", "Y Y_h", kLayerAttributes}},
    {"LSTM",
     7,
     in_f32<lstm_layer<>>,
     {"X W R B sequence_lens initial_h initial_c P", "input_forget", "Y Y_h Y_c",
      kLayerAttributes}},
    {"RNN", 7, in_f32<plain_layer>, {"X W R B sequence_lens initial_h", kLayerAttributes, "Y Y_h"}},
};

}  // namespace

Results quantized_lstm_layer(const NodeView& node) { return lstm_layer<true>(node); }

Family recurrent_operators() { return {"recurrent", kOperators}; }

}  // namespace mind::onnx
