// Proves that a batch may be split or joined without changing a bit of any row.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace mind::transforms {

inline constexpr int kNoRows = -1;
inline constexpr int kMixedRows = -2;

// One operand of a node holds rows along `axis`.
struct RowsInOperand {
  const Graph& graph;
  const Node& node;
  size_t operand;
  int axis;
  int expected;  // The axis of the result whose extent follows the number of rows, or kNoRows.

  const Shape& operand_shape() const { return graph[node.operands[operand]].shape(); }
  // The axis of the result that is as far from the last one.
  int from_the_end() const { return axis + node.shape().size() - operand_shape().size(); }
  int unless_along(int working_axis) const { return axis == working_axis ? kMixedRows : axis; }
};

// The axis along which each tensor holds the rows, or kNoRows if all rows share the tensor. On an
// input a row is one position of that axis. Elsewhere it may be several in a run, as after
// reshaping [batch, time] to [batch * time].
struct RowAxes {
  std::vector<int> inputs;
  std::vector<int> outputs;

  // For each node of the larger graph: the same value in the smaller, or kNoNode if it is unused.
  struct Twin {
    NodeId node = kNoNode;
    int axis = kNoRows;
  };
  std::vector<Twin> twins;
};

// Takes one model staged for two batch sizes, of which the smaller may be 1. Succeeds only if, in
// both, each row of each output is one and the same function of that row of the inputs and of the
// shared inputs. One graph could not show that: `x / batch` mixes no rows, yet it depends on their
// number. The proof holds for these two sizes only. A graph that prints or asserts has none.
std::optional<RowAxes> independent_rows(const Graph& larger, const Graph& smaller);

}  // namespace mind::transforms
