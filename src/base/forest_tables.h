// The tables of a forest of decision trees, as front ends write them and kernels read them.
#pragma once

#include <cstdint>

namespace mind {

// A row of the i32 table of nodes. A split goes to its first child if the feature is at most its
// threshold, and otherwise, also for NaN, to its second. Both children come later in the table. A
// leaf is its own two children, and names a row of the leaves' values.
struct ForestNode {
  int32_t feature = 0;
  int32_t children[2] = {};
  int32_t leaf = 0;
};

// A row of the i32 table of trees.
struct ForestTree {
  int32_t root = 0;
  int32_t first_target = 0;  // The result's column that its leaves' first value belongs to.
};

inline constexpr int64_t kMostForestNodes = int64_t{1} << 27;

}  // namespace mind
