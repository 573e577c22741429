#include "ops/recurrent.h"

#include "ops/control.h"
#include "ops/indexing.h"
#include "ops/linalg.h"
#include "ops/make.h"
#include "ops/reduce.h"
#include "ops/schema.h"
#include "ops/shape.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

// What the layers share: the checks, the input's projection and the loop.
class Layer {
 public:
  Layer(std::string_view op, int gates, Value x, const RecurrentWeights& weights,
        const RecurrentOptions& options)
      : op_(op), x_(x), options_(options), swaps_(options.batch_first && x.rank() == 3) {
    expect_float(op, x);
    if ((x.rank() != 2 && x.rank() != 3) || weights.hidden.rank() != 2) {
      fail(Code::kRank, op, " takes an input of rank 2 or 3 and hidden weights of rank 2, not ",
           x.shape(), " and ", weights.hidden.shape());
    }
    units_ = weights.hidden.shape()[0];
    const Dim width = gates * units_;
    hidden_weights_ = checked("the hidden weights", weights.hidden, {units_, width});
    hidden_bias_ = checked("the hidden bias", weights.hidden_bias, {width});
    // Dense rows make the projection one product, and not one for each step.
    const Value steps = swaps_ ? contiguous(swap_axes(widened(x), 0, 1)) : widened(x);
    const Shape input_shape{x.shape().back(), width};
    projected_ = matmul(steps, checked("the input weights", weights.input, input_shape));
    if (const Value bias = checked("the input bias", weights.input_bias, {width})) {
      projected_ = projected_ + bias;
    }
  }

  Value first_state(Value given) const {
    const Shape shape = projected_.shape().from(1).with(x_.rank() - 2, units_);
    if (given) return checked("the first state", given, shape);
    return zeros(x_.builder(), shape, projected_.dtype());
  }

  Value gates(Value all, int first, int last) const {
    return slice_axis(all, -1, {first * units_, last * units_});
  }
  Value gate(Value all, int which) const { return gates(all, which, which + 1); }

  // The state's share of the gates in [first, last).
  Value from_hidden(Value hidden, int first, int last) const {
    const Value product = matmul(hidden, gates(hidden_weights_, first, last));
    return hidden_bias_ ? product + gates(hidden_bias_, first, last) : product;
  }

  // `which` counts among the options' activations.
  Value activate(size_t which, Value (*usual)(Value), Value x) const {
    if (options_.clip > 0 && which < 2) x = clamp(x, -options_.clip, options_.clip);
    return options_.activations.empty() ? usual(x) : options_.activations[which](x);
  }

  // `step` maps the input's share of the gates and the states to the next states, hidden first.
  RecurrentResult run(List<Value> states, FunctionRef<Values(Value, List<Value>)> step) const {
    const Dim length = projected_.shape()[0];
    Values sequences{projected_};
    if (const Value lengths = options_.lengths) {
      const Shape shape = projected_.shape().range(1, x_.rank() - 1);
      if (!must_equal(lengths.shape(), shape)) {
        fail(Code::kDimension, op_, ": with input ", x_.shape(), ", the lengths must be ", shape,
             ", not ", lengths.shape());
      }
      const Value steps = prim::iota(x_.builder(), Shape::filled(x_.rank(), 1).with(0, length));
      sequences.push_back(lt(steps, expand_dims(checked_lengths(lengths, length), {-1})));
    }
    const auto body = [&](List<Value> carried, List<Value> rows) {
      Values next = step(rows[0], carried);
      if (!options_.lengths) return Scanned{next, {next[0]}};
      const Value is_live = rows[1];
      const Value output = where(is_live, next[0], 0);
      for (size_t i = 0; i < next.size(); ++i) next[i] = where(is_live, next[i], carried[i]);
      return Scanned{next, {output}};
    };
    const auto [last, stacked] =
        scan(x_.builder(), length, states, sequences, body, options_.reverse);
    const DType dtype = x_.dtype();
    return {cast(swaps_ ? swap_axes(stacked[0], 0, 1) : stacked[0], dtype), cast(last[0], dtype),
            last.size() > 1 ? cast(last[1], dtype) : Value()};
  }

 private:
  Value checked(std::string_view role, Value tensor, const Shape& shape) const {
    if (!tensor) return tensor;
    expect_same_dtype(op_, x_, tensor);
    if (!must_equal(tensor.shape(), shape)) {
      fail(Code::kDimension, op_, ": with input ", x_.shape(), " and ", units_, " units, ", role,
           " must be ", shape, ", not ", tensor.shape());
    }
    return widened(tensor);
  }

  std::string_view op_;
  Value x_;
  const RecurrentOptions& options_;
  bool swaps_;
  Dim units_;
  Value hidden_weights_;
  Value hidden_bias_;
  Value projected_;
};

}  // namespace

Value checked_lengths(Value lengths, Dim most) {
  expect_dtype("a sequence's length", DTypeClass::kInteger, lengths.type());
  const Value wide = cast(lengths, DType::kI64);
  prim::assert_that(all(ge(wide, 0) & le(wide, most)),
                    cat("a sequence's length is not from 0 to ", most));
  return wide;
}

RecurrentResult rnn(Value x, const RecurrentWeights& weights, const RecurrentOptions& options) {
  const Layer layer("rnn", 1, x, weights, options);
  return layer.run({layer.first_state(options.hidden)}, [&](Value input, List<Value> state) {
    return Values{layer.activate(0, tanh, input + layer.from_hidden(state[0], 0, 1))};
  });
}

RecurrentResult gru(Value x, const RecurrentWeights& weights, const RecurrentOptions& options) {
  const Layer layer("gru", 3, x, weights, options);
  return layer.run({layer.first_state(options.hidden)}, [&](Value input, List<Value> state) {
    const Value hidden = state[0];
    const Value recurrent = layer.from_hidden(hidden, 0, options.linear_before_reset ? 3 : 2);
    const Value reset = layer.activate(0, sigmoid, layer.gate(input, 0) + layer.gate(recurrent, 0));
    const Value update =
        layer.activate(0, sigmoid, layer.gate(input, 1) + layer.gate(recurrent, 1));
    const Value recalled = options.linear_before_reset ? reset * layer.gate(recurrent, 2)
                                                       : layer.from_hidden(reset * hidden, 2, 3);
    return Values{lerp(layer.activate(1, tanh, layer.gate(input, 2) + recalled), hidden, update)};
  });
}

RecurrentResult lstm(Value x, const RecurrentWeights& weights, const RecurrentOptions& options) {
  const Layer layer("lstm", 4, x, weights, options);
  const Values first{layer.first_state(options.hidden), layer.first_state(options.cell)};
  return layer.run(first, [&](Value input, List<Value> state) {
    const Value gates = layer.from_hidden(state[0], 0, 4) + input;
    const auto opening = [&](int gate, int peephole, Value cell) {
      const Value sum = layer.gate(gates, gate);
      return layer.activate(
          0, sigmoid,
          options.peepholes ? sum + layer.gate(options.peepholes, peephole) * cell : sum);
    };
    const Value taken = opening(0, 0, state[1]);
    const Value written = taken * layer.activate(1, tanh, layer.gate(gates, 2));
    const Value kept = options.couples_gates ? 1 - taken : opening(1, 2, state[1]);
    const Value cell = kept * state[1] + written;
    return Values{opening(3, 1, cell) * layer.activate(2, tanh, cell), cell};
  });
}

namespace {

Values rnn_op(Value x, Value w_input, Value w_hidden, Value b_input, Value b_hidden, Value hidden,
              bool batch_first, bool reverse, Value lengths) {
  const RecurrentResult result =
      rnn(x, {w_input, w_hidden, b_input, b_hidden},
          {.hidden = hidden, .batch_first = batch_first, .reverse = reverse, .lengths = lengths});
  return {result.outputs, result.hidden};
}

Values gru_op(Value x, Value w_input, Value w_hidden, Value b_input, Value b_hidden, Value hidden,
              bool batch_first, bool reverse, bool linear_before_reset, Value lengths) {
  const RecurrentResult result =
      gru(x, {w_input, w_hidden, b_input, b_hidden},
          {hidden, {}, batch_first, reverse, linear_before_reset, lengths});
  return {result.outputs, result.hidden};
}

Values lstm_op(Value x, Value w_input, Value w_hidden, Value b_input, Value b_hidden, Value hidden,
               Value cell, bool batch_first, bool reverse, Value lengths) {
  const RecurrentResult result = lstm(x, {w_input, w_hidden, b_input, b_hidden},
                                      {.hidden = hidden,
                                       .cell = cell,
                                       .batch_first = batch_first,
                                       .reverse = reverse,
                                       .lengths = lengths});
  return {result.outputs, result.hidden, result.cell};
}

constexpr Schema kOps[] = {
    define<rnn_op>("rnn(x: data, w_input|w_ih: data, w_hidden|w_hh: data, b_input|b_ih: data = "
                   "none, b_hidden|b_hh: data = none, hidden|h0: data = none, batch_first: bool = "
                   "false, reverse: bool = false, lengths: indices = none) -> tensor, tensor",
                   "A recurrent layer with `tanh`, which gives the state after every step and the "
                   "last state. The input is `[time, batch, features]` or `[time, features]`. The "
                   "weights are `[features, units]` and `[units, units]`, the transposes of "
                   "PyTorch's. Steps past a sequence's length keep its state and give zeros."),
    define<gru_op>(
        "gru(x: data, w_input|w_ih: data, w_hidden|w_hh: data, b_input|b_ih: data = none, "
        "b_hidden|b_hh: data = none, hidden|h0: data = none, batch_first: bool = false, reverse: "
        "bool = false, linear_before_reset: bool = true, lengths: indices = none) -> tensor, "
        "tensor",
        "Like `rnn`, with the reset, update and new gates side by side in the weights' columns."),
    define<lstm_op>(
        "lstm(x: data, w_input|w_ih: data, w_hidden|w_hh: data, b_input|b_ih: data = none, "
        "b_hidden|b_hh: data = none, hidden|h0: data = none, cell|c0: data = none, batch_first: "
        "bool = false, reverse: bool = false, lengths: indices = none) -> tensor, tensor, tensor",
        "Like `rnn`, with the input, forget, cell and output gates side by side in the weights' "
        "columns. The third result is the last cell state."),
};

}  // namespace

Family recurrent_family() { return {"Attention and recurrence", kOps}; }

}  // namespace mind::ops
