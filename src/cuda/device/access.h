// Positions and memory accesses. `I` is the type of an index: i32 where that is enough, or i64.
#pragma once

#include "cuda/device/elements.h"
#include "cuda/limits.h"

extern __shared__ __align__(16) unsigned char block_memory[];

namespace mind {

using namespace cuda;

inline constexpr u32 kWholeWarp = 0xffffffff;

template <class T>
__forceinline__ T* shared() {
  return reinterpret_cast<T*>(block_memory);
}

template <class I>
__forceinline__ I thread_number() {
  return I(blockIdx.x) * kBlockThreads + I(threadIdx.x);
}

// For numbers that are not negative, which divide faster without a sign.
template <class I>
__forceinline__ I quotient(I a, I b) {
  return I(Wrapping<I>(a) / Wrapping<I>(b));
}
template <class I>
__forceinline__ I modulo(I a, I b) {
  return I(Wrapping<I>(a) % Wrapping<I>(b));
}
template <class I>
__forceinline__ I quotient_up(I a, I b) {
  return quotient(a + b - 1, b);
}
template <class I>
__forceinline__ I lesser(I a, I b) {
  return a < b ? a : b;
}
// Splits the last axis off a row-major position, and gives the place along it.
template <class I>
__forceinline__ I take_axis(I& position, I extent) {
  const I place = modulo(position, extent);
  position = quotient(position, extent);
  return place;
}

// Neighbouring elements that move as one, in accesses of up to 16 bytes.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount < kAccessBytes ? sizeof(T) * kCount : kAccessBytes) Pack {
  T lane[kCount];
};

using Sixteen = Pack<u32, 4>;

template <int kCount, class T>
__forceinline__ Pack<T, kCount> filled(T value) {
  Pack<T, kCount> pack;
#pragma unroll
  for (int i = 0; i < kCount; ++i) pack.lane[i] = value;
  return pack;
}

// Where a pack starts, unless it lies in padding, which is zeros.
template <class T>
struct Place {
  const T* first;
  bool is_in_memory = true;

  template <int kCount>
  __forceinline__ Pack<T, kCount> load() const {
    return is_in_memory ? *reinterpret_cast<const Pack<T, kCount>*>(first) : filled<kCount>(T(0));
  }
};

// `left` counts the elements from here to the end of the tensor.
template <int kCount, class T, class I>
__forceinline__ Pack<T, kCount> load_pack(const T* first, I left) {
  if (left >= kCount) return *reinterpret_cast<const Pack<T, kCount>*>(first);
  Pack<T, kCount> pack;
#pragma unroll
  for (int i = 0; i < kCount; ++i) pack.lane[i] = first[i < left ? i : 0];
  return pack;
}

template <int kCount, class T, class I>
__forceinline__ void store_pack(T* first, I left, const Pack<T, kCount>& pack) {
  if (left >= kCount) {
    *reinterpret_cast<Pack<T, kCount>*>(first) = pack;
    return;
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (i < left) first[i] = pack.lane[i];
  }
}

// The same number. A compiler cannot work out what depends on it ahead of a loop, where it would
// take up registers.
template <class I>
__forceinline__ I opaque(I number) {
  if constexpr (sizeof(I) == 4) asm volatile("" : "+r"(number));
  return number;
}

// An output may lie over an input of another type, which a compiler assumes it cannot.
__forceinline__ void finish_loads() { asm volatile("" ::: "memory"); }

}  // namespace mind
