#pragma once

#include "ir/graph.h"

namespace mind::testing {

struct RandomGraph {
  GraphPtr graph;
  std::vector<Tensor> inputs;
};

// Any mix of the primitives and dtypes, on odd and empty shapes, with NaN, infinities and
// subnormals among the inputs and indices out of range. A seed gives the same graph on every
// machine. With `favours_rows`, it has many patterns like softmax and the norms.
RandomGraph random_graph(uint64_t seed, bool favours_rows = false);

// The same with two symbols among its extents, which are those of its first parameter. The inputs
// are for their hints.
RandomGraph random_symbolic_graph(uint64_t seed);

}  // namespace mind::testing
