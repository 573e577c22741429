// The inner loops of the Fourier transform. Real and imaginary parts lie in separate planes.
#pragma once

#include <cstdint>

#include "cpu/isa.h"

namespace mind::cpu::fft {

// No vector is longer. A run that is shorter is read and written past its end.
inline constexpr int64_t kMostLanes = 8;

template <class T>
struct Planes {
  T* re;
  T* im;
};

// As `FftStage`, with its tables. With a run of 1 the vectors cross the groups instead, of which
// there are kMostLanes or more, and the result is [radix, groups].
template <class T>
struct Stage {
  int radix;
  int64_t groups;
  int64_t run;
  const T* twiddles;
  const T* roots;
};

template <class T>
struct Loops {
  // Meanwhile it prefetches as much as a plane holds from `ahead`, unless that is null.
  void (*stage)(const Stage<T>& stage, Planes<const T> from, Planes<T> to, const T* ahead);
  // The even and the odd samples of `2 * half`.
  void (*split)(const T* signal, int64_t half, Planes<T> to);
  // `from` has `half + 1` bins, of which the last repeats the first.
  void (*join)(Planes<const T> from, int64_t half, const T* turns, Planes<T> to);
};

struct AllLoops {
  Loops<float> f32;
  Loops<double> f64;
};

// Only for instruction sets with fixed vectors.
template <Isa>
const AllLoops& loops();

}  // namespace mind::cpu::fft
