// The ways to add four products of bytes to each 32-bit lane. All are exact.
#pragma once

#include "cpu/simd/gemm_vector.h"

namespace mind::cpu::quantized {
inline namespace MIND_SIMD_NAMESPACE {

using Ints = hn::ScalableTag<int32_t>;
using Vector = hn::Vec<Ints>;

inline constexpr bool kIsX86 = HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR;
inline constexpr bool kHasFewRegisters = kIsX86 && kThisIsa != Isa::kAvx512;
inline constexpr int kPanelVectors = kHasFewRegisters ? 2 : 4;

HWY_INLINE Vector broadcast_word(const std::byte* from) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  // The compiler would take some of them through a general register.
  Vector words;
  asm("vpbroadcastd %1, %0"
      : "=v"(words.raw)
      : "m"(*reinterpret_cast<const std::byte(*)[4]>(from)));
  return words;
#else
  int32_t word;
  __builtin_memcpy(&word, from, sizeof word);
  return hn::Set(Ints(), word);
#endif
}

// A method gives the rows of a tile, and the bytes that four activations take. `Weights` is made
// from a vector of words once for all rows.
struct PortableDot {
  static constexpr int kRows = 3;
  static constexpr int kTermBytes = 4;
  struct Weights {
    Vector terms[4];
  };
  static HWY_INLINE Weights unpack(Vector words) {
    return {{hn::ShiftRight<24>(hn::ShiftLeft<24>(words)),
             hn::ShiftRight<24>(hn::ShiftLeft<16>(words)),
             hn::ShiftRight<24>(hn::ShiftLeft<8>(words)), hn::ShiftRight<24>(words)}};
  }
  static HWY_INLINE const std::byte* broadcast(const std::byte* terms) { return terms; }
  static HWY_INLINE Vector add(Vector sum, const std::byte* terms, const Weights& weights) {
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i)
      sum = hn::Add(sum, hn::Mul(hn::Set(Ints(), static_cast<int8_t>(terms[i])), weights.terms[i]));
    return sum;
  }
};

// For instructions that take the words as they are.
struct WholeWords {
  static constexpr int kRows = 6;
  static constexpr int kTermBytes = 4;
  using Weights = Vector;
  static HWY_INLINE Vector unpack(Vector words) { return words; }
  static HWY_INLINE Vector broadcast(const std::byte* terms) { return broadcast_word(terms); }
};

// The dot products are assembly, so that the compiler is never allowed to emit them elsewhere.
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

template <bool kWeightsAreUnsigned>
struct InstructionDot : WholeWords {
  static HWY_INLINE Vector add(Vector sum, Vector terms, Vector weights) {
    const Vector a = kWeightsAreUnsigned ? weights : terms;
    const Vector b = kWeightsAreUnsigned ? terms : weights;
#if HWY_TARGET == HWY_AVX2
    asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#else
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#endif
    return sum;
  }
};

#elif HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR

// The assembler takes sdot only from Armv8.2 on. The compiler still writes Armv8.0 around it.
#ifdef __ARM_FEATURE_DOTPROD
#define MIND_ALLOW_SDOT ""
#else
#define MIND_ALLOW_SDOT ".arch armv8.2-a+crypto+fp16+dotprod\n\t"
#endif

template <bool>
struct InstructionDot : WholeWords {
  static HWY_INLINE Vector add(Vector sum, Vector terms, Vector weights) {
    asm(MIND_ALLOW_SDOT "sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(terms.raw), "w"(weights.raw));
    return sum;
  }
};

#else

template <bool>
using InstructionDot = PortableDot;

#endif

#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR

#if HWY_TARGET == HWY_AVX3
#define MIND_INTRINSIC(name) _mm512_##name
#elif HWY_TARGET == HWY_AVX2
#define MIND_INTRINSIC(name) _mm256_##name
#else
#define MIND_INTRINSIC(name) _mm_##name
#endif

// Adds the products of the two signed halves of each lane.
HWY_INLINE Vector add_pairs(Vector sum, Vector a, Vector b) {
  sum = hn::Add(sum, Vector{MIND_INTRINSIC(madd_epi16)(a.raw, b.raw)});
  asm volatile("" : "+v"(sum.raw));  // Or the compiler regroups the sums, and spills.
  return sum;
}

// pmaddubsw saturates on whole bytes, so the activations are 16 bits wide, in the order 0, 2, 1, 3.
struct PlainDot {
  static constexpr int kRows = 4;
  static constexpr int kTermBytes = 8;
  struct Weights {
    Vector even, odd;
  };
  static HWY_INLINE Weights unpack(Vector words) {
    const auto halves = hn::BitCast(hn::Repartition<int16_t, Ints>(), words);
    return {hn::BitCast(Ints(), hn::ShiftRight<8>(hn::ShiftLeft<8>(halves))),
            hn::BitCast(Ints(), hn::ShiftRight<8>(halves))};
  }
  static HWY_INLINE Weights broadcast(const std::byte* terms) {
    return {broadcast_word(terms), broadcast_word(terms + 4)};
  }
  static HWY_INLINE Vector add(Vector sum, const Weights& terms, const Weights& weights) {
    return add_pairs(add_pairs(sum, terms.even, weights.even), terms.odd, weights.odd);
  }
};

// With weights of 4 bits it cannot saturate.
struct NibbleDot : WholeWords {
  static constexpr int kRows = 4;
  static HWY_INLINE Vector add(Vector sum, Vector terms, Vector weights) {
    return add_pairs(sum, Vector{MIND_INTRINSIC(maddubs_epi16)(weights.raw, terms.raw)},
                     hn::Set(Ints(), 0x10001));
  }
};

#undef MIND_INTRINSIC

// For an unsigned byte in each lane, and weights of 16 bits at most.
HWY_INLINE Vector add_product(Vector sum, Vector bytes, Vector weights) {
  return add_pairs(sum, bytes, weights);
}

#else

using PlainDot = PortableDot;
using NibbleDot = PortableDot;

HWY_INLINE Vector add_product(Vector sum, Vector bytes, Vector weights) {
  return hn::Add(sum, hn::Mul(bytes, weights));
}

#endif

}  // namespace MIND_SIMD_NAMESPACE
}  // namespace mind::cpu::quantized
