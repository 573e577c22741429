// A row that a group of threads holds in registers, across several maps and reductions.
#pragma once

#include "cuda/device/reduce.h"

namespace mind {

// Threads past the end of a row, or of the rows, repeat the last and store nothing.
template <int kThreads, int kWidth, int kPacks, class I>
struct Row {
  static constexpr int kWarps = kThreads / kWarpThreads;
  // One thread's share.
  template <class T>
  struct Part {
    Pack<T, kWidth> pack[kPacks];
  };

  I number;
  I extent;
  bool exists;

  __forceinline__ Row(I rows, I length)
      : number(quotient(thread_number<I>(), I(kThreads))), extent(length), exists(number < rows) {
    number = lesser(number, rows - 1);
  }

  static __forceinline__ int column(int pack) {
    return (pack * kThreads + threadIdx.x % kThreads) * kWidth;
  }
  __forceinline__ I first(int pack) const {
    return number * extent + lesser(I(column(pack)), extent - kWidth);
  }

  template <class T>
  __forceinline__ Part<T> load(const T* tensor) const {
    Part<T> part;
#pragma unroll
    for (int i = 0; i < kPacks; ++i)
      part.pack[i] = Place<T>{tensor + first(i)}.template load<kWidth>();
    return part;
  }

  template <class T>
  __forceinline__ void write(T* line, const Part<T>& part) const {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      if (column(i) < extent) *reinterpret_cast<Pack<T, kWidth>*>(line + column(i)) = part.pack[i];
    }
  }
  template <class T>
  __forceinline__ void store(T* tensor, const Part<T>& part) const {
    if (exists) write(tensor + number * extent, part);
  }
  template <class T>
  __forceinline__ void store(T* tensor, T value) const {
    if (exists && threadIdx.x % kThreads == 0) tensor[number] = value;
  }

  // The order wants a lane's elements in one thread, so they go through shared memory. Each warp
  // then takes a chunk, and every thread combines the chunks.
  template <class R, class T>
  __forceinline__ T reduce(const Part<T>& part) const {
    const int slot = threadIdx.x / kThreads;
    T* const totals = shared<T>() + slot * kWarps;
    T* const line = shared<T>() + kRowTotalsBytes / sizeof(T) + slot * kThreads * kWidth * kPacks;
    write(line, part);
    __syncthreads();
    const int warp = threadIdx.x % kThreads / kWarpThreads;
    Piece<I> chunk(0, extent, 1, kSumChunk);
    chunk.first = warp * kSumChunk;
    chunk.count = lesser(extent - chunk.first, I(kSumChunk));
    const T total = total_of_warp<R>(chunk, [=](I at) { return line[at]; });
    if (threadIdx.x % kWarpThreads == 0) totals[warp] = total;
    __syncthreads();
    T tree[kWarps];
#pragma unroll
    for (int i = 0; i < kWarps; ++i) tree[i] = totals[i];
#pragma unroll
    for (int distance = 1; distance < kWarps; distance *= 2) {
#pragma unroll
      for (int i = 0; i < kWarps; i += 2 * distance)
        tree[i] = R::combine(tree[i], tree[i + distance]);
    }
    return tree[0];
  }
};

}  // namespace mind
