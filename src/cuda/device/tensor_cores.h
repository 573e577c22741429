// Products on the tensor cores: of bytes, which are exact, and under fast math of f32 as TF32. The
// operands and the store are those of product.h.
#pragma once

#include "cuda/device/product.h"

namespace mind {

__forceinline__ u32 to_tf32(f32 value) {
#if __CUDA_ARCH__ >= 800
  u32 bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return bits;
#else
  return value != value ? 0x7fc00000 : (std::bit_cast<u32>(value) + 0x1000) & ~0x1fffU;
#endif
}

// A warp adds the product of 16 rows and 8 columns, of 8 words each. A word is one TF32 or four
// bytes. With g = lane / 4 and t = lane % 4, a thread holds:
// - `a`: word t of rows g and g + 8, and then their word t + 4;
// - `b`: words t and t + 4 of column g;
// - `c`: columns 2t and 2t + 1 of row g, and then of row g + 8.
template <class A, class B, class Sum>
__forceinline__ void multiply_fragments(Sum (&c)[4], const u32 (&a)[4], const u32 (&b)[2]) {
#if __CUDA_ARCH__ >= 800
#define MIND_MMA(shape, types, sum)                                               \
  asm volatile("mma.sync.aligned." shape ".row.col." types                        \
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : sum(c[0]), sum(c[1]), sum(c[2]), sum(c[3])                       \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (kIsFloat<A>) {
    MIND_MMA("m16n8k8", "f32.tf32.tf32.f32", "+f");
  } else if constexpr (kIsSigned<A> && kIsSigned<B>) {
    MIND_MMA("m16n8k32", "s32.s8.s8.s32", "+r");
  } else if constexpr (kIsSigned<A>) {
    MIND_MMA("m16n8k32", "s32.s8.u8.s32", "+r");
  } else if constexpr (kIsSigned<B>) {
    MIND_MMA("m16n8k32", "s32.u8.s8.s32", "+r");
  } else {
    MIND_MMA("m16n8k32", "s32.u8.u8.s32", "+r");
  }
#undef MIND_MMA
#else
  const int lane = threadIdx.x % kWarpThreads;
#pragma unroll 1
  for (int t = 0; t < 4; ++t) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      u32 rows[2];
      u32 columns[2];
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        rows[i] = __shfl_sync(kWholeWarp, a[2 * half + i], lane / 4 * 4 + t);
        columns[i] = __shfl_sync(kWholeWarp, b[half], (lane % 4 * 2 + i) * 4 + t);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if constexpr (kIsFloat<A>) {
          c[i] = op_fma(std::bit_cast<f32>(rows[i / 2]), std::bit_cast<f32>(columns[i % 2]), c[i]);
        } else {
#pragma unroll
          for (int by = 0; by < 32; by += 8) c[i] += A(rows[i / 2] >> by) * B(columns[i % 2] >> by);
        }
      }
    }
  }
#endif
}

// One operand's part of a tile, on its way through registers to shared memory.
template <class T, int kLines, class How>
struct WordPanel {
  static constexpr int kTerms = 4 / sizeof(T);  // In a word.
  static constexpr int kHeld = kLines * kLineWords / kBlockThreads;
  u32 held[kHeld];

  static __forceinline__ int line(int i) {
    const int number = threadIdx.x + i * kBlockThreads;
    return How::kAlongK ? number / kLineWords : number % kLines;
  }
  static __forceinline__ int word(int i) {
    const int number = threadIdx.x + i * kBlockThreads;
    return How::kAlongK ? number % kLineWords : number / kLines;
  }

  template <class I, class Operand>
  __forceinline__ void fetch(const Operand& operand, I batch, I first, I extent, I k, I end,
                             T padding) {
    constexpr bool kIsWhole = kIsFloat<T> || (How::kAlongK && How::kRun >= kTerms);
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      held[i] = 0;
#pragma unroll
      for (int j = 0; j < (kIsWhole ? 1 : kTerms); ++j) {
        const I term = k + word(i) * kTerms + j;
        if (first + line(i) >= extent || term >= end) continue;
        const Place<T> from = operand(batch, first + line(i), term);
        if constexpr (kIsFloat<T>) {
          held[i] = to_tf32(from.is_in_memory ? *from.first : padding);
        } else if constexpr (kIsWhole) {
          held[i] = from.is_in_memory ? *reinterpret_cast<const u32*>(from.first)
                                      : u8(padding) * 0x01010101U;
        } else {
          held[i] |= u32(u8(from.is_in_memory ? *from.first : padding)) << 8 * j;
        }
      }
    }
  }
  __forceinline__ void stash(u32* tile) const {
#pragma unroll
    for (int i = 0; i < kHeld; ++i) tile[line(i) * kLinePitch + word(i)] = held[i];
  }
};

// A block is 2 warps down by 4 across, and a warp takes kDown by kAcross fragments. For bytes it
// gives the sums of (a - a_zero) * (b - b_zero(batch, column)). The zero points are applied
// afterwards, to the sums of the rows and of the columns, which are products with ones.
template <class Sum, class B, int kDown, int kAcross, class LeftReading, class RightReading,
          class A, class I, class Left, class Right, class Zero, class Store>
__forceinline__ void tensor_core_product(GemmShape<I> p, const Left& left, const Right& right,
                                         A a_zero, const Zero& b_zero, const Store& store) {
  constexpr int kRows = 2 * 16 * kDown;
  constexpr int kColumns = 4 * 8 * kAcross;
  constexpr int kDepth = kLineWords * 4 / sizeof(A);
  constexpr u32 kOnes = 0x01010101;
  I part = blockIdx.x;
  const I first_column = take_axis(part, quotient_up(p.n, I(kColumns))) * kColumns;
  const I first_row = take_axis(part, quotient_up(p.m, I(kRows))) * kRows;
  const I batch = take_axis(part, p.batches);
  const I end = p.end_of(part);
  const int group = threadIdx.x % kWarpThreads / 4;
  const int member = threadIdx.x % 4;
  const int top = threadIdx.x / kWarpThreads / 4 * 16 * kDown;
  const int side = threadIdx.x / kWarpThreads % 4 * 8 * kAcross;

  Sum sums[kDown][kAcross][4] = {};
  [[maybe_unused]] Sum row_sums[kDown][4] = {};
  [[maybe_unused]] Sum column_sums[kAcross][4] = {};
  WordPanel<A, kRows, LeftReading> lefts;
  WordPanel<B, kColumns, RightReading> rights;
  const auto fetch = [&](I k) {
    lefts.fetch(left, batch, first_row, p.m, k, end, a_zero);
    rights.fetch(right, batch, first_column, p.n, k, end, B(0));
  };
  fetch(part * kProductBlock);
  int stage = 0;
#pragma unroll 1
  for (I k = part * kProductBlock; k < end; stage ^= 1) {
    u32* const left_tile = shared<u32>() + stage * (kRows + kColumns) * kLinePitch;
    u32* const right_tile = left_tile + kRows * kLinePitch;
    lefts.stash(left_tile);
    rights.stash(right_tile);
    __syncthreads();
    k += kDepth;
    if (k < end) fetch(k);
#pragma unroll
    for (int word = 0; word < kLineWords; word += 8) {
      u32 b[kAcross][2];
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        const u32* const own = right_tile + (side + 8 * j + group) * kLinePitch + word + member;
        b[j][0] = own[0];
        b[j][1] = own[4];
        if constexpr (!kIsFloat<A>)
          multiply_fragments<A, B>(column_sums[j], {kOnes, kOnes, kOnes, kOnes}, b[j]);
      }
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        const u32* const own = left_tile + (top + 16 * i + group) * kLinePitch + word + member;
        const u32 a[] = {own[0], own[8 * kLinePitch], own[4], own[8 * kLinePitch + 4]};
        if constexpr (!kIsFloat<A>) multiply_fragments<A, B>(row_sums[i], a, {kOnes, kOnes});
#pragma unroll
        for (int j = 0; j < kAcross; ++j) multiply_fragments<A, B>(sums[i][j], a, b[j]);
      }
    }
  }
#pragma unroll
  for (int number = 0; number < kDown * kAcross * 4; ++number) {
    const int i = number / 4 / kAcross;
    const int j = number / 4 % kAcross;
    const int place = number % 4;
    const I row = first_row + top + 16 * i + group + place / 2 * 8;
    const I column = first_column + side + 8 * j + 2 * member + place % 2;
    if (row >= p.m || column >= p.n) continue;
    Sum sum = sums[i][j][place];
    if constexpr (!kIsFloat<A>) {
      const u32 of_row = u32(row_sums[i][place / 2 * 2]) - u32(p.k) * u32(a_zero);
      sum = i32(u32(sum) - u32(a_zero) * u32(column_sums[j][place % 2]) -
                u32(b_zero(batch, column)) * of_row);
    }
    store(part * p.batches + batch, row, column, Pack<Sum, 1>{sum});
  }
}

// A thread for each output, where too few columns share a row to fill a fragment.
template <class A, class I, class Left, class Right, class Zero, class Store>
__forceinline__ void chained_byte_product(GemmShape<I> p, const Left& left, const Right& right,
                                          A a_zero, const Zero& b_zero, const Store& store) {
  I row = thread_number<I>();
  const I column = take_axis(row, p.n);
  const I batch = take_axis(row, p.batches);
  if (row >= p.m) return;
  const i32 zero = b_zero(batch, column);
  i32 sum = 0;
#pragma unroll 4
  for (I k = 0; k < p.k; ++k) {
    const Place<A> a = left(batch, row, k);
    if (a.is_in_memory) sum += (*a.first - a_zero) * (*right(batch, column, k).first - zero);
  }
  store(batch, row, column, Pack<i32, 1>{sum});
}

}  // namespace mind
