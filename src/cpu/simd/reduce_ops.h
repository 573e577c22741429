// What each kind of reduction does to two vectors.
#pragma once

#include <limits>

#include "cpu/simd/element_ops.h"

namespace mind::cpu {
inline namespace MIND_SIMD_NAMESPACE {

template <class T>
inline constexpr bool kIsFloat = std::is_floating_point_v<T>;

template <class T>
struct Sum {
  static constexpr T kIdentity = -T{0};
  template <class V>
  static HWY_INLINE V apply(V a, V b) {
    return hn::Add(a, b);
  }
};

template <class T>
struct Prod {
  static constexpr T kIdentity = 1;
  template <class V>
  static HWY_INLINE V apply(V a, V b) {
    return hn::Mul(a, b);
  }
};

template <class T, bool kIsMax>
struct Extreme {
  using Limits = std::numeric_limits<T>;
  static constexpr T kHighest = kIsFloat<T> ? Limits::infinity() : Limits::max();
  static constexpr T kLowest = kIsFloat<T> ? -Limits::infinity() : Limits::min();
  static constexpr T kIdentity = kIsMax ? kLowest : kHighest;

  template <class V>
  static HWY_INLINE V apply(V a, V b) {
    return kIsMax ? maximum_of(hn::DFromV<V>(), a, b) : minimum_of(hn::DFromV<V>(), a, b);
  }

  // Whether `value` takes the place of `best`, which came earlier.
  template <class V>
  static HWY_INLINE auto beats(V value, V best) {
    if constexpr (kIsFloat<T>) {
      return hn::AndNot(kIsMax ? hn::Le(value, best) : hn::Ge(value, best), hn::Eq(best, best));
    } else {
      return kIsMax ? hn::Gt(value, best) : hn::Lt(value, best);
    }
  }
};

// The CPU's own min or max, which may do anything with a NaN and with the sign of zero.
template <class T, bool kIsMax>
struct LooseExtreme {
  static constexpr T kIdentity = Extreme<T, kIsMax>::kIdentity;
  template <class V>
  static HWY_INLINE V apply(V a, V b) {
    return kIsMax ? hn::Max(a, b) : hn::Min(a, b);
  }
};

// `tree(op)` combines several vectors. An exact float max takes six instructions, so it is used
// only where the loose one gives -0, or where the sum shows that there may be a NaN.
template <class Op, class D, class Tree>
HWY_INLINE hn::Vec<D> combine_tree([[maybe_unused]] D d, const Tree& tree) {
  using T = hn::TFromD<D>;
  if constexpr (kIsFloat<T> && std::is_same_v<Op, Extreme<T, true>> && hn::MaxLanes(D()) > 1) {
    const hn::RebindToUnsigned<D> du;
    const auto loose = tree(LooseExtreme<T, true>());
    const auto is_minus_zero = hn::Eq(hn::BitCast(du, loose), hn::BitCast(du, hn::SignBit(d)));
    const auto is_doubtful = hn::Or(hn::RebindMask(d, is_minus_zero), hn::IsNaN(tree(Sum<T>())));
    if (HWY_LIKELY(hn::AllFalse(d, is_doubtful))) return loose;
  }
  return tree(Op());
}

}  // namespace MIND_SIMD_NAMESPACE
}  // namespace mind::cpu
