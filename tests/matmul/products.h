// Checks a product against a scalar loop written from docs/reference/numerics.md, bit for bit.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "base/text.h"
#include "cpu/kernel.h"
#include "support/guarded.h"

namespace mind::cpu {

inline const int kRounds = std::getenv("MIND_FULL_TESTS") ? 8 : 1;

inline bool has_wide_vectors() {
  return supported_isas().back() == Isa::kAvx2 || supported_isas().back() == Isa::kAvx512;
}

class Products : public testing::Test {
 protected:
  int64_t between(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }
  bool one_in(int count) { return random_() % count == 0; }
  int64_t one_of(std::initializer_list<int64_t> values) {
    return values.begin()[random_() % values.size()];
  }

  template <class T>
  Guarded<T> random_values(int64_t count) {
    Guarded<T> buffer(count);
    for (T& value : buffer.values) {
      const auto bits = static_cast<int64_t>(random_());
      value = std::is_integral_v<T> ? static_cast<T>(bits) : static_cast<T>(bits * 0x1p-62);
    }
    if constexpr (!std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      for (const T special : {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity(),
                              Limits::denorm_min(), Limits::max(), T{-0.0}}) {
        if (count > 50 && one_in(8)) buffer.values[between(0, count - 1)] = special;
      }
    }
    return buffer;
  }

  // `factors(k)` gives the two numbers to multiply.
  template <class T, class Factors>
  static T reference(int64_t depth, const Factors& factors, Epilogue epilogue = {}, T bias = 0) {
    using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    Sum total = 0;
    for (int64_t first = 0; first < depth; first += 256) {
      Sum chain = 0;
      for (int64_t k = first; k < std::min(first + 256, depth); ++k) {
        const auto [a, b] = factors(k);
        if constexpr (std::is_integral_v<T>) {
          chain += static_cast<Sum>(a) * static_cast<Sum>(b);
        } else {
          chain = std::fma(a, b, chain);
        }
      }
      total = first == 0 ? chain : total + chain;
    }
    const auto result = static_cast<T>(epilogue.add_bias ? total + static_cast<Sum>(bias) : total);
    return epilogue.relu && result <= 0 ? 0 : result;
  }

  template <class T>
  static void expect_result(const Kernel& kernel, std::byte* a, std::byte* b, std::byte* bias,
                            const std::vector<T>& expected) {
    const Guarded<T> result(expected.size());
    const Guarded<uint8_t> scratch(round_up(kernel.scratch_bytes(), 64));
    std::ranges::fill(result.values, T{77});
    std::ranges::fill(scratch.values, uint8_t{0xff});
    std::byte* const arguments[] = {a, b, result.bytes(), bias};
    kernel.run({arguments, scratch.bytes()});
    for (size_t i = 0; i < expected.size(); ++i) {
      const T got = result[i];
      // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the bits are what must match.
      if (std::memcmp(&got, &expected[i], sizeof got) == 0) continue;
      if (std::isnan(got) && std::isnan(expected[i])) continue;
      FAIL() << "element " << i << " is " << got << ", not " << expected[i] << ", with "
             << kernel.strategy();
    }
  }

  // On every instruction set and thread count, with the second operand constant and not.
  template <class Spec, class T>
  void expect_everywhere(const Spec& spec, const Guarded<T>& a, const Guarded<T>& b,
                         std::byte* bias, const std::vector<T>& expected) {
    for (const Isa isa : supported_isas()) {
      for (const int threads : {1, 2, 7}) {
        SCOPED_TRACE(cat(name_of(isa), " on ", threads, " threads"));
        const auto kernel = prepare(spec, {isa, threads});
        EXPECT_LE(kernel->thread_count(), threads);
        if (threads > 1 && kernel->thread_count() == 1) break;
        strategies_ += kernel->strategy();
        expect_result(*kernel, a.bytes(), b.bytes(), bias, expected);
        if constexpr (!std::is_same_v<Spec, ConvFilterGradSpec>) {
          const auto with_constant = prepare(spec, {isa, threads}, b.constant());
          strategies_ += with_constant->strategy();
          expect_result(*with_constant, a.bytes(), b.bytes(), bias, expected);
        }
      }
    }
  }

  void expect_reached(std::initializer_list<const char*> strategies) const {
    for (const char* name : strategies)
      EXPECT_NE(strategies_.find(name), std::string::npos) << name;
  }

 private:
  std::mt19937_64 random_{2024};
  std::string strategies_;
};

}  // namespace mind::cpu
