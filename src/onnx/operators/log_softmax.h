#pragma once

#include "ir/builder.h"

namespace mind::onnx {

// Unlike ops::log_softmax, it keeps the tiny logarithm of a probability that rounds to 1, as
// ONNX's tests demand.
Value precise_log_softmax(Value x, int64_t axis);

}  // namespace mind::onnx
