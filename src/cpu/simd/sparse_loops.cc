#include "cpu/simd/sparse_loops.h"

#include <utility>

#include "cpu/simd/zero_skipping.h"

namespace mind::cpu::gemm {

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
inline namespace MIND_SIMD_NAMESPACE {
namespace {

constexpr int kVectors = 8;  // Enough chains to keep two multiply-add units busy.
constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<float>());
constexpr int64_t kColumns = kVectors * kLanes;

void find_nonzero(const float* values, int64_t stride, int64_t count, uint64_t* words) {
  for (int64_t i = 0; i < count; ++i) words[i] = nonzero_bits(values + i * stride, kSparseWidth);
}

template <int... kSum>
HWY_INLINE bool multiply_vectors(const SparseSlice& slice, std::integer_sequence<int, kSum...>) {
  const hn::ScalableTag<float> d;
  constexpr int64_t kLine = kCacheLine / sizeof(float);
  constexpr int64_t kSliceSize = kSparseWidth * kColumns;
  const float* const weights = slice.weights;
  const int64_t lines_ahead = (kSliceSize / kLine + slice.pixels - 1) / slice.pixels;
  const float* ahead = weights + kSliceSize;
  bool saw_negative_zero = false;
  for (int64_t pixel = 0; pixel < slice.pixels; ++pixel) {
    const float* const next = slice.image + slice.sources[pixel + 1] * slice.channels;
#pragma GCC unroll 4
    for (int64_t i = 0; i < kSparseWidth; i += kLine) __builtin_prefetch(next + i);
    for (int64_t i = 0; i < lines_ahead; ++i, ahead += kLine) __builtin_prefetch(ahead, 0, 2);

    float* const chain = slice.chains + pixel * kColumns;
    hn::Vec<decltype(d)> sums[] = {(static_cast<void>(kSum), hn::Zero(d))...};
    if (!slice.starts_chain) ((sums[kSum] = hn::Load(d, chain + kSum * kLanes)), ...);
    const float* const values = slice.image + slice.sources[pixel] * slice.channels;
    for (uint64_t steps = slice.nonzero[slice.sources[pixel]]; steps != 0; steps &= steps - 1) {
      const uint64_t step = _tzcnt_u64(steps);
      const auto factor = hn::Set(d, values[step]);
      const float* row = weights + step * kColumns;
      hide_from_optimiser(row);
      ((sums[kSum] = hn::MulAdd(factor, hn::Load(d, row + kSum * kLanes), sums[kSum])), ...);
    }
    if (!slice.ends_chain) {
      (hn::Store(sums[kSum], d, chain + kSum * kLanes), ...);
      continue;
    }

    float* const result = slice.result + pixel * slice.result_stride;
    const auto add = [&](const float* terms) {
      ((sums[kSum] = hn::Add(hn::LoadU(d, terms + kSum * kLanes), sums[kSum])), ...);
    };
    if (slice.adds_to_result) add(result);
    if (slice.is_last) {
      saw_negative_zero |= has_negative_zero(sums[kSum]...);
      if (slice.bias != nullptr) add(slice.bias);
      if (slice.relu) ((sums[kSum] = relu(d, sums[kSum])), ...);
    }
    (hn::StoreU(sums[kSum], d, result + kSum * kLanes), ...);
  }
  return saw_negative_zero;
}

[[gnu::flatten]] bool multiply(const SparseSlice& slice) {
  // The copy tells the compiler that no store changes it.
  return multiply_vectors(SparseSlice(slice), std::make_integer_sequence<int, kVectors>());
}

#if HWY_TARGET == HWY_AVX2
int64_t count_nonzero(const float* values, int64_t count) {
  int64_t total = 0;
  for (int64_t first = 0; first < count; first += 64) {
    total += __builtin_popcountll(nonzero_bits(values + first, HWY_MIN(count - first, 64)));
  }
  return total;
}

// A load that may follow a store to its address is slow, so a pixel's sums are loaded only once.
template <int... kPiece>
HWY_INLINE void add_pieces(const float* values, uint64_t nonzero, const float* weights,
                           int64_t pieces, const int32_t* targets, float* sums,
                           std::integer_sequence<int, kPiece...>) {
  const hn::FixedTag<float, kScatterLanes> d;
  hn::Vec<decltype(d)> totals[] = {hn::Load(d, sums + targets[kPiece])...};
  do {
    const int64_t channel = __builtin_ctzll(nonzero);
    const auto value = hn::Set(d, values[channel]);
    const float* row = weights + channel * pieces * kScatterLanes;
    hide_from_optimiser(row);
    ((totals[kPiece] =
          hn::MulAdd(value, hn::Load(d, row + kPiece * kScatterLanes), totals[kPiece])),
     ...);
  } while ((nonzero &= nonzero - 1) != 0);
  hide_from_optimiser(targets);
  (hn::Store(totals[kPiece], d, sums + targets[kPiece]), ...);
}

template <int kGroup>
void scatter(const ScatterRow& given) {
  const ScatterRow row = given;
  for (int64_t pixel = 0; pixel < row.pixels; ++pixel) {
    float* const sums = row.sums + pixel * row.depth;
    const int32_t* targets = row.targets;
    for (const int32_t* cut = row.cuts; cut[0] != row.channels; ++cut, targets += row.pieces) {
      const float* const values = row.values + pixel * row.channels + cut[0];
      const uint64_t nonzero = nonzero_bits(values, cut[1] - cut[0]);
      if (nonzero == 0) continue;
      for (int64_t piece = 0; piece < row.pieces; piece += kGroup) {
        add_pieces(values, nonzero, row.weights + (cut[0] * row.pieces + piece) * kScatterLanes,
                   row.pieces, targets + piece, sums, std::make_integer_sequence<int, kGroup>());
      }
    }
  }
}

bool collect(const CollectedRow& given) {
  const hn::FixedTag<float, kScatterLanes> d;
  const CollectedRow row = given;
  const float* sums = row.sums;
  float* const end = row.result + row.pixels * row.channels;
  bool saw_negative_zero = false;
  for (float* pixel = row.result; pixel != end; pixel += row.channels) {
    for (float* to = pixel; to < pixel + row.channels; to += kScatterLanes, sums += kScatterLanes) {
      auto total = hn::Load(d, sums);
      for (int64_t chain = 1; chain < row.chains; ++chain) {
        total = hn::Add(total, hn::Load(d, sums + chain * row.plane_size));
      }
      saw_negative_zero |= has_negative_zero(total);
      // The next pixel overwrites the padding.
      store_first(d, total, reinterpret_cast<std::byte*>(to), HWY_MIN(end - to, kScatterLanes));
    }
  }
  return saw_negative_zero;
}
#endif

}  // namespace
}  // namespace MIND_SIMD_NAMESPACE
#endif

template <>
SparseLoops sparse_loops<kThisIsa>() {
#if HWY_TARGET == HWY_AVX2
  return {find_nonzero,
          multiply,
          kColumns,
          count_nonzero,
          {scatter<kScatterGroups[0]>, scatter<kScatterGroups[1]>, scatter<kScatterGroups[2]>},
          collect};
#elif HWY_TARGET == HWY_AVX3
  return {find_nonzero, multiply, kColumns};
#else
  return {};
#endif
}

}  // namespace mind::cpu::gemm
