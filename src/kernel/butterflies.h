// The arithmetic of a Fourier transform, for any V that has + - and *. The CPU's loops use it on
// vectors and the primitive's expansion on tensors, so both have the same bits.
#pragma once

#include "base/fft_lengths.h"

namespace mind {

template <class V>
struct Complex {
  V re;
  V im;
};

#define MIND_BUTTERFLY \
  template <class V>   \
  [[gnu::always_inline]] inline

MIND_BUTTERFLY Complex<V> operator+(const Complex<V>& a, const Complex<V>& b) {
  return {a.re + b.re, a.im + b.im};
}
MIND_BUTTERFLY Complex<V> operator-(const Complex<V>& a, const Complex<V>& b) {
  return {a.re - b.re, a.im - b.im};
}
MIND_BUTTERFLY Complex<V> operator*(const Complex<V>& a, const Complex<V>& b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

// a - ib and a + ib
MIND_BUTTERFLY void quarter_turns(const Complex<V>& a, const Complex<V>& b, Complex<V>& minus,
                                  Complex<V>& plus) {
  minus = {a.re + b.im, a.im - b.re};
  plus = {a.re - b.im, a.im + b.re};
}

// Each butterfly replaces x with its transform.
MIND_BUTTERFLY void butterfly_of_2(Complex<V>* x) {
  const Complex<V> sum = x[0] + x[1];
  x[1] = x[0] - x[1];
  x[0] = sum;
}

MIND_BUTTERFLY void butterfly_of_4(Complex<V>* x) {
  const Complex<V> even = x[0] + x[2], odd = x[1] + x[3];
  quarter_turns(x[0] - x[2], x[1] - x[3], x[1], x[3]);
  x[0] = even + odd;
  x[2] = even - odd;
}

MIND_BUTTERFLY void butterfly_of_8(Complex<V>* x, const V& root_of_half) {
  Complex<V> even[] = {x[0], x[2], x[4], x[6]}, odd[] = {x[1], x[3], x[5], x[7]};
  butterfly_of_4(even);
  butterfly_of_4(odd);
  const Complex<V> first{(odd[1].re + odd[1].im) * root_of_half,
                         (odd[1].im - odd[1].re) * root_of_half};
  const Complex<V> third{(odd[3].re + odd[3].im) * root_of_half,
                         (odd[3].im - odd[3].re) * root_of_half};
  x[0] = even[0] + odd[0];
  x[4] = even[0] - odd[0];
  x[1] = even[1] + first;
  x[5] = even[1] - first;
  quarter_turns(even[2], odd[2], x[2], x[6]);
  quarter_turns(even[3], third, x[3], x[7]);
}

// `root(2 * k)` and `root(2 * k + 1)` are the parts of exp(-2 pi i k / radix).
MIND_BUTTERFLY void odd_butterfly(Complex<V>* x, int radix, const auto& root) {
  Complex<V> sums[kLargestFftRadix / 2], differences[kLargestFftRadix / 2];
  const Complex<V> first = x[0];
  const int pairs = radix / 2;
#pragma GCC unroll 3
  for (int j = 0; j < pairs; ++j) {
    sums[j] = x[j + 1] + x[radix - 1 - j];
    differences[j] = x[j + 1] - x[radix - 1 - j];
    x[0] = x[0] + sums[j];
  }
  const auto scaled = [&](const Complex<V>& z, int index) __attribute__((always_inline)) {
    return Complex<V>{z.re * root(index), z.im * root(index)};
  };
#pragma GCC unroll 3
  for (int k = 1; k <= pairs; ++k) {
    Complex<V> cosines = first + scaled(sums[0], 2 * k), sines = scaled(differences[0], 2 * k + 1);
#pragma GCC unroll 3
    for (int j = 1, turn = k; j < pairs; ++j) {
      turn += turn + k < radix ? k : k - radix;
      cosines = cosines + scaled(sums[j], 2 * turn);
      sines = sines + scaled(differences[j], 2 * turn + 1);
    }
    quarter_turns(cosines, sines, x[radix - k], x[k]);
  }
}

MIND_BUTTERFLY void butterfly(Complex<V>* x, int radix, const auto& root) {
  if (radix == 2) return butterfly_of_2(x);
  if (radix == 4) return butterfly_of_4(x);
  if (radix == 8) return butterfly_of_8(x, root(2));
  odd_butterfly(x, radix, root);
}

// A real signal's bin, from the transform of its even and odd samples as one complex signal: from
// that transform's own bin, and the one as far from its end.
MIND_BUTTERFLY Complex<V> join_real_halves(const Complex<V>& own, const Complex<V>& mirrored,
                                           const Complex<V>& turn, const V& half) {
  const Complex<V> even{(own.re + mirrored.re) * half, (own.im - mirrored.im) * half};
  return even + Complex<V>{own.re - mirrored.re, own.im + mirrored.im} * turn;
}

#undef MIND_BUTTERFLY

}  // namespace mind
