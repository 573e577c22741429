// The lengths that the Fft primitive takes. src/ops makes all the others of those.
#pragma once

#include <cstdint>

namespace mind {

inline constexpr int kLargestFftRadix = 31;
inline constexpr int64_t kLongestFft = int64_t{1} << 29;
// From here on, one transform has enough butterflies in each stage to fill vectors.
inline constexpr int64_t kShortestVectorFft = 64;

// Whether it has no prime factor over the largest radix.
constexpr bool is_fft_length(int64_t n) {
  if (n < 2 || n > kLongestFft) return false;
  for (int64_t factor = 2; factor <= kLargestFftRadix; ++factor) {
    while (n % factor == 0) n /= factor;
  }
  return n == 1;
}

// A real signal is transformed as a complex one of half the length.
constexpr bool is_real_fft_length(int64_t n) {
  return n % 2 == 0 && n / 2 >= kShortestVectorFft && is_fft_length(n / 2);
}

}  // namespace mind
