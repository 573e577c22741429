// Turns ONNX's decision trees into the tables of the forest primitive, which has one comparison.
#pragma once

#include "ir/builder.h"

namespace mind::onnx {

struct DecisionNode {
  // In the order of TreeEnsemble's numbers.
  enum class Test : uint8_t { kAtMost, kBelow, kAtLeast, kAbove, kEqual, kUnequal, kMember, kLeaf };

  Test test = Test::kLeaf;
  bool is_true_for_nan = false;
  int64_t feature = 0;
  double value = 0;
  int64_t if_true = 0;  // Positions among the nodes.
  int64_t if_false = 0;
  std::vector<double> members;
  std::vector<std::pair<int64_t, double>> votes;  // Of a leaf: targets and weights.
};

struct DecisionTrees {
  std::vector<DecisionNode> nodes;
  std::vector<int64_t> roots;
  int64_t targets = 1;
  ReduceKind combine = ReduceKind::kSum;
};

// The primitive's four tables, and then two i64s: how many features it reads, and whether it also
// reads their negations. Feature f is then column 2f, and its negation column 2f + 1.
std::vector<Tensor> forest_tables(const DecisionTrees& trees, DType dtype);

}  // namespace mind::onnx
