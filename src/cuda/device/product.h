// Matrix products and convolutions in the order of docs/reference/numerics.md. The operands are
// functions that give an element's `Place`: `left(batch, row, k)` and `right(batch, column, k)`. A
// pack of neighbouring results goes to `store(batch, row, column, pack)`.
#pragma once

#include "cuda/device/access.h"

namespace mind {

// With several `parts`, each is one block of k, and stores its sums as a further set of batches.
template <class I>
struct GemmShape {
  I batches;
  I m;
  I n;
  I k;
  I parts;

  __forceinline__ I end_of(I part) const {
    return parts == 1 ? k : lesser(k, (part + 1) * kProductBlock);
  }
};

// A `run` of neighbours in memory: along k, or else across it.
template <bool kIsAlongK, int kLength>
struct Reading {
  static constexpr bool kAlongK = kIsAlongK;
  static constexpr int kRun = kLength;
};

// The elements under a filter, by group, output pixel and tap.
template <class T, class I>
struct Patches {
  struct Axis {
    I extent;
    I positions;
    I stride;
    I dilation;
    I padding;
  };
  const T* image;
  Axis down;
  Axis across;
  I filter_width;
  I group_channels;
  I channels;

  __forceinline__ Place<T> operator()(I group, I pixel, I tap) const {
    const I channel = group * group_channels + take_axis(tap, group_channels);
    const I left = take_axis(pixel, across.positions) * across.stride - across.padding;
    const I top = take_axis(pixel, down.positions) * down.stride - down.padding;
    const I x = left + take_axis(tap, filter_width) * across.dilation;
    const I y = top + tap * down.dilation;
    if (x < 0 || x >= across.extent || y < 0 || y >= down.extent) return {image, false};
    return {image + (((pixel * down.extent + y) * across.extent + x) * channels + channel)};
  }
};

// A thread for each output, where there is little for neighbours to share. It reads both operands
// `kRun` terms at a time.
template <class T, int kRun, int kUnrolled, class I, class Left, class Right, class Store>
__forceinline__ void chained_product(GemmShape<I> p, const Left& left, const Right& right,
                                     const Store& store) {
  I part = thread_number<I>();
  const I column = take_axis(part, p.n);
  const I batch = take_axis(part, p.batches);
  const I row = take_axis(part, p.m);
  if (part >= p.parts) return;
  if (p.parts == 1) part = 0;  // It is already, but this lets the compiler unroll a short k whole.
  const I end = p.end_of(part);
  T total = T(-0.0);
  for (I first = part * kProductBlock; first < end; first += kProductBlock) {
    const I last = lesser(first + kProductBlock, end);
    T sum = 0;
#pragma unroll kUnrolled
    for (I k = first; k < last; k += kRun) {
      const auto a = left(batch, row, k).template load<kRun>();
      const auto b = right(batch, column, k).template load<kRun>();
#pragma unroll
      for (int i = 0; i < kRun; ++i) sum = op_fma(a.lane[i], b.lane[i], sum);
    }
    total = op_add(total, sum);
  }
  store(part * p.batches + batch, row, column, Pack<T, 1>{total});
}

// One operand's part of a tile, on its way from global to shared memory. Each thread multiplies
// `kShare` of its lines.
template <class T, int kShare, class How>
struct Panel {
  static constexpr int kSpan = kShare * kTileSide;
  static constexpr int kPitch = kSpan + kTilePadding;
  static constexpr int kSize = kPitch * kTileDepth;
  static_assert(kSpan * kTileDepth == kShare * kBlockThreads);
  static constexpr int kRun = How::kRun < kShare ? How::kRun : kShare;
  static constexpr int kRuns = kShare / kRun;
  // A thread's lines lie in groups of one access, so that its neighbours' cover all the banks.
  static constexpr int kGroup = alignof(Pack<T, kShare>) / sizeof(T);

  Pack<T, kRun> held[kRuns];

  static __forceinline__ int line(int i) {
    const int first = (threadIdx.x + i * kBlockThreads) * kRun;
    return How::kAlongK ? first / kTileDepth : first % kSpan;
  }
  static __forceinline__ int depth(int i) {
    const int first = (threadIdx.x + i * kBlockThreads) * kRun;
    return How::kAlongK ? first % kTileDepth : first / kSpan;
  }

  template <class I, class Operand>
  __forceinline__ void fetch(const Operand& operand, I batch, I first, I extent, I k, I end,
                             T outside) {
#pragma unroll
    for (int i = 0; i < kRuns; ++i) {
      const bool is_inside = first + line(i) < extent && k + depth(i) < end;
      held[i] = is_inside ? operand(batch, first + line(i), k + depth(i)).template load<kRun>()
                          : filled<kRun>(outside);
    }
  }
  __forceinline__ void stash(T* tile) const {
#pragma unroll
    for (int i = 0; i < kRuns; ++i) {
      T* const first = tile + depth(i) * kPitch + line(i);
      if constexpr (How::kAlongK) {
#pragma unroll
        for (int j = 0; j < kRun; ++j) first[j * kPitch] = held[i].lane[j];
      } else {
        *reinterpret_cast<Pack<T, kRun>*>(first) = held[i];
      }
    }
  }

  static __forceinline__ int line_of(int thread, int i) {
    return (i / kGroup * kTileSide + thread) * kGroup + i % kGroup;
  }
  static __forceinline__ Pack<T, kShare> share(const T* tile, int k, int thread) {
    Pack<T, kShare> lines;
#pragma unroll
    for (int i = 0; i < kShare; i += kGroup) {
      const auto group = Place<T>{tile + k * kPitch + line_of(thread, i)}.template load<kGroup>();
#pragma unroll
      for (int j = 0; j < kGroup; ++j) lines.lane[i + j] = group.lane[j];
    }
    return lines;
  }
};

// Each thread keeps kRows by kColumns outputs in registers, and stores them `kRun` at a time.
// Shared memory holds two tiles of each operand, so that the next is fetched while one is
// multiplied. Without `kHasChains` a part is one block of k, which saves half the registers.
template <class T, int kRows, int kColumns, class LeftReading, class RightReading, int kRun,
          bool kHasChains, class I, class Left, class Right, class Store>
__forceinline__ void tiled_product(GemmShape<I> p, const Left& left, const Right& right,
                                   const Store& store) {
  using LeftPanel = Panel<T, kRows, LeftReading>;
  using RightPanel = Panel<T, kColumns, RightReading>;
  I part = blockIdx.x;
  const I first_column =
      take_axis(part, quotient_up(p.n, I(RightPanel::kSpan))) * RightPanel::kSpan;
  const I first_row = take_axis(part, quotient_up(p.m, I(LeftPanel::kSpan))) * LeftPanel::kSpan;
  const I batch = take_axis(part, p.batches);
  const I end = p.end_of(part);
  // A warp is 4 threads down by 8 across, which reads the least from shared memory.
  const int across = threadIdx.x % 8 + threadIdx.x / 32 % 2 * 8;
  const int down = threadIdx.x / 8 % 4 + threadIdx.x / 64 * 4;

  T sums[kRows * kColumns];
  T totals[kRows * kColumns];
#pragma unroll
  for (int i = 0; i < kRows * kColumns; ++i) {
    sums[i] = 0;
    totals[i] = T(-0.0);
  }
  LeftPanel lefts;
  RightPanel rights;
  // Past the end the terms are -0 times +0, which leave a sum as it is, even one of -0.
  const auto fetch = [&](I k) {
    lefts.fetch(left, batch, first_row, p.m, k, end, T(-0.0));
    rights.fetch(right, batch, first_column, p.n, k, end, T(0));
  };
  fetch(part * kProductBlock);
  int side = 0;
#pragma unroll 1
  for (I k = part * kProductBlock; k < end; side ^= 1) {
    T* const left_tile = shared<T>() + side * (LeftPanel::kSize + RightPanel::kSize);
    T* const right_tile = left_tile + LeftPanel::kSize;
    lefts.stash(left_tile);
    rights.stash(right_tile);
    __syncthreads();
    k += kTileDepth;
    if (k < end) fetch(k);
#pragma unroll
    for (int term = 0; term < kTileDepth; ++term) {
      const auto a = LeftPanel::share(left_tile, term, down);
      const auto b = RightPanel::share(right_tile, term, across);
#pragma unroll
      for (int i = 0; i < kRows * kColumns; ++i) {
        sums[i] = op_fma(a.lane[i / kColumns], b.lane[i % kColumns], sums[i]);
      }
    }
    if (kHasChains && k < end && k % kProductBlock == 0) {
#pragma unroll
      for (int i = 0; i < kRows * kColumns; ++i) {
        totals[i] = op_add(totals[i], sums[i]);
        sums[i] = 0;
      }
    }
  }
#pragma unroll
  for (int i = 0; i < kRows * kColumns; i += kRun) {
    const I row = first_row + LeftPanel::line_of(down, i / kColumns);
    const I column = first_column + RightPanel::line_of(across, i % kColumns);
    Pack<T, kRun> results;
#pragma unroll
    for (int j = 0; j < kRun; ++j) {
      results.lane[j] = kHasChains ? op_add(totals[i + j], sums[i + j]) : sums[i + j];
    }
    if (row < p.m && column < p.n) store(part * p.batches + batch, row, column, results);
  }
}

// `sums` is [parts, batches, m, n].
template <class T, class I, class Store>
__forceinline__ void add_parts(GemmShape<I> p, const T* sums, const Store& store) {
  const I count = p.batches * p.m * p.n;
  I position = thread_number<I>();
  if (position >= count) return;
  T total = sums[position];
#pragma unroll 8
  for (I part = 1; part < p.parts; ++part) total = op_add(total, sums[part * count + position]);
  const I column = take_axis(position, p.n);
  const I row = take_axis(position, p.m);
  store(position, row, column, Pack<T, 1>{total});
}

// Applies an epilogue. `bias` is where the first result's is.
template <bool kAddsBias, bool kHasRelu, class T, int kCount>
__forceinline__ void store_results(T* first, Pack<T, kCount> results, const T* bias = nullptr) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if constexpr (kAddsBias) results.lane[i] = op_add(results.lane[i], bias[i]);
    if constexpr (kHasRelu) results.lane[i] = op_relu(results.lane[i]);
  }
  *reinterpret_cast<Pack<T, kCount>*>(first) = results;
}

}  // namespace mind
