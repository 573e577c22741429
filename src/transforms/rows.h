// Proves that a batch may be split or joined without changing a bit of any row.
#pragma once

#include <optional>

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

// Takes a graph in which the symbol `rows` is the number of rows. It succeeds only if each row of
// each output is one and the same function of that row of the inputs and of the shared inputs. That
// holds for any number of rows that passes the graph's conditions. A graph with effects has no
// proof.
//
// For each node it gives the axis that holds the rows, or kNoRows if all rows share the tensor. On
// an input a row is one position of that axis. Elsewhere it may be several in a run, as after
// reshaping [batch, time] to [batch * time].
std::optional<std::vector<int>> independent_rows(const Graph& graph, Dim rows);

}  // namespace mind::transforms
