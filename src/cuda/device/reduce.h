// Reductions in the order of docs/reference/numerics.md. A lane or a chunk that does not exist
// stands in as the identity, which changes no bit.
#pragma once

#include "cuda/device/access.h"

namespace mind {

#define MIND_REDUCER(Name, first, op)                                \
  template <class T>                                                 \
  struct Name {                                                      \
    using State = T;                                                 \
    static __forceinline__ T identity() { return first; }            \
    static __forceinline__ T of(T value, i64) { return value; }      \
    static __forceinline__ T combine(T a, T b) { return op(a, b); }  \
    static __forceinline__ void store(T* place, T a) { *place = a; } \
  };
MIND_REDUCER(Reduce_sum, T(-0.0), op_add)
MIND_REDUCER(Reduce_prod, T(1), op_mul)
MIND_REDUCER(Reduce_min, highest<T>(), op_minimum)
MIND_REDUCER(Reduce_max, lowest<T>(), op_maximum)
#undef MIND_REDUCER

template <class T, bool kFindsMax>
struct ArgReducer {
  struct State {
    i64 index;
    T value;
  };
  static __forceinline__ State identity() {
    return {highest<i64>(), kFindsMax ? lowest<T>() : highest<T>()};
  }
  static __forceinline__ State of(T value, i64 index) { return {index, value}; }
  static __forceinline__ State combine(State a, State b) {
    const bool a_is_nan = a.value != a.value;
    const bool is_tie = a.value == b.value || (a_is_nan && b.value != b.value);
    const bool is_better = a_is_nan || (kFindsMax ? a.value > b.value : a.value < b.value);
    const bool keeps_a = is_tie ? a.index < b.index : is_better;
    return {keeps_a ? a.index : b.index, keeps_a ? a.value : b.value};
  }
  static __forceinline__ void store(i64* place, State a) { *place = a.index; }
  static __forceinline__ void store(State* place, State a) { *place = a; }
};
template <class T>
using Reduce_argmin = ArgReducer<T, false>;
template <class T>
using Reduce_argmax = ArgReducer<T, true>;

// The state of the thread that is `distance` further along the warp.
template <class State>
__forceinline__ State from_ahead(State state, int distance) {
  if constexpr (sizeof(State) <= 8) {
    return State(__shfl_down_sync(kWholeWarp, +state, distance));
  } else {
    return {from_ahead(state.index, distance), from_ahead(state.value, distance)};
  }
}

// One of the [outer, pieces, inner] pieces of an [outer, extent, inner] tensor.
template <class I>
struct Piece {
  I start;  // Along the reduced axis.
  I count;
  I first;  // The flat position of its first element.
  I step;

  __forceinline__ Piece(I number, I extent, I inner, I length) : step(inner) {
    const I column = take_axis(number, inner);
    start = take_axis(number, quotient_up(extent, length)) * length;
    count = lesser(extent - start, length);
    first = (number * extent + start) * inner + column;
  }

  template <class R, class Element>
  __forceinline__ typename R::State take_in(typename R::State state, I place,
                                            const Element& element) const {
    return R::combine(state, R::of(element(first + place * step), start + place));
  }
};

template <class R, int kCount>
__forceinline__ typename R::State combine_halves(typename R::State (&lanes)[kCount]) {
#pragma unroll
  for (int half = kCount / 2; half > 0; half /= 2) {
#pragma unroll
    for (int i = 0; i < half; ++i) lanes[i] = R::combine(lanes[i], lanes[i + half]);
  }
  return lanes[0];
}

// A warp takes a chunk, and each of its threads two of the lanes. Its first thread has the total.
template <class R, class I, class Element>
__forceinline__ typename R::State total_of_warp(const Piece<I>& chunk, const Element& element) {
  const I lane = threadIdx.x % kWarpThreads;
  auto total = R::identity();
  auto upper = R::identity();
#pragma unroll 4
  for (I place = lane; place < chunk.count; place += kSumLanes) {
    total = chunk.template take_in<R>(total, place, element);
    if (place + kWarpThreads < chunk.count) {
      upper = chunk.template take_in<R>(upper, place + kWarpThreads, element);
    }
  }
  total = R::combine(total, upper);
#pragma unroll
  for (int half = kWarpThreads / 2; half > 0; half /= 2) {
    total = R::combine(total, from_ahead(total, half));
  }
  return total;
}

template <class R, class I, class Result, class Element>
__forceinline__ void reduce_by_warps(Result* totals, I count, I extent, I inner,
                                     const Element& element) {
  const I number = quotient(thread_number<I>(), I(kWarpThreads));
  if (number >= count) return;
  const auto total = total_of_warp<R>(Piece<I>(number, extent, inner, kSumChunk), element);
  if (threadIdx.x % kWarpThreads == 0) R::store(totals + number, total);
}

// A block takes 32 neighbouring chunks. Each warp keeps every eighth lane of them, so the first
// levels of the tree stay within a thread.
template <class R, class I, class Result, class Element>
__forceinline__ void reduce_by_blocks(Result* totals, I count, I extent, I inner,
                                      const Element& element) {
  constexpr int kWarps = kBlockThreads / kWarpThreads;
  constexpr int kKept = kSumLanes / kWarps;
  struct alignas(kAccessBytes) Slot {
    typename R::State state;
  };
  const I number = I(blockIdx.x) * kWarpThreads + I(threadIdx.x % kWarpThreads);
  const Piece<I> chunk(number, extent, inner, kSumChunk);
  typename R::State kept[kKept];
#pragma unroll
  for (int i = 0; i < kKept; ++i) kept[i] = R::identity();
#pragma unroll 2
  for (I first = threadIdx.x / kWarpThreads; number < count && first < chunk.count;
       first += kSumLanes) {
#pragma unroll
    for (int i = 0; i < kKept; ++i) {
      const I place = first + i * kWarps;
      if (place < chunk.count) kept[i] = chunk.template take_in<R>(kept[i], place, element);
    }
  }
  shared<Slot>()[threadIdx.x].state = combine_halves<R>(kept);
  __syncthreads();
  if (threadIdx.x >= kWarpThreads || number >= count) return;
  static_assert(kKept == kWarps);
#pragma unroll
  for (int i = 0; i < kWarps; ++i) kept[i] = shared<Slot>()[threadIdx.x + i * kWarpThreads].state;
  R::store(totals + number, combine_halves<R>(kept));
}

// A thread takes all of an axis of at most `kLanes` elements.
template <class R, int kLanes, class I, class Result, class Element>
__forceinline__ void reduce_by_threads(Result* totals, I count, I extent, I inner,
                                       const Element& element) {
  const I number = thread_number<I>();
  if (number >= count) return;
  const Piece<I> chunk(number, extent, inner, kSumChunk);
  typename R::State lanes[kLanes];
#pragma unroll
  for (int i = 0; i < kLanes; ++i) {
    lanes[i] = i < extent ? chunk.template take_in<R>(R::identity(), i, element) : R::identity();
  }
  R::store(totals + number, combine_halves<R>(lanes));
}

// A warp takes five levels of the tree over the chunks' totals.
template <class R, class I, class Result>
__forceinline__ void combine_totals(Result* totals, I count, I extent, I inner,
                                    const typename R::State* parts) {
  const I number = quotient(thread_number<I>(), I(kWarpThreads));
  if (number >= count) return;
  const Piece<I> group(number, extent, inner, kWarpThreads);
  const I lane = threadIdx.x % kWarpThreads;
  auto total = lane < group.count ? parts[group.first + lane * inner] : R::identity();
#pragma unroll
  for (int distance = 1; distance < kWarpThreads; distance *= 2) {
    total = R::combine(total, from_ahead(total, distance));
  }
  if (lane == 0) R::store(totals + number, total);
}

}  // namespace mind
