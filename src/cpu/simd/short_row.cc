#include "cpu/simd/short_row.h"

#include <utility>

#include "cpu/simd/zero_skipping.h"

namespace mind::cpu::gemm {
inline namespace MIND_SIMD_NAMESPACE {
namespace {

template <class Each>
struct Chains;

// The sums are a pack of parameters, because SVE and RISC-V vectors have no size.
template <int... kSum>
struct Chains<std::integer_sequence<int, kSum...>> {
  using D = hn::ScalableTag<float>;
  static constexpr int kCount = sizeof...(kSum);

  static void multiply(const ShortRow& product, const std::byte* row, const std::byte* bias,
                       std::byte* result) {
    every_step(product, reinterpret_cast<const float*>(row), bias, result,
               (static_cast<void>(kSum), hn::Zero(D()))...);
  }

  static void skip_zeros(const ShortRow& product, const std::byte* row, const std::byte* bias,
                         std::byte* result) {
    const bool is_done = nonzero_steps(product, reinterpret_cast<const float*>(row), bias, result,
                                       (static_cast<void>(kSum), hn::Zero(D()))...);
    if (!is_done) multiply(product, row, bias, result);
  }

  template <class... Sums>
  static HWY_INLINE void add_step(const ShortRow& product, hn::Vec<D> factor, int64_t step,
                                  Sums&... sum) {
    const D d;
    const int64_t width = vector_bytes(d);
    const std::byte* weights = product.matrix + step * kCount * width;
    ((sum = hn::MulAdd(factor, load(d, weights + kSum * width), sum)), ...);
  }

  template <class... Sums>
  static HWY_INLINE void every_step(const ShortRow& product, const float* row,
                                    const std::byte* bias, std::byte* result, Sums... sum) {
    int64_t step = 0;
#if HWY_TARGET == HWY_AVX2
    // The widest loop is bound by its loads, so it takes four factors in one.
    for (; kCount == kShortRowVectors && step + 4 <= product.depth; step += 4) {
      const auto four = hn::LoadDup128(D(), row + step);
      add_step(product, hn::Broadcast<0>(four), step, sum...);
      add_step(product, hn::Broadcast<1>(four), step + 1, sum...);
      add_step(product, hn::Broadcast<2>(four), step + 2, sum...);
      add_step(product, hn::Broadcast<3>(four), step + 3, sum...);
    }
#endif
#pragma GCC unroll 4
    for (; step != product.depth; ++step) add_step(product, hn::Set(D(), row[step]), step, sum...);
    finish(product, bias, result, sum...);
  }

  // It fails, and stores nothing, if a sum ends as -0.
  template <class... Sums>
  static HWY_INLINE bool nonzero_steps(const ShortRow& product, const float* row,
                                       const std::byte* bias, std::byte* result, Sums... sum) {
    for (int64_t first = 0; first < product.depth; first += 64) {
      uint64_t steps = nonzero_bits(row + first, HWY_MIN(product.depth - first, int64_t{64}));
      for (; steps != 0; steps &= steps - 1) {
        const int64_t step = first + __builtin_ctzll(steps);
        add_step(product, hn::Set(D(), row[step]), step, sum...);
      }
    }
    if (has_negative_zero(sum...)) return false;
    finish(product, bias, result, sum...);
    return true;
  }

  template <class... Sums>
  static HWY_INLINE void finish(const ShortRow& product, const std::byte* bias, std::byte* result,
                                Sums... sum) {
    const D d;
    const int64_t width = vector_bytes(d);
    const int64_t last_lanes = product.last_lanes;
    if (bias != nullptr) {
      ((sum = hn::Add(sum, kSum + 1 < kCount ? load(d, bias + kSum * width)
                                             : load_first(d, bias + kSum * width, last_lanes))),
       ...);
    }
    if (product.relu) ((sum = relu(d, sum)), ...);
    ((kSum + 1 < kCount ? store(d, sum, result + kSum * width)
                        : store_first(d, sum, result + kSum * width, last_lanes)),
     ...);
  }
};

template <int... kIndex>
std::array<ShortRowLoop, kShortRowVectors> all_widths([[maybe_unused]] bool skips_zeros,
                                                      std::integer_sequence<int, kIndex...>) {
#if HWY_NATIVE_FMA
  // Only x86 turns a mask into bits in one instruction.
  if constexpr (HWY_ARCH_X86) {
    if (skips_zeros) return {Chains<std::make_integer_sequence<int, kIndex + 1>>::skip_zeros...};
  }
  return {Chains<std::make_integer_sequence<int, kIndex + 1>>::multiply...};
#else
  return {};
#endif
}

}  // namespace
}  // namespace MIND_SIMD_NAMESPACE

template <>
std::array<ShortRowLoop, kShortRowVectors> short_row_loops<kThisIsa>(bool skips_zeros) {
  return all_widths(skips_zeros, std::make_integer_sequence<int, kShortRowVectors>());
}

}  // namespace mind::cpu::gemm
