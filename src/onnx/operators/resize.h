#pragma once

#include "onnx/operator.h"

namespace mind::onnx {

// Resize and Upsample.
Results resize(const Call& node);

// Keys' kernel, whose slope at distance 1 is `a`.
Value cubic_weight(Value distance, double a);

}  // namespace mind::onnx
