// What the host and the kernels must agree on. Both compile this file.
#pragma once

namespace mind::cuda {

inline constexpr int kBlockThreads = 256;
inline constexpr int kWarpThreads = 32;
inline constexpr int kAccessBytes = 16;

inline constexpr int kMostSharedBytes = 48 << 10;  // What every GPU gives a block unasked.

// The orders of docs/reference/numerics.md.
inline constexpr int kSumChunk = 1024;
inline constexpr int kSumLanes = 64;
inline constexpr int kProductBlock = 256;

// A block of a tiled product is a square of threads.
inline constexpr int kTileSide = 16;
inline constexpr int kTilePadding = 4;  // Spreads a column of a tile over the banks.

// A tile for the tensor cores has this many 32-bit words of each line, and padding for the banks.
inline constexpr int kLineWords = 16;
inline constexpr int kLinePitch = kLineWords + 4;

// The start of a row kernel's shared memory has a total for each warp.
inline constexpr int kRowTotalsBytes = 8 * kBlockThreads / kWarpThreads;

inline constexpr int kSortedRun = 64;  // What the first pass of a sort orders.

// The first index of a run that was out of range.
struct Fault {
  unsigned long long step_after;  // 0 for none, or else 1 more than the step.
  long long index;
  long long extent;
};

}  // namespace mind::cuda
