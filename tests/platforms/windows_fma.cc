// Compares the multiply-adds that are written for Windows with this C library's, bit for bit.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <random>

#define fma own_fma
#define fmaf own_fmaf
#include "os/windows/fma.cc"
#undef fma
#undef fmaf

namespace {

template <class Float, class Bits>
int count_mistakes(Float (*own)(Float, Float, Float)) {
  std::mt19937_64 random(1);
  // Few digits make ties, and any bits at all make subnormals and overflows.
  const auto draw = [&] {
    const auto bits = static_cast<Bits>(random());
    const auto any =
        std::bit_cast<Float>(static_cast<Bits>(bits & ~Bits{0} << random() % (8 * sizeof bits)));
    int exponent = 0;
    return random() % 2 == 0
               ? any
               : std::ldexp(std::frexp(any, &exponent), static_cast<int>(random() % 60));
  };
  int mistakes = 0;
  for (int i = 0; i < 1'000'000; ++i) {
    const Float a = draw();
    const Float b = draw();
    const Float c = i % 3 == 0 ? draw() : i % 3 == 1 ? -a * b : std::ldexp(a * b, i % 140 - 70);
    const Float actual = own(a, b, c);
    const Float expected = std::fma(a, b, c);
    const bool is_same = std::bit_cast<Bits>(actual) == std::bit_cast<Bits>(expected);
    mistakes += is_same || (std::isnan(actual) && std::isnan(expected)) ? 0 : 1;
  }
  return mistakes;
}

}  // namespace

int main() {
  std::printf("%d %d\n", count_mistakes<double, uint64_t>(own_fma),
              count_mistakes<float, uint32_t>(own_fmaf));
}
