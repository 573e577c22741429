// The lane type of one element. It defines what every lane type provides, and what each primitive
// means. The maths functions use nothing else, so every lane type gets the same bits from them.
#pragma once

#include <bit>
#include <cmath>

#include "math/lanes.h"

namespace mind::math {

template <class Element>
struct ScalarLanes {
  using T = Element;                   // float or double
  using V = T;                         // lanes of T
  using U = typename Format<T>::Bits;  // unsigned lanes of the same width, which wrap
  using M = bool;                      // a truth value for each lane

  // Whether there is a `scale(x, n)`: x * 2^n, rounded once, for an integer n in a V. With it
  // comes `scale_unless_less(x, n, a, b)`, which is 0 where a < b.
  static constexpr bool kHasScale = false;

  V operator()(T constant) const { return constant; }
  U integer(U constant) const { return constant; }
  U bits(V a) const { return std::bit_cast<U>(a); }
  V from_bits(U a) const { return std::bit_cast<V>(a); }

  // On V or U.
  template <class Lanes>
  Lanes add(Lanes a, Lanes b) const {
    return a + b;
  }
  template <class Lanes>
  Lanes sub(Lanes a, Lanes b) const {
    return a - b;
  }

  V select(M mask, V a, V b) const { return mask ? a : b; }
  V mul(V a, V b) const { return a * b; }
  V div(V a, V b) const { return a / b; }
  V fma(V a, V b, V c) const { return std::fma(a, b, c); }
  V fms(V a, V b, V c) const { return std::fma(a, b, -c); }
  V fnma(V a, V b, V c) const { return std::fma(-a, b, c); }
  V abs(V a) const { return std::fabs(a); }
  V round(V a) const { return std::rint(a); }  // Ties to even.

  // These give b if either is NaN.
  V lesser(V a, V b) const { return a < b ? a : b; }
  V greater(V a, V b) const { return a > b ? a : b; }

  U bit_and(U a, U b) const { return a & b; }
  U bit_or(U a, U b) const { return a | b; }
  U bit_xor(U a, U b) const { return a ^ b; }
  template <int kCount>
  U shift_left(U a, Places<kCount>) const {
    return a << kCount;
  }
  template <int kCount>
  U shift_right(U a, Places<kCount>) const {
    return a >> kCount;
  }

  M less(V a, V b) const { return a < b; }
  M less_equal(V a, V b) const { return a <= b; }
  M equal(V a, V b) const { return a == b; }
  M is_odd(U a) const { return (a & 1) != 0; }
  M both(M a, M b) const { return a && b; }
  M either(M a, M b) const { return a || b; }

  // These only skip work: a lane type that cannot branch may answer true and false.
  bool any(M mask) const { return mask; }
  bool all(M mask) const { return mask; }
};

}  // namespace mind::math
