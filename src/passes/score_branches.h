#pragma once

#include "ir/graph.h"

namespace mind::passes {

// The gradient of masked scores branches on whether a factor is finite, and that branch would need
// the whole matrix. So the usual side's product moves out of the branch, and the rare side computes
// its own scores.
GraphPtr free_scores_from_branches(const GraphPtr& graph);

}  // namespace mind::passes
