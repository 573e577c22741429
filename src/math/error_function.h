#pragma once

#include "math/exponential.h"

namespace mind::math {

// Past 1 it is 1 - P^4: the fourth root of erfc is tame enough for a polynomial, with no exp.
template <class L>
MIND_LANE_FUNCTION Vector<L> erf(L l, Vector<L> x) {
  using C = CoefficientsOf<L>;
  const auto a = l.lesser(l(kIsSingle<L> ? 4 : 6), l.abs(x));
  const auto inner = l.fma(polynomial(l, l.mul(a, a), C::kErf), a, a);
  const auto fourth_root = polynomial(l, l.sub(a, l(1)), C::kErfc);
  const auto root = l.mul(fourth_root, fourth_root);
  return flip_sign(l, l.select(l.less(a, l(1)), inner, l.fnma(root, root, l(1))), l.bits(x));
}

// |x|, as far as gelu's tail shows. A large x hides it, so it need not underflow, which is slow.
template <class L>
MIND_LANE_FUNCTION Vector<L> gelu_distance(L l, Vector<L> x) {
  return l.abs(clamp(l, x, kIsSingle<L> ? -14.5 : -38.75, 12));
}

// t = a / (a + 1). `low` is what t lost, times roughly the share of that which P does not cancel.
template <class L>
MIND_LANE_FUNCTION Vector<L> gelu_ratio(L l, Vector<L> a, Vector<L>& low) {
  Vector<L> divisor_low;
  const auto divisor = fast_two_sum(l, l(1), a, divisor_low);
  const auto t = l.div(a, divisor);
  const auto remainder = l.fnma(t, divisor_low, l.fnma(t, divisor, a));
  low = l.mul(remainder, l.greater(l.fnma(t, l(1.07), l(1)), l(0)));
  return t;
}

// P(t) - a^2/2 = n log 2 + r. Returns n shifted.
template <class L>
MIND_LANE_FUNCTION Vector<L> gelu_exponent(L l, Vector<L> a, Vector<L> t, Vector<L>& r) {
  using C = CoefficientsOf<L>;
  const auto correction = polynomial(l, l.sub(t, l(0.5)), C::kGelu);
  const auto minus_half_a = l.mul(a, l(-0.5));
  const auto shifted = l.fma(l.fma(minus_half_a, a, correction), l(kLog2E), l(kShift<L>));
  const auto n = l.sub(shifted, l(kShift<L>));
  r = l.add(l.fms(minus_half_a, a, l.mul(n, l(C::kShortLn2[0]))),
            l.fnma(n, l(C::kShortLn2[1]), correction));
  return shifted;
}

template <class L>
MIND_LANE_FUNCTION Vector<L> gelu_from_parts(L l, Vector<L> x, Vector<L> t, Vector<L> t_low,
                                             Vector<L> r, Vector<L> shifted) {
  const auto growth = l.fma(polynomial(l, r, CoefficientsOf<L>::kExp), l.mul(r, r), r);
  const auto mantissa = l.add(t, l.fma(t, growth, l.fma(t_low, growth, t_low)));
  return l.sub(l.greater(l(-0.0), x), times_power_of_two(l, mantissa, l.sub(shifted, l(1))));
}

// max(x, 0) - a erfc(a / sqrt 2) / 2, with a = |x|. That tail is t exp(P(t) - a^2/2) / 2, so it
// keeps its relative accuracy until it underflows.
template <class L>
MIND_LANE_FUNCTION Vector<L> gelu(L l, Vector<L> x) {
  Vector<L> t_low;
  Vector<L> r;
  const auto a = gelu_distance(l, x);
  const auto t = gelu_ratio(l, a, t_low);
  const auto shifted = gelu_exponent(l, a, t, r);
  return gelu_from_parts(l, x, t, t_low, r, shifted);
}

}  // namespace mind::math
