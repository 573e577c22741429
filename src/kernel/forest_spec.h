#pragma once

#include <bit>

#include "base/forest_tables.h"
#include "kernel/specs.h"

namespace mind {

// Each result starts as the identity of `combine`, which is a sum, a minimum or a maximum.
// Arguments: [rows, features] x, nodes, thresholds, trees, [leaves, width] values, and the [rows,
// targets] result.
struct ForestSpec {
  DType dtype = DType::kF32;
  ReduceKind combine = ReduceKind::kSum;
  int64_t rows = 0;
  int64_t features = 0;
  int64_t targets = 0;
  int64_t nodes = 0;
  int64_t trees = 0;
  int64_t leaves = 0;
  int64_t width = 0;

  // An estimate, from the depth of a balanced tree.
  double steps() const {
    return static_cast<double>(rows * trees) *
           static_cast<double>(std::bit_width(static_cast<uint64_t>(nodes / trees)));
  }
  void sizes(auto& visit) { visit(rows, features); }
  std::string summary() const {
    return cat("forest of ", trees, " trees on ", rows, 'x', features, " to ", targets);
  }
  void tally(auto& work) const {
    work.compute(steps(), dtype);
    work.read(static_cast<double>(rows * features), dtype);
    work.read(4 * std::min<double>(steps(), nodes), DType::kI32);
    work.read(std::min<double>(steps(), nodes), dtype);
    work.read(2 * static_cast<double>(trees), DType::kI32);
    work.read(static_cast<double>(std::min(rows * trees, leaves) * width), dtype);
    work.write(static_cast<double>(rows * targets), dtype);
  }
};

}  // namespace mind
