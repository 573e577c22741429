// exp and the functions that are a quotient of exponentials.
#pragma once

#include "math/lanes.h"

namespace mind::math {

inline constexpr double kLog2E = 1.4426950408889634;

// Past these, exp is 0 or infinite, even times its argument.
template <class L>
inline constexpr typename L::T kExpLowest = kIsSingle<L> ? -150 : -1100;
template <class L>
inline constexpr typename L::T kExpHighest = kIsSingle<L> ? 89 : 710;

// Past this, exp(-x) is lost beside 1.
template <class L>
inline constexpr typename L::T kExpSaturation = kIsSingle<L> ? 20 : 40;

// An exponent n travels "shifted", as kShift + n. Adding kShift rounds to an integer, and leaves
// n + 2 * bias in the low bits.
template <class L>
inline constexpr typename L::T kShift = kIntegerBinade<L> * 3 / 2 + 2 * FormatOf<L>::kBias;

// 2^n, which must be normal.
template <class L>
MIND_LANE_FUNCTION Vector<L> power_of_two(L l, Vector<L> shifted) {
  const auto biased = l.sub(l.bits(shifted), l.integer(FormatOf<L>::kBias));
  return l.from_bits(l.shift_left(biased, kToExponent<L>));
}

// x * 2^n, rounded once, given that x * 2^(n/2) is normal or n is 0 or -1.
template <class L>
MIND_LANE_FUNCTION Vector<L> times_power_of_two(L l, Vector<L> x, Vector<L> shifted) {
  if constexpr (L::kHasScale) {
    return l.scale(x, l.sub(shifted, l(kShift<L>)));
  } else {
    const auto half = l.shift_right(l.bits(shifted), Places<1>());
    const auto rest = l.sub(l.bits(shifted), half);
    return l.mul(l.mul(x, l.from_bits(l.shift_left(half, kToExponent<L>))),
                 l.from_bits(l.shift_left(rest, kToExponent<L>)));
  }
}

// `scale_exp` needs no lower bound where it can mask its instruction.
template <class L>
MIND_LANE_FUNCTION Vector<L> bound_for_exp(L l, Vector<L> x) {
  if constexpr (L::kHasScale) {
    return l.lesser(l(kExpHighest<L>), x);
  } else {
    return clamp(l, x, kExpLowest<L>, kExpHighest<L>);
  }
}

// The last step of exp(x). Intel's scaling is 15 times slower when it underflows, as it would all
// over a masked softmax.
template <class L>
MIND_LANE_FUNCTION Vector<L> scale_exp(L l, Vector<L> x, Vector<L> mantissa, Vector<L> shifted) {
  if constexpr (L::kHasScale) {
    const auto vanishing = l(kIsSingle<L> ? -104 : -746);
    return l.scale_unless_less(mantissa, l.sub(shifted, l(kShift<L>)), x, vanishing);
  } else {
    return times_power_of_two(l, mantissa, shifted);
  }
}

// (exp(r) - 1) / r, for |r| up to log(2) / 2.
template <class L>
MIND_LANE_FUNCTION Vector<L> exp_slope(L l, Vector<L> r) {
  return l.fma(polynomial(l, r, CoefficientsOf<L>::kExp), r, l(1));
}

template <class L>
MIND_LANE_FUNCTION Vector<L> exp(L l, Vector<L> x) {
  using C = CoefficientsOf<L>;
  x = bound_for_exp(l, x);
  const auto shifted = l.fma(x, l(kLog2E), l(kShift<L>));
  const auto n = l.sub(shifted, l(kShift<L>));
  const auto r = l.fnma(n, l(C::kLn2[1]), l.fnma(n, l(C::kLn2[0]), x));
  return scale_exp(l, x, l.fma(exp_slope(l, r), r, l(1)), shifted);
}

template <class L>
MIND_LANE_FUNCTION Vector<L> fast_exp(L l, Vector<L> x) {
  x = bound_for_exp(l, x);
  const auto shifted = l.fma(x, l(kLog2E), l(kShift<L>));
  const auto f = l.fms(x, l(kLog2E), l.sub(shifted, l(kShift<L>)));
  return scale_exp(l, x, l.fma(polynomial(l, f, CoefficientsOf<L>::kFastExp), f, l(1)), shifted);
}

// exp(x + x_low) = 2^n * (1 + head + tail), where head is exact. Returns n shifted.
template <class L>
MIND_LANE_FUNCTION Vector<L> exp_in_parts(L l, Vector<L> x, Vector<L> x_low, Vector<L>& head,
                                          Vector<L>& tail) {
  using C = CoefficientsOf<L>;
  const auto shifted = l.fma(x, l(kLog2E), l(kShift<L>));
  const auto n = l.sub(shifted, l(kShift<L>));
  head = l.fnma(n, l(C::kLn2[0]), x);
  const auto low = l.fnma(n, l(C::kLn2[1]), x_low);
  const auto r = l.add(head, low);
  tail = l.fma(polynomial(l, r, C::kExp), l.mul(r, r), low);
  return shifted;
}

template <class L>
MIND_LANE_FUNCTION Vector<L> expm1(L l, Vector<L> x) {
  Vector<L> head;
  Vector<L> tail;
  const auto clamped = clamp(l, x, -kExpSaturation<L>, kExpHighest<L>);
  const auto shifted = exp_in_parts(l, clamped, l(0), head, tail);
  // Half of everything, because 2^n can overflow where the result does not.
  const auto scale = power_of_two(l, l.sub(shifted, l(1)));
  const auto half = l.fma(scale, tail, l.fma(scale, head, l.sub(scale, l(0.5))));
  return l.select(l.less(l.abs(x), l(0x1p-60)), x, l.add(half, half));
}

// With |x| = n log(2) / 2 + r, s = 2^n and t = tanh(r), it is top / (top + 2 - 2t), where
// top = (s + 1) t + s - 1. Sharing `top` cancels much of its rounding.
template <class L>
MIND_LANE_FUNCTION Vector<L> tanh(L l, Vector<L> x) {
  using C = CoefficientsOf<L>;
  const auto a = l.lesser(l(kExpSaturation<L> / 2), l.abs(x));
  const auto shift = l(kShift<L> - FormatOf<L>::kBias);  // Leaves the exponent bits of 2^n.
  const auto shifted = l.fma(a, l(2 * kLog2E), shift);
  const auto n = l.sub(shifted, shift);
  const auto r = l.fnma(n, l(C::kLn2[0] / 2), a);
  Vector<L> t;
  if constexpr (kIsSingle<L>) {
    t = odd_polynomial(l, r, C::kTanh);
  } else {
    const auto square = l.mul(r, r);
    const auto r_low = l.mul(n, l(-C::kLn2[1] / 2));
    t = l.add(r, l.fma(polynomial(l, square, C::kTanh), l.mul(square, r), r_low));
  }
  const auto s = l.from_bits(l.shift_left(l.bits(shifted), kToExponent<L>));
  const auto top = l.fma(l.add(s, l(1)), t, l.sub(s, l(1)));
  return flip_sign(l, l.div(top, l.add(top, l.fnma(t, l(2), l(2)))), l.bits(x));
}

// sigmoid(x) = 2^n / (2^n + exp(r)), with x = n log(2) - r. Returns that denominator.
template <class L>
MIND_LANE_FUNCTION Vector<L> sigmoid_denominator(L l, Vector<L> x, Vector<L>& shifted) {
  using C = CoefficientsOf<L>;
  x = clamp(l, x, kExpLowest<L>, kExpSaturation<L>);
  shifted = l.fma(x, l(kLog2E), l(kShift<L>));
  const auto n = l.sub(shifted, l(kShift<L>));
  const auto r = l.fma(n, l(C::kLn2[1]), l.fms(n, l(C::kLn2[0]), x));
  return l.add(l.fma(exp_slope(l, r), r, times_power_of_two(l, l(1), shifted)), l(1));
}

template <class L>
MIND_LANE_FUNCTION Vector<L> sigmoid(L l, Vector<L> x) {
  Vector<L> shifted;
  const auto denominator = sigmoid_denominator(l, x, shifted);
  return l.div(times_power_of_two(l, l(1), shifted), denominator);
}

// It scales last, because the result can be normal where sigmoid(x) is not.
template <class L>
MIND_LANE_FUNCTION Vector<L> silu(L l, Vector<L> x) {
  Vector<L> shifted;
  const auto denominator = sigmoid_denominator(l, x, shifted);
  return times_power_of_two(l, l.div(l.greater(l(kExpLowest<L>), x), denominator), shifted);
}

}  // namespace mind::math
