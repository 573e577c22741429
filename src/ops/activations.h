// Activations that are composites. Those that are one instruction are in elementwise.h.
#pragma once

#include "ops/elementwise.h"

namespace mind::ops {

Value leaky_relu(Value x, Operand slope = 0.01);
Value gelu_tanh(Value x);
Value mish(Value x);
Value elu(Value x, double alpha);
Value celu(Value x, double alpha);
Value selu(Value x, double alpha, double scale);
Value softsign(Value x);
Value hard_sigmoid(Value x, double slope, double offset);
Value hard_swish(Value x);

}  // namespace mind::ops
