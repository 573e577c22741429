// The inner loops of attention over a cache of pages. Each keeps the order of the matrix products
// and of the softmax in docs/reference/numerics.md.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/isa.h"

namespace mind::cpu::attention {

// The keys or the values of one head of one sequence.
struct Pages {
  const std::byte* const* starts;  // One for each page of the sequence, and then one to prefetch.
  int64_t page_size;
  int64_t depth;
};

// Positions of a sequence. It may be empty.
struct Span {
  int64_t begin;
  int64_t end;
};

// Each query has a row of scores, which is indexed by position. Rows are `stride` floats apart.
struct Scores {
  float* data;
  int64_t stride;
};

struct Loops {
  // The scores of whole runs of `kPageUnit` positions. The queries are dense rows.
  void (*score)(const float* queries, int64_t count, const Pages& keys, Span span, float scale,
                Scores scores);
  // The softmax of a span of one row. It overwrites whole runs of 64 positions.
  // `totals` has a float for each 1024 positions.
  void (*normalise)(float* row, Span span, float* totals);
  // Carries on a chain for each query and feature, in rows of `kMostHeadDepth` sums.
  void (*mix)(Scores weights, int64_t count, const Pages& values, Span span, float* sums);
  // Adds `count` sums to as many totals, and clears the sums.
  void (*add_chain)(float* sums, int64_t count, float* totals);
};

// Not for instruction sets whose vectors have no fixed size.
template <Isa>
const Loops& loops(bool is_half);

}  // namespace mind::cpu::attention
