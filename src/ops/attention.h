#pragma once

#include <optional>

#include "ops/elementwise.h"

namespace mind::ops {

struct AttentionOptions {
  Value mask;           // Bools, true where a query may look; or floats to add to the scores.
  bool causal = false;  // A query sees the keys up to its own position.
  std::optional<Operand> scale;  // 1 / sqrt(depth) by default.
  // These two are integers that broadcast against the scores, or null.
  Value offset;     // The first query's position among the keys, such as the length of a cache.
  Value key_count;  // The keys from this one on are padding.
  // The most positions that a query looks back and ahead.
  std::optional<int64_t> left_window;
  std::optional<int64_t> right_window;
  double softcap = 0;  // If positive, scores become softcap * tanh(scores / softcap).
  std::optional<DType> softmax_dtype;
  Value sink;  // One more score in each softmax, which has no value. It broadcasts, or is null.
};

// Each is in the compute dtype. Those that nothing reads cost nothing.
struct AttentionStages {
  Value scores;
  Value capped;
  Value bias;  // All the masks as one term, or null.
  Value biased;
  Value weights;
  Value output;
};

double usual_attention_scale(int64_t depth);

// softmax(query @ key^T * scale) @ value, on [..., length, depth]. With [..., batch, heads, length,
// depth], several adjacent heads of the query may share one head of the keys and values.
AttentionStages attend(Value query, Value key, Value value, const AttentionOptions& options = {});

// Turns pairs of the first features of [..., depth] by the angles of [..., pairs]. A pair is two
// neighbours if `interleaved`, and otherwise one feature from each half.
Value rotary_embedding(Value x, Value cosine, Value sine, bool interleaved);

}  // namespace mind::ops
