// The loops of the convolutions that skip the zeros of their image.
#pragma once

#include <cstdint>

#include "cpu/isa.h"

namespace mind::cpu::gemm {

// A slice of the filter is this many input channels of one tap, by `SparseLoops::columns`
// output channels.
inline constexpr int64_t kSparseWidth = 64;

// One slice times the image, for a band of output pixels.
struct SparseSlice {
  const float* weights;  // The next slice follows, and is prefetched.
  const float* image;    // At the slice's first channel.
  int64_t channels;
  const uint64_t* nonzero;  // For each pixel of the image, a bit for each of the slice's channels.
  const int32_t* sources;   // For each pixel of the band and one more, the pixel that it reads.
  int64_t pixels;
  float* chains;  // Where the band's unfinished chains wait.
  float* result;
  int64_t result_stride;
  const float* bias;  // It and `relu` apply only to the last slice.
  bool starts_chain;
  bool ends_chain;
  bool adds_to_result;
  bool is_last;
  bool relu;
};

// The rest serves matmul/conv_scatter.cc, whose sums and weights are padded to vectors of this
// many.
inline constexpr int64_t kScatterLanes = 8;

// How many vectors of sums a loop holds in registers.
inline constexpr int kScatterGroups[] = {9, 12, 13};

// Each nonzero value times its channel's `pieces` vectors of weights is added to as many sums.
struct ScatterRow {
  const float* values;
  int64_t pixels;
  int64_t channels;
  const int32_t* cuts;  // From 0 to `channels`, at most 64 apart.
  const float* weights;
  const int32_t* targets;  // For each cut and piece, how far its sums are from the pixel's.
  int64_t pieces;          // Whole groups.
  float* sums;
  int64_t depth;  // From one pixel's sums to the next.
};

// A row of results, each of which has a sum in every chain's plane.
struct CollectedRow {
  const float* sums;
  int64_t chains;
  int64_t plane_size;
  int64_t pixels;
  int64_t channels;
  float* result;
};

struct SparseLoops {
  // One word for each of `count` runs of kSparseWidth values, which are `stride` values apart.
  void (*find_nonzero)(const float* values, int64_t stride, int64_t count, uint64_t* words);
  // Whether a finished sum was -0, which the skipped terms might have made +0.
  bool (*multiply)(const SparseSlice& slice);
  int64_t columns;

  // It may count a few zeros at the end.
  int64_t (*count_nonzero)(const float* values, int64_t count);
  void (*scatter[3])(const ScatterRow& row);  // For each of kScatterGroups.
  // Whether a result is -0.
  bool (*collect)(const CollectedRow& row);
};

// Null where they have not been measured: all but AVX2 and, without the scattering, AVX-512.
template <Isa>
SparseLoops sparse_loops();

}  // namespace mind::cpu::gemm
