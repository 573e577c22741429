// Layers and losses. An optional tensor is left out by passing a null `Value`.
#pragma once

#include <optional>

#include "ops/elementwise.h"

namespace mind::ops {

Value softmax(Value x, int64_t axis = -1);
Value log_softmax(Value x, int64_t axis = -1);
// `softmax` along the last axis, with the same bits, except that a row of nothing but -inf gives
// zeros and a gradient of zeros. Such a row is a query that may see no key.
Value masked_softmax(Value scores);

// Over the axes from `first_axis` on.
Value layer_norm(Value x, Value scale = {}, Value bias = {}, Operand epsilon = 1e-5,
                 int64_t first_axis = -1);
Value rms_norm(Value x, Value scale = {}, Operand epsilon = 1e-5, int64_t first_axis = -1);

// One scale, bias, mean and variance for each position along `axis`. With no mean and variance it
// uses those of x.
Value batch_norm(Value x, Value scale = {}, Value bias = {}, Value mean = {}, Value variance = {},
                 Operand epsilon = 1e-5, int64_t axis = -1);

struct AttentionOptions {
  Value mask;           // Bools, true where a query may look; or floats to add to the scores.
  bool causal = false;  // Query i sees the keys up to i.
  std::optional<Operand> scale;  // 1 / sqrt(depth) by default.
};
// softmax(query @ key^T * scale) @ value, on [..., length, depth].
Value attention(Value query, Value key, Value value, const AttentionOptions& options = {});

enum class Reduction : uint8_t { kMean, kSum, kNone };

// The classes are on the last axis. Targets are integer labels, or floats shaped like the logits.
Value cross_entropy(Value logits, Value targets, Reduction reduction = Reduction::kMean);
Value mse(Value prediction, Value target, Reduction reduction = Reduction::kMean);

}  // namespace mind::ops
