// Matrix products and convolutions in the order of docs/reference/numerics.md. The operands are
// functions that give an element's `Place`: `left(batch, row, k)` and `right(batch, column, k)`. A
// pack of neighbouring results goes to `store(batch, row, column, pack)`, which puts it at
// `result(batch, row, column)`.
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

// One operand's part of a tile in shared memory: `kDepth` terms of its lines. Each thread
// multiplies `kShare` of the lines.
template <class T, int kShare, int kDepth, class How>
struct Panel {
  static constexpr int kSpan = kShare * kTileSide;
  static constexpr int kPitch = kSpan + kTilePadding;
  static constexpr int kSize = kPitch * kDepth;
  static constexpr int kCopied = kSpan * kDepth / kBlockThreads;  // By each thread.
  static constexpr int kRun = How::kRun < kCopied ? How::kRun : kCopied;
  // A thread's lines lie in groups of one access, so that its neighbours' cover all the banks.
  static constexpr int kGroup = alignof(Pack<T, kShare>) / sizeof(T);

  template <class I, class Operand>
  static __forceinline__ void fetch(T* tile, const Operand& operand, I batch, I first, I extent,
                                    I k, I end, T outside) {
    // A run along k is turned, so it goes an element at a time.
    constexpr int kTogether = How::kAlongK ? 1 : kRun;
#pragma unroll
    for (int i = 0; i < kCopied / kRun; ++i) {
      const int number = (threadIdx.x + i * kBlockThreads) * kRun;
      const int line = How::kAlongK ? number / kDepth : number % kSpan;
      const int depth = How::kAlongK ? number % kDepth : number / kSpan;
      const bool is_inside = first + line < extent && k + depth < end;
      const Place<T> from =
          is_inside ? operand(batch, first + line, k + depth) : Place<T>{nullptr, false};
#pragma unroll
      for (int j = 0; j < kRun; j += kTogether) {
        T* const to = tile + (depth + j) * kPitch + line;
        if (from.is_in_memory) {
          copy_async<kTogether * sizeof(T)>(to, from.first + j);
        } else {
          *reinterpret_cast<Pack<T, kTogether>*>(to) =
              filled<kTogether>(is_inside ? T(0) : outside);
        }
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

// Where the sum of the earlier blocks of k waits. With none, a part is one block.
enum class Totals { kNone, kInRegisters, kInResult };

// Each thread keeps kRows by kColumns outputs in registers, and stores them `kRun` at a time.
// Shared memory holds `kStages` tiles of each operand: one is multiplied while the others are on
// their way.
template <class T, int kRows, int kColumns, int kDepth, int kStages, class LeftReading,
          class RightReading, int kRun, Totals kTotals, class I, class Left, class Right,
          class Result, class Store>
__forceinline__ void tiled_product(GemmShape<I> p, const Left& left, const Right& right,
                                   const Result& result, const Store& store) {
  using LeftPanel = Panel<T, kRows, kDepth, LeftReading>;
  using RightPanel = Panel<T, kColumns, kDepth, RightReading>;
  constexpr int kStageSize = LeftPanel::kSize + RightPanel::kSize;
  I part = blockIdx.x;
  const I first_column =
      take_axis(part, quotient_up(p.n, I(RightPanel::kSpan))) * RightPanel::kSpan;
  const I first_row = take_axis(part, quotient_up(p.m, I(LeftPanel::kSpan))) * LeftPanel::kSpan;
  const I batch = take_axis(part, p.batches);
  if (p.parts == 1) part = 0;
  const I start = part * kProductBlock;
  const I end = p.end_of(part);

  // Past the end the terms are -0 times +0, which leave a sum as it is, even one of -0.
  const auto fetch = [&](I k, int stage) {
    T* const tile = shared<T>() + stage * kStageSize;
    if (k < end) {
      LeftPanel::fetch(tile, left, batch, first_row, p.m, k, end, T(-0.0));
      RightPanel::fetch(tile + LeftPanel::kSize, right, batch, first_column, p.n, k, end, T(0));
    }
    end_copy_group();
  };
#pragma unroll 1
  for (int stage = 0; stage < kStages - 1; ++stage) fetch(start + stage * kDepth, stage);

  // A warp is 4 threads down by 8 across, which reads the least from shared memory.
  const int across = threadIdx.x % 8 + threadIdx.x / 32 % 2 * 8;
  const int down = threadIdx.x / 8 % 4 + threadIdx.x / 64 * 4;
  Pack<T, kRun> totals[kTotals == Totals::kInRegisters ? kRows * kColumns / kRun : 1] = {};
  int stage = 0;
#pragma unroll 1
  for (I first = start; first < end; first += kProductBlock) {
    T sums[kRows * kColumns] = {};
    const I last = lesser(first + kProductBlock, end);
#pragma unroll 1
    for (I k = first; k < last; k += kDepth, stage = stage + 1 == kStages ? 0 : stage + 1) {
      wait_for_copies<kStages - 2>();
      __syncthreads();
      fetch(k + (kStages - 1) * kDepth, stage == 0 ? kStages - 1 : stage - 1);
      const T* const tile = shared<T>() + stage * kStageSize;
#pragma unroll
      for (int term = 0; term < kDepth; ++term) {
        const auto a = LeftPanel::share(tile, term, down);
        const auto b = RightPanel::share(tile + LeftPanel::kSize, term, across);
#pragma unroll
        for (int i = 0; i < kRows * kColumns; ++i)
          sums[i] = op_fma(a.lane[i / kColumns], b.lane[i % kColumns], sums[i]);
      }
    }
    const I top = opaque(first_row + LeftPanel::line_of(down, 0));
    const I side = opaque(first_column + RightPanel::line_of(across, 0));
#pragma unroll
    for (int i = 0; i < kRows * kColumns; i += kRun) {
      const I row = top + LeftPanel::line_of(0, i / kColumns);
      const I column = side + RightPanel::line_of(0, i % kColumns);
      if (row >= p.m || column >= p.n) continue;
      Pack<T, kRun>& total = kTotals == Totals::kInResult
                                 ? *reinterpret_cast<Pack<T, kRun>*>(result(batch, row, column))
                                 : totals[kTotals == Totals::kInRegisters ? i / kRun : 0];
      const Pack<T, kRun> before =
          kTotals != Totals::kNone && first > start ? total : filled<kRun>(T(-0.0));
      Pack<T, kRun> now;
#pragma unroll
      for (int j = 0; j < kRun; ++j) now.lane[j] = op_add(before.lane[j], sums[i + j]);
      if (kTotals == Totals::kNone || last == end) {
        store(part * p.batches + batch, row, column, now);
      } else {
        total = now;
      }
    }
    if (kTotals == Totals::kNone) break;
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
