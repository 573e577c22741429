// The vector form of `convert` in base/scalar.h.
#pragma once

#include <limits>

#include "base/scalar.h"
#include "cpu/simd/element_ops.h"

namespace mind::cpu {
inline namespace MIND_SIMD_NAMESPACE {

// The lane type that holds an element.
template <class T>
using LaneOf = std::conditional_t<std::is_same_v<T, bool>, uint8_t,
                                  std::conditional_t<kIs16BitFloat<T>, uint16_t, T>>;

// Extends or wraps.
template <class D, class V>
HWY_INLINE hn::Vec<D> resize_integers(D d, V v) {
  using To = hn::TFromD<D>;
  using From = hn::TFromV<V>;
  if constexpr (sizeof(To) == sizeof(From)) {
    return hn::BitCast(d, v);

#if HWY_TARGET == HWY_AVX3
  } else if constexpr (sizeof(To) == 1 && sizeof(From) == 4 && sizeof v == 64) {
    return {_mm512_maskz_cvtepi32_epi8(0xffff, v.raw)};
#endif
  } else if constexpr (sizeof(To) < sizeof(From)) {
    const auto bits = hn::BitCast(hn::Rebind<std::make_unsigned_t<From>, D>(), v);
    return hn::BitCast(d, hn::TruncateTo(hn::RebindToUnsigned<D>(), bits));
  } else {
    using Step = std::conditional_t<sizeof(From) == 4, int64_t, int32_t>;
    using Wider = std::conditional_t<std::is_signed_v<From>, Step, std::make_unsigned_t<Step>>;
    return resize_integers(d, hn::PromoteTo(hn::Rebind<Wider, D>(), v));
  }
}

template <class D>
HWY_INLINE auto bools_from_mask(D, hn::Mask<D> mask) {
  const hn::RebindToUnsigned<D> du;
  return resize_integers(hn::Rebind<uint8_t, D>(),
                         hn::IfThenElseZero(hn::RebindMask(du, mask), hn::Set(du, 1)));
}

template <class D, class V>
HWY_INLINE hn::Mask<D> mask_from_bools(D d, V bools) {
  const hn::RebindToSigned<D> di;
  return hn::RebindMask(d, hn::Gt(resize_integers(di, bools), hn::Zero(di)));
}

// Highway's emulation of the 16-bit floats truncates and knows no infinity. Ours goes through no
// subnormal f32, which fast math would flush.
inline constexpr uint32_t kHalfRebias = (127 - 15) << 23;
inline constexpr bool kHasHalfInstructions = kThisIsa == Isa::kAvx2 || kThisIsa == Isa::kAvx512;

template <class From, class D, class V>
HWY_INLINE hn::Vec<D> widen_to_float(D d, V v) {
  const hn::RebindToUnsigned<D> du;
  if constexpr (std::is_same_v<From, BFloat>) {
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(du, v)));
  } else if constexpr (kHasHalfInstructions) {
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), v));
  } else {
    const auto bits = hn::ShiftLeft<16>(hn::PromoteTo(du, v));
    const auto normal = hn::BitCast(
        d, hn::Add(hn::ShiftRight<4>(hn::ShiftLeft<1>(bits)), hn::Set(du, kHalfRebias)));
    const auto subnormal = hn::Sub(hn::Add(normal, normal), hn::Set(d, 0x1p-14F));
    const auto size = hn::Min(normal, subnormal);
    const auto special = hn::IfThenElseZero(hn::Ge(size, hn::Set(d, 0x1p16F)),
                                            hn::BitCast(d, hn::Set(du, 0x7f800000)));
    return hn::CopySignToAbs(hn::Or(size, special), hn::BitCast(d, bits));
  }
}

template <class To, class D, class V>
HWY_INLINE auto narrow_from_float(D d, V v) {
  const hn::RebindToUnsigned<D> du;
  const hn::Rebind<uint16_t, D> narrow;
  [[maybe_unused]] const auto is_number = hn::RebindMask(du, hn::Eq(v, v));
  if constexpr (std::is_same_v<To, BFloat>) {
    const auto bits = hn::BitCast(du, v);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1));
    const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, odd), hn::Set(du, 0x7fff)));
    return hn::TruncateTo(narrow, hn::IfThenElse(is_number, rounded, hn::Set(du, 0x7fc0)));
  } else if constexpr (kHasHalfInstructions) {
    return hn::BitCast(narrow, hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), v));
  } else {
    // Adding and taking away 2^13 times the binade rounds to the spacing of halves there.
    const V size = lesser_or_second(hn::Abs(v), hn::Set(d, 0x1p16F));
    const V binade = hn::And(size, hn::BitCast(d, hn::Set(du, 0x7f800000)));
    const V shifter = hn::Mul(hn::Max(binade, hn::Set(d, 0x1p-14F)), hn::Set(d, 0x1p13F));
    const V normal = hn::Sub(hn::Add(size, shifter), shifter);
    const V subnormal = hn::Mul(hn::Add(normal, hn::Set(d, 0x1p-14F)), hn::Set(d, 0.5F));
    const auto rebiased =
        hn::Sub(hn::BitCast(du, hn::Max(normal, subnormal)), hn::Set(du, kHalfRebias));
    const auto sign = hn::ShiftRight<16>(hn::BitCast(du, hn::And(v, hn::SignBit(d))));
    const auto bits = hn::Or(hn::ShiftRight<13>(rebiased), sign);
    return hn::TruncateTo(narrow, hn::IfThenElse(is_number, bits, hn::Set(du, 0x7e00)));
  }
}

// Without Highway's correction of what is out of range.
template <class D, class V>
HWY_INLINE hn::Vec<D> truncate_in_range([[maybe_unused]] D d, V v) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (std::is_same_v<V, hn::Vec512<float>>)
    return {_mm512_maskz_cvttps_epi32(0xffff, v.raw)};
#endif
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  if constexpr (std::is_same_v<V, hn::Vec256<float>>) return {_mm256_cvttps_epi32(v.raw)};
#endif
  return hn::ConvertTo(d, v);
}

// Highway only ever sees values in range, because targets disagree about the others.
template <class To, class D, class V>
HWY_INLINE auto saturate_to_integer(D d, V v) {
  using From = hn::TFromD<D>;
  const hn::RebindToSigned<D> di;
  const hn::Rebind<To, D> to;
  constexpr To kMin = std::numeric_limits<To>::min();
  constexpr To kMax = std::numeric_limits<To>::max();
  const V low = hn::Set(d, static_cast<From>(kMin));
  const V high = hn::Set(d, static_cast<From>(kMax));
  // On x86 the maximum of a NaN and a number is the second operand.
  constexpr bool kMaxDropsNan = HWY_ARCH_X86 && kThisIsa != Isa::kScalar && std::is_unsigned_v<To>;
  const V number = hn::Max(kMaxDropsNan ? v : hn::IfThenElseZero(hn::Eq(v, v), v), low);
  if constexpr (sizeof(To) < sizeof(From)) {
    return resize_integers(to, truncate_in_range(di, hn::Min(number, high)));
  } else {
    const auto fits = hn::Lt(number, high);
    V in_range = hn::IfThenElseZero(fits, number);
    if constexpr (std::is_unsigned_v<To>) {
      const auto has_top_bit = hn::Ge(in_range, hn::Mul(high, hn::Set(d, 0.5)));
      in_range = hn::Sub(in_range, hn::IfThenElseZero(has_top_bit, high));
    }
    return hn::IfThenElse(hn::RebindMask(to, fits), hn::BitCast(to, hn::ConvertTo(di, in_range)),
                          hn::Set(to, kMax));
  }
}

// Folds the low bits of a large integer into one, so that it passes through double unrounded.
template <class D, class V>
HWY_INLINE V round_to_odd_in_double(D d, V v) {
  const V low = hn::Set(d, 0x7ff);
  const V folded = hn::AndNot(low, hn::Or(v, hn::Add(hn::And(v, low), low)));
  const V size = apply_op<ScalarOp::kAbs>(d, v);
  return hn::IfThenElse(hn::Eq(hn::ShiftRight<53>(size), hn::Zero(d)), v, folded);
}

// A 16-bit float is made from a float, so from a type that a float holds exactly.
template <class To, class From>
inline constexpr bool kHasVectorCast =
    !kIs16BitFloat<To> || sizeof(From) < 4 || std::is_same_v<From, float>;

// `d` gives the number of lanes alone. That many floats, and as many of each type, must fit a
// vector.
template <class To, class From, class D, class V>
HWY_INLINE auto cast_lanes(D d, V v) {
  static_assert(kHasVectorCast<To, From>);
  [[maybe_unused]] const hn::Rebind<LaneOf<From>, D> from;
  [[maybe_unused]] const hn::Rebind<LaneOf<To>, D> to;
  [[maybe_unused]] const hn::Rebind<float, D> floats;
  if constexpr (std::is_same_v<To, From>) {
    return v;
  } else if constexpr (kIs16BitFloat<From>) {
    return cast_lanes<To, float>(d, widen_to_float<From>(floats, v));
  } else if constexpr (kIs16BitFloat<To>) {
    return narrow_from_float<To>(floats, cast_lanes<float, From>(d, v));
  } else if constexpr (std::is_same_v<To, bool>) {
    return bools_from_mask(from, hn::Not(hn::Eq(v, hn::Zero(from))));
  } else if constexpr (std::is_integral_v<To> && std::is_integral_v<From>) {
    return resize_integers(to, v);
  } else if constexpr (std::is_integral_v<To> && sizeof(To) > sizeof(From)) {
    return cast_lanes<To, double>(d, cast_lanes<double, From>(d, v));
  } else if constexpr (std::is_integral_v<To>) {
    return saturate_to_integer<To>(from, v);
  } else if constexpr (std::is_same_v<From, double>) {
#if HWY_TARGET == HWY_SCALAR  // Highway's own gives the largest float in place of infinity.
    return hn::Set(to, static_cast<float>(v.raw));
#elif HWY_TARGET == HWY_RVV && defined(__riscv_v_intrinsic)  // Highway's own rounds to odd.
    return __riscv_vfncvt_f(v, hn::Lanes(to));
#elif HWY_TARGET == HWY_RVV
    return vfncvt_f(v, hn::Lanes(to));
#else
    return hn::DemoteTo(to, v);
#endif
  } else if constexpr (sizeof(From) < 4) {
    return cast_lanes<To, int32_t>(d, cast_lanes<int32_t, From>(d, v));
  } else if constexpr (sizeof(To) == sizeof(From)) {
    return hn::ConvertTo(to, v);
  } else if constexpr (sizeof(To) < sizeof(From)) {
    return cast_lanes<To, double>(d, cast_lanes<double, From>(d, round_to_odd_in_double(from, v)));
  } else if constexpr (std::is_same_v<From, uint32_t>) {
    return cast_lanes<To, int64_t>(d, cast_lanes<int64_t, From>(d, v));
  } else {
    return hn::PromoteTo(to, v);
  }
}

}  // namespace MIND_SIMD_NAMESPACE
}  // namespace mind::cpu
