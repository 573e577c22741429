// Recurrent layers, as loops. The input is [time, batch, features] or [time, features].
#pragma once

#include <functional>

#include "ops/elementwise.h"

namespace mind::ops {

// The gates lie side by side on the last axis, in PyTorch's order: reset, update, new for a GRU;
// input, forget, cell, output for an LSTM. The matrices are the transposes of PyTorch's.
struct RecurrentWeights {
  Value input;        // [features, gates * hidden]
  Value hidden;       // [hidden, gates * hidden]
  Value input_bias;   // [gates * hidden], or null
  Value hidden_bias;  // [gates * hidden], or null
};

using Activation = std::function<Value(Value)>;

struct RecurrentOptions {
  Value hidden;              // The first state, [batch, hidden] or [hidden]. Null means zeros.
  Value cell;                // Likewise, for an LSTM.
  bool batch_first = false;  // The input and the outputs are [batch, time, ...].
  bool reverse = false;      // From the last step to the first.
  bool linear_before_reset = true;  // For a GRU; true is PyTorch's form.
  // One for each sequence, or null. Steps past it leave the state as it is, and give zeros.
  Value lengths;
  // In place of the usual ones: for the gates, the new value, and an LSTM's cell. An RNN has one.
  std::span<const Activation> activations;
  double clip = 0;  // If positive, it bounds what the first two activations are given.
  // For an LSTM: the cell's weights in the input, output and forget gates, or null.
  Value peepholes;
  bool couples_gates = false;  // An LSTM forgets just as much as it takes in.
};

struct RecurrentResult {
  Value outputs;  // The hidden state after every step.
  Value hidden;
  Value cell;  // Null but for an LSTM.
};

RecurrentResult rnn(Value x, const RecurrentWeights& weights, const RecurrentOptions& options = {});
RecurrentResult gru(Value x, const RecurrentWeights& weights, const RecurrentOptions& options = {});
RecurrentResult lstm(Value x, const RecurrentWeights& weights,
                     const RecurrentOptions& options = {});

// The lengths of padded sequences as i64, with a check that they are from 0 to `most`.
Value checked_lengths(Value lengths, Dim most);

}  // namespace mind::ops
