// Finds the matrices of attention scores in a graph, and how each node that is made from one splits
// into blocks of queries. block_attention.cc stages those blocks.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace mind::passes {

// Where the queries and the keys are among a tensor's axes, counted from the end. 0 if they are
// not.
struct ScoreAxes {
  int queries = 0;
  int keys = 0;

  auto operator<=>(const ScoreAxes&) const = default;
};

struct ScorePart {
  NodeId id;
  ScoreAxes axes;

  auto operator<=>(const ScorePart&) const = default;
};

// A product that sums over the queries or the keys of such a matrix, and so is small again.
struct ScoreProduct {
  NodeId id;
  size_t scores;                // Which operand the matrix is.
  ScoreAxes axes;               // In that operand.
  std::vector<NodeId> sources;  // The products that make the scores.
  std::vector<NodeId> inputs;   // The nodes that its blocks are cut from.

  int summed_axis() const { return scores == 0 ? -1 : -2; }
  bool sums_queries() const { return axes.queries == summed_axis(); }
};

class ScoreBlocks {
 public:
  explicit ScoreBlocks(const Graph& graph);

  // In the graph's order. Once they all work in blocks, nothing needs a whole matrix.
  const std::vector<ScoreProduct>& products() const { return products_; }

  // The parts of its operands from which a block of the node is computed. None if the block is cut
  // out of the whole node.
  std::optional<std::vector<ScorePart>> operands_of(ScorePart part) const;

  bool is_from_scores(NodeId id) const { return is_from_scores_[id]; }
  // What is made from scores, or is a mask for them.
  bool is_as_large_as_scores(NodeId id) const;

 private:
  std::optional<ScoreProduct> explore(NodeId id, size_t scores, ScoreAxes axes) const;
  bool has_matrices_of_scores(const Node& node) const;
  void drop_products_that_save_nothing();

  const Graph& graph_;
  std::vector<const Node*> models_;  // One product of each size that scores have.
  std::vector<bool> is_from_scores_;
  std::vector<ScoreProduct> products_;
};

// Whether the graph takes the exponential of a product that is large enough to repay blocks.
bool has_large_scores(const Graph& graph);

}  // namespace mind::passes
