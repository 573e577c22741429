// Highway vectors as a lane type for src/math: `math::exp(VectorLanes<decltype(d)>(), v)`.
// math/scalar_lanes.h says what each primitive means.
#pragma once

#include "cpu/simd/element_ops.h"
#include "math/lanes.h"

namespace mind::cpu {
inline namespace MIND_SIMD_NAMESPACE {

template <class D>
struct VectorLanes {
  using DU = hn::RebindToUnsigned<D>;
  using T = hn::TFromD<D>;
  using V = hn::Vec<D>;
  using U = hn::Vec<DU>;
  using M = hn::Mask<D>;

#if HWY_TARGET == HWY_AVX3
  static constexpr bool kHasScale = sizeof(V) == 64;
  // The masked forms, because the others read an undefined vector, of which g++ 12 warns.
  HWY_INLINE V scale(V x, V n) const {
    if constexpr (sizeof(T) == 4) return V{_mm512_maskz_scalef_ps(0xffff, x.raw, n.raw)};
    if constexpr (sizeof(T) == 8) return V{_mm512_maskz_scalef_pd(0xff, x.raw, n.raw)};
  }
  HWY_INLINE V scale_unless_less(V x, V n, V a, V b) const {
    if constexpr (sizeof(T) == 4) {
      return V{_mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(a.raw, b.raw, _CMP_NLT_UQ), x.raw, n.raw)};
    } else {
      return V{_mm512_maskz_scalef_pd(_mm512_cmp_pd_mask(a.raw, b.raw, _CMP_NLT_UQ), x.raw, n.raw)};
    }
  }
#else
  static constexpr bool kHasScale = false;
#endif

  HWY_INLINE V operator()(T constant) const { return hn::Set(D(), constant); }
  HWY_INLINE U integer(hn::TFromD<DU> constant) const { return hn::Set(DU(), constant); }
  HWY_INLINE U bits(V a) const { return hn::BitCast(DU(), a); }
  HWY_INLINE V from_bits(U a) const { return hn::BitCast(D(), a); }

  HWY_INLINE V add(V a, V b) const { return hn::Add(a, b); }
  HWY_INLINE V sub(V a, V b) const { return hn::Sub(a, b); }
  HWY_INLINE V mul(V a, V b) const { return hn::Mul(a, b); }
  HWY_INLINE V div(V a, V b) const { return hn::Div(a, b); }
  HWY_INLINE V fma(V a, V b, V c) const { return fused_multiply_add(D(), a, b, c); }
#if HWY_NATIVE_FMA && HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR
  HWY_INLINE V fms(V a, V b, V c) const { return hn::MulSub(a, b, c); }
  HWY_INLINE V fnma(V a, V b, V c) const { return hn::NegMulAdd(a, b, c); }
#else
  HWY_INLINE V fms(V a, V b, V c) const { return fma(a, b, hn::Neg(c)); }
  HWY_INLINE V fnma(V a, V b, V c) const { return fma(hn::Neg(a), b, c); }
#endif
  HWY_INLINE V abs(V a) const { return hn::Abs(a); }
  HWY_INLINE V round(V a) const { return round_lanes<ScalarOp::kRound>(D(), a); }
  HWY_INLINE V lesser(V a, V b) const { return lesser_or_second(a, b); }
  HWY_INLINE V greater(V a, V b) const { return greater_or_second(a, b); }
  HWY_INLINE V select(M mask, V a, V b) const { return hn::IfThenElse(mask, a, b); }

  HWY_INLINE U add(U a, U b) const { return hn::Add(a, b); }
  HWY_INLINE U sub(U a, U b) const { return hn::Sub(a, b); }
  HWY_INLINE U bit_and(U a, U b) const { return hn::And(a, b); }
  HWY_INLINE U bit_or(U a, U b) const { return hn::Or(a, b); }
  HWY_INLINE U bit_xor(U a, U b) const { return hn::Xor(a, b); }
  template <int kCount>
  HWY_INLINE U shift_left(U a, math::Places<kCount>) const {
    return hn::ShiftLeft<kCount>(a);
  }
  template <int kCount>
  HWY_INLINE U shift_right(U a, math::Places<kCount>) const {
    return hn::ShiftRight<kCount>(a);
  }

  HWY_INLINE M less(V a, V b) const { return hn::Lt(a, b); }
  HWY_INLINE M less_equal(V a, V b) const { return hn::Le(a, b); }
  HWY_INLINE M equal(V a, V b) const { return hn::Eq(a, b); }
  HWY_INLINE M is_odd(U a) const { return hn::RebindMask(D(), hn::TestBit(a, integer(1))); }
  HWY_INLINE M both(M a, M b) const { return hn::And(a, b); }
  HWY_INLINE M either(M a, M b) const { return hn::Or(a, b); }
  HWY_INLINE bool any(M mask) const { return !hn::AllFalse(D(), mask); }
  HWY_INLINE bool all(M mask) const { return hn::AllTrue(D(), mask); }
};

}  // namespace MIND_SIMD_NAMESPACE
}  // namespace mind::cpu
