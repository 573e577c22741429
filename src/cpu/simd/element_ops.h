// The vector form of each op in base/scalar_op.h, other than the casts (element_casts.h) and the
// maths functions (vector_lanes.h). A bool is a uint8_t lane that holds 0 or 1.
#pragma once

#include <type_traits>

#include "base/scalar_op.h"
#include "cpu/simd/fused_multiply_add.h"

namespace mind::cpu {
inline namespace MIND_SIMD_NAMESPACE {

template <class D>
inline constexpr bool kHasFloatLanes = std::is_floating_point_v<hn::TFromD<D>>;

// `a < b ? a : b` and `a > b ? a : b`, so b on a tie or a NaN. That is one instruction on x86 only.
template <class V>
HWY_INLINE V lesser_or_second(V a, V b) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR) return hn::Min(a, b);
  return hn::IfThenElse(hn::Lt(a, b), a, b);
}
template <class V>
HWY_INLINE V greater_or_second(V a, V b) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR) return hn::Max(a, b);
  return hn::IfThenElse(hn::Gt(a, b), a, b);
}

// The two orders differ only for a NaN or for zeros, and merging their bits settles both cases.
template <class D, class V>
HWY_INLINE V minimum_of(D, V a, V b) {
  if constexpr (kHasFloatLanes<D>) {
    return hn::Or(lesser_or_second(a, b), lesser_or_second(b, a));
  } else {
    return hn::Min(a, b);
  }
}
template <class D, class V>
HWY_INLINE V maximum_of([[maybe_unused]] D d, V a, V b) {
  if constexpr (kHasFloatLanes<D>) {
    const V one_way = greater_or_second(a, b);
    const V other_way = greater_or_second(b, a);
    return hn::Xor(hn::Or(one_way, other_way),
                   hn::And(hn::Xor(one_way, other_way), hn::SignBit(d)));
  } else {
    return hn::Max(a, b);
  }
}

template <ScalarOp kOp, class D, class V>
HWY_INLINE V round_lanes([[maybe_unused]] D d, V a) {
  using enum ScalarOp;
#if HWY_TARGET == HWY_SCALAR  // Highway's own lose the sign of zero here, and some ties.
  const double value = a.raw;
  if constexpr (kOp == kFloor) return hn::Set(d, __builtin_floor(value));
  if constexpr (kOp == kCeil) return hn::Set(d, __builtin_ceil(value));
  if constexpr (kOp == kRound) return hn::Set(d, __builtin_rint(value));
  if constexpr (kOp == kTrunc) return hn::Set(d, __builtin_trunc(value));
#else
  if constexpr (kOp == kFloor) return hn::Floor(a);
  if constexpr (kOp == kCeil) return hn::Ceil(a);
  if constexpr (kOp == kRound) return hn::Round(a);
  if constexpr (kOp == kTrunc) return hn::Trunc(a);
#endif
}

template <ScalarOp kOp, class T>
HWY_INLINE T divide_or_raise(T a, T b) {
  using Unsigned = std::make_unsigned_t<T>;
  constexpr bool kIsSigned = std::is_signed_v<T>;
  if constexpr (kOp == ScalarOp::kPow) {
    if constexpr (kIsSigned) {
      if (b < 0 && a != 1 && a != -1) return 0;
    }
    Unsigned power = 1;
    Unsigned square = a;
    for (Unsigned bits = b; bits != 0; bits >>= 1, square *= square) {
      if (bits & 1) power *= square;
    }
    return power;
  } else {
    if (b == 0) return 0;
    if (kIsSigned && b == static_cast<T>(-1)) return kOp == ScalarOp::kDiv ? Unsigned{0} - a : 0;
    return kOp == ScalarOp::kDiv ? a / b : a % b;
  }
}

// No instruction set but SVE divides vectors of integers.
template <ScalarOp kOp, class D, class V>
HWY_INLINE V divide_or_raise_lanes(D d, V a, V b) {
  hn::TFromD<D> left[hn::MaxLanes(D())];
  hn::TFromD<D> right[hn::MaxLanes(D())];
  hn::StoreU(a, d, left);
  hn::StoreU(b, d, right);
  for (size_t i = 0; i < hn::Lanes(d); ++i) left[i] = divide_or_raise<kOp>(left[i], right[i]);
  return hn::LoadU(d, left);
}

// A negative count is past the width too.
template <ScalarOp kOp, class D, class V>
HWY_INLINE V shift_lanes(D d, V a, V b) {
  const hn::RebindToUnsigned<D> du;
  constexpr int kWidth = sizeof(hn::TFromD<D>) * 8;
  const auto fits = hn::Lt(hn::BitCast(du, b), hn::Set(du, kWidth));
  const auto count = hn::IfThenElseZero(fits, hn::BitCast(du, b));
  if constexpr (kOp == ScalarOp::kShiftLeft) {
    return hn::BitCast(d, hn::IfThenElseZero(fits, hn::Shl(hn::BitCast(du, a), count)));
  } else if constexpr (std::is_unsigned_v<hn::TFromD<D>>) {
    return hn::IfThenElseZero(fits, hn::Shr(a, count));
  } else {
    const V sign = hn::BroadcastSignBit(a);
    const auto shifted = hn::Shr(hn::BitCast(du, hn::Xor(a, sign)), count);
    return hn::Xor(hn::BitCast(d, hn::IfThenElseZero(fits, shifted)), sign);
  }
}

template <int kFirst, int... kRotations, class V>
HWY_INLINE void threefry_rounds(V& x0, V& x1) {
  x0 = hn::Add(x0, x1);
  x1 = hn::Xor(hn::RotateRight<32 - kFirst>(x1), x0);
  if constexpr (sizeof...(kRotations) > 0) threefry_rounds<kRotations...>(x0, x1);
}

template <int kGroup = 1, class D, class V>
HWY_INLINE void threefry_groups(D d, V& x0, V& x1, V key0, V key1, V key2) {
  if constexpr (kGroup % 2 == 1) threefry_rounds<13, 15, 26, 6>(x0, x1);
  if constexpr (kGroup % 2 == 0) threefry_rounds<17, 29, 16, 24>(x0, x1);
  x0 = hn::Add(x0, key1);
  x1 = hn::Add(x1, hn::Add(key2, hn::Set(d, kGroup)));
  if constexpr (kGroup < 5) threefry_groups<kGroup + 1>(d, x0, x1, key1, key2, key0);
}

// Threefry-2x32-20 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3") on 32-bit lanes.
template <class D, class V>
HWY_INLINE void threefry(D d, V key0, V key1, V& x0, V& x1) {
  x0 = hn::Add(x0, key0);
  x1 = hn::Add(x1, key1);
  threefry_groups(d, x0, x1, key0, key1, hn::Xor(hn::Xor(key0, key1), hn::Set(d, 0x1bd11bda)));
}

template <class D, class V>
HWY_INLINE V random_bits(D d, V key, V counter) {
  const hn::Rebind<uint32_t, D> words;
  auto x0 = hn::TruncateTo(words, counter);
  auto x1 = hn::TruncateTo(words, hn::ShiftRight<32>(counter));
  threefry(words, hn::TruncateTo(words, key), hn::TruncateTo(words, hn::ShiftRight<32>(key)), x0,
           x1);
  return hn::Or(hn::PromoteTo(d, x0), hn::ShiftLeft<32>(hn::PromoteTo(d, x1)));
}

template <ScalarOp kOp, class D, class V>
HWY_INLINE hn::Mask<D> compare_lanes(D, V a, V b) {
  using enum ScalarOp;
  if constexpr (kOp == kEqual) return hn::Eq(a, b);
  // Highway's Ne is false for a NaN on some targets.
  if constexpr (kOp == kNotEqual) return hn::Not(hn::Eq(a, b));
  if constexpr (kOp == kLess) return hn::Lt(a, b);
  if constexpr (kOp == kLessEqual && kHasFloatLanes<D>) return hn::Le(a, b);
  if constexpr (kOp == kLessEqual && !kHasFloatLanes<D>) return hn::Not(hn::Lt(b, a));
}

// Whether apply_op has the op. The maths functions are apart because they are slow to compile.
constexpr bool is_maths_function(ScalarOp op, bool on_floats) {
  using enum ScalarOp;
  return is_polynomial(op) || (on_floats && (op == kRem || op == kPow));
}

template <ScalarOp kOp, class D, class V>
HWY_INLINE V apply_op(D d, V a) {
  using enum ScalarOp;
  using T = hn::TFromD<D>;
  if constexpr (std::is_unsigned_v<T> && (kOp == kAbs || kOp == kRelu)) {
    return a;
  } else if constexpr (kOp == kNeg) {
    if constexpr (kHasFloatLanes<D>) return hn::Neg(a);
    return hn::Sub(hn::Zero(d), a);
  } else if constexpr (kOp == kAbs) {
    return hn::Abs(a);
  } else if constexpr (kOp == kRelu) {
    return hn::IfThenZeroElse(compare_lanes<kLessEqual>(d, a, hn::Zero(d)), a);
  } else if constexpr (kOp == kSqrt) {
    return hn::Sqrt(a);
  } else if constexpr (kOp == kNot) {
    return sizeof(T) == 1 ? hn::Xor(a, hn::Set(d, 1)) : hn::Not(a);
  } else if constexpr (kOp == kPopCount) {
    return hn::BitCast(d, hn::PopulationCount(hn::BitCast(hn::RebindToUnsigned<D>(), a)));
  } else {
    return round_lanes<kOp>(d, a);
  }
}

template <ScalarOp kOp, class D, class V>
HWY_INLINE V apply_op(D d, V a, V b) {
  using enum ScalarOp;
  if constexpr (kOp == kAdd) {
    return hn::Add(a, b);
  } else if constexpr (kOp == kSub) {
    return hn::Sub(a, b);
  } else if constexpr (kOp == kMul) {
    return hn::Mul(a, b);
  } else if constexpr (kOp == kDiv && kHasFloatLanes<D>) {
    return hn::Div(a, b);
  } else if constexpr (kOp == kDiv || kOp == kRem || kOp == kPow) {
    return divide_or_raise_lanes<kOp>(d, a, b);
  } else if constexpr (kOp == kMin) {
    return minimum_of(d, a, b);
  } else if constexpr (kOp == kMax) {
    return maximum_of(d, a, b);
  } else if constexpr (kOp == kChainMul) {
    return hn::IfThenZeroElse(hn::Eq(a, hn::Zero(d)), hn::Mul(a, b));
  } else if constexpr (kOp == kChainDiv) {
    return hn::IfThenZeroElse(hn::Eq(a, hn::Zero(d)), hn::Div(a, b));
  } else if constexpr (kOp == kAnd) {
    return hn::And(a, b);
  } else if constexpr (kOp == kOr) {
    return hn::Or(a, b);
  } else if constexpr (kOp == kXor) {
    return hn::Xor(a, b);
  } else if constexpr (kOp == kRandomBits) {
    return random_bits(d, a, b);
  } else {
    static_assert(kOp == kShiftLeft || kOp == kShiftRight);
    return shift_lanes<kOp>(d, a, b);
  }
}

template <ScalarOp kOp, class D, class V>
HWY_INLINE V apply_op([[maybe_unused]] D d, V a, V b, V c) {
  static_assert(kOp == ScalarOp::kFma);
  if constexpr (kHasFloatLanes<D>) {
    return fused_multiply_add(d, a, b, c);
  } else {
    return hn::Add(hn::Mul(a, b), c);
  }
}

}  // namespace MIND_SIMD_NAMESPACE
}  // namespace mind::cpu
