#pragma once

#include <cstdint>

#include "cpu/isa.h"

namespace mind::cpu {

// A key is an integer that has a float's order. A child is a later split, or the complement of a
// leaf's row.
template <class Key>
struct Split {
  Key threshold;
  int32_t feature;
  int32_t children[2];
};

inline constexpr int64_t kRowsInSweep = 64;
inline constexpr int kMostSweptSplits = 96;

// Finds the leaves of `kRowsInSweep` rows in a small tree, whose splits are [root, root + count).
// It takes every split for every row, from the last to the root, and so needs no gather. A
// feature's keys are `stride` after the last one's. The results are in the first row of `reached`.
using SweepTree = void (*)(const Split<int32_t>* splits, int32_t root, int32_t count,
                           const int32_t* keys, int64_t stride, int32_t (*reached)[kRowsInSweep]);

struct ForestLoops {
  SweepTree sweep;
  int lanes;
};

template <Isa>
ForestLoops forest_loops();

}  // namespace mind::cpu
