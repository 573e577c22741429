// Losses over classes, which are on the last axis, with the options of PyTorch's.
#pragma once

#include "ops/nn.h"

namespace mind::ops {

inline constexpr int64_t kIgnoredLabel = -100;

struct ClassOptions {
  Value weights;                         // One for each class, or null.
  int64_t ignore_index = kIgnoredLabel;  // Any other negative label is E6001.
  double label_smoothing = 0;            // For cross_entropy alone.
};

// Targets are integer labels, or floats shaped like the logits.
Value cross_entropy(Value logits, Value targets, Reduction reduction, const ClassOptions& options);
Value nll_loss(Value log_probabilities, Value labels, Reduction reduction,
               const ClassOptions& options);

// What the mean of either loss divides by: the sum of the weights of the labels that count.
Value total_label_weight(Value scores, Value labels, const ClassOptions& options);

}  // namespace mind::ops
