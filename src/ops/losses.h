// Losses, with the options of PyTorch's. Classes are on the last axis.
#pragma once

#include <optional>

#include "ops/elementwise.h"

namespace mind::ops {

enum class Reduction : uint8_t { kMean, kSum, kNone };

struct ClassOptions {
  Value weights;                        // One for each class, or null.
  std::optional<int64_t> ignore_index;  // Any other negative label is E6001.
  double label_smoothing = 0;           // For cross_entropy alone.
};

Value nll_loss(Value log_probabilities, Value labels, Reduction reduction,
               const ClassOptions& options);

// What the mean over labels divides by: the sum of the weights of the labels that count.
Value total_label_weight(Value scores, Value labels, const ClassOptions& options);

}  // namespace mind::ops
