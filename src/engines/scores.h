// How `classify` reads a model's scores: one way for all of its rows and calls.
#pragma once

#include "ir/graph.h"

namespace mind::engines {

enum class Scores : uint8_t {
  kUnstated,  // Where the graph does not show it either, logits that must not look otherwise.
  kLogits,
  kProbabilities,
};

// What the graph shows of its first float output. Fails where that is made from probabilities in a
// way that could give either.
Scores scores_of(const Graph& graph);

// The first float result, with two or more classes along its last axis.
const Tensor& find_scores(List<NamedTensor> results);

// An i64 label and an f64 confidence for each row. Of equal scores the first wins, and so does a
// NaN.
std::vector<NamedTensor> classify_scores(const Tensor& scores, Scores reading);

}  // namespace mind::engines
