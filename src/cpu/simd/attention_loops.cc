#include "cpu/simd/target.h"

#if !HWY_HAVE_SCALABLE

#include "cpu/simd/attention_loops.h"
#include "cpu/simd/element_casts.h"
#include "cpu/simd/gemm_vector.h"
#include "cpu/simd/reduce_loops.h"
#include "cpu/simd/unrolled.h"
#include "cpu/simd/vector_lanes.h"
#include "kernel/paged_attention_spec.h"
#include "math/exponential.h"

namespace mind::cpu::attention {
inline namespace MIND_SIMD_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

constexpr int64_t kLanes = hn::MaxLanes(D());
constexpr bool kHasFma = kThisIsa != Isa::kScalar && HWY_NATIVE_FMA;
constexpr int kTileQueries = kHasFma ? 6 : 1;
constexpr int kTileVectors = kThisIsa == Isa::kAvx512 || kThisIsa == Isa::kNeon ? 4 : 2;

HWY_INLINE V multiply_add(V a, V b, V sum) {
  if constexpr (kHasFma) return gemm::multiply_add_in_order(D(), a, b, sum);
  return fused_multiply_add(D(), a, b, sum);
}

template <class T>
HWY_INLINE V load_cached(const std::byte* from, int64_t count = kLanes) {
  if constexpr (std::is_same_v<T, float>) {
    return count == kLanes ? gemm::load(D(), from) : gemm::load_first(D(), from, count);
  } else {
    const hn::Rebind<uint16_t, D> bits;
    return widen_to_float<Half>(
        D(), count == kLanes ? gemm::load(bits, from) : gemm::load_first(bits, from, count));
  }
}

template <class T, int kQueries>
void score_tiles(const float* queries, const Pages& keys, Span span, float scale, Scores scores) {
  constexpr int64_t kSize = sizeof(T);
  const int64_t depth = keys.depth;
  const int64_t step = keys.page_size * kSize;
  int64_t page = span.begin / keys.page_size;
  int64_t slot = span.begin % keys.page_size;
  for (int64_t first = span.begin; first < span.end; first += kTileVectors * kLanes) {
    // Vectors past the end repeat the last one.
    const std::byte* columns[kTileVectors];
    int64_t places[kTileVectors];
    for (int v = 0; v < kTileVectors; ++v) {
      places[v] = HWY_MIN(first + v * kLanes, span.end - kLanes);
      if (places[v] != first + v * kLanes) {
        columns[v] = columns[HWY_MAX(v - 1, 0)];
        continue;
      }
      columns[v] = keys.starts[page] + slot * kSize;
      slot += kLanes;
      if (slot == keys.page_size) slot = 0, ++page;
    }
    const std::byte* ahead = keys.starts[page] + slot * kSize * depth;
    V sums[kQueries][kTileVectors];
    MIND_EACH(q, kQueries, MIND_EACH(v, kTileVectors, sums[q][v] = hn::Zero(D())));
    for (int64_t d = 0, at = 0; d < depth; ++d, at += step) {
      V key[kTileVectors];
      MIND_EACH(v, kTileVectors, key[v] = load_cached<T>(columns[v] + at));
      MIND_EACH(line, (kTileVectors * kLanes * kSize + 63) / 64,
                __builtin_prefetch(ahead + line * 64, 0, 2));
      ahead += kTileVectors * kLanes * kSize;
      MIND_EACH(q, kQueries, const V term = hn::Set(D(), queries[q * depth + d]);
                MIND_EACH(v, kTileVectors, sums[q][v] = multiply_add(term, key[v], sums[q][v])));
    }
    MIND_EACH(q, kQueries,
              MIND_EACH(v, kTileVectors,
                        hn::StoreU(hn::Mul(sums[q][v], hn::Set(D(), scale)), D(),
                                   scores.data + q * scores.stride + places[v])));
  }
}

// With one vector, only `features` of its lanes are read.
template <class T, int kQueries, int kVectors>
HWY_INLINE void mix_tile(Scores weights, const Pages& values, Span span, int64_t first,
                         int64_t features, float* results) {
  constexpr int64_t kSize = sizeof(T);
  const int64_t step = values.depth * kSize;
  V sums[kQueries][kVectors];
  float* const corner = results + first;
  MIND_EACH(q, kQueries,
            MIND_EACH(v, kVectors,
                      sums[q][v] = hn::LoadU(D(), corner + q * kMostHeadDepth + v * kLanes)));
  int64_t page = span.begin / values.page_size;
  for (int64_t at = span.begin; at < span.end; ++page) {
    const int64_t offset = (at - page * values.page_size) * step + first * kSize;
    const std::byte* row = values.starts[page] + offset;
    const std::byte* ahead = values.starts[page + 1] + offset;
    for (const int64_t end = HWY_MIN(span.end, (page + 1) * values.page_size); at < end; ++at) {
      V value[kVectors];
      MIND_EACH(
          v, kVectors,
          value[v] = load_cached<T>(row + v * kLanes * kSize, kVectors == 1 ? features : kLanes));
      MIND_EACH(line, (kVectors * kLanes * kSize + 63) / 64,
                __builtin_prefetch(ahead + line * 64, 0, 2));
      MIND_EACH(q, kQueries, const V weight = hn::Set(D(), weights.data[q * weights.stride + at]);
                MIND_EACH(v, kVectors, sums[q][v] = multiply_add(weight, value[v], sums[q][v])));
      row += step;
      ahead += step;
    }
  }
  MIND_EACH(q, kQueries,
            MIND_EACH(v, kVectors,
                      hn::StoreU(sums[q][v], D(), corner + q * kMostHeadDepth + v * kLanes)));
}

template <class T, int kQueries>
void mix_tiles(Scores weights, const Pages& values, Span span, float* sums) {
  int64_t first = 0;
  for (; first + kTileVectors * kLanes <= values.depth; first += kTileVectors * kLanes)
    mix_tile<T, kQueries, kTileVectors>(weights, values, span, first, kLanes, sums);
  for (; first < values.depth; first += kLanes)
    mix_tile<T, kQueries, 1>(weights, values, span, first, HWY_MIN(kLanes, values.depth - first),
                             sums);
}

// Calls `tile.operator()<height>(first)` until the queries are covered. Five are three and two.
void cover(int64_t count, const auto& tile) {
  int64_t first = 0;
  while (first < count) {
    const auto fits = [&]<int kHeight>() {
      if constexpr (kHeight <= kTileQueries) {
        if (count - first < kHeight || (kHeight == 4 && count - first == 5)) return false;
        tile.template operator()<kHeight>(first);
        first += kHeight;
      }
      return kHeight <= kTileQueries;
    };
    fits.template operator()<6>() || fits.template operator()<4>() ||
        fits.template operator()<3>() || fits.template operator()<2>() ||
        fits.template operator()<1>();
  }
}

template <class T>
void score(const float* queries, int64_t count, const Pages& keys, Span span, float scale,
           Scores scores) {
  cover(count, [&]<int kHeight>(int64_t first) {
    score_tiles<T, kHeight>(queries + first * keys.depth, keys, span, scale,
                            {scores.data + first * scores.stride, scores.stride});
  });
}

template <class T>
void mix(Scores weights, int64_t count, const Pages& values, Span span, float* sums) {
  if (span.begin >= span.end) return;
  cover(count, [&]<int kHeight>(int64_t first) {
    mix_tiles<T, kHeight>({weights.data + first * weights.stride, weights.stride}, values, span,
                          sums + first * kMostHeadDepth);
  });
}

// Hidden positions add zeros, so the tree is that of a row of any greater length.
void normalise(float* row, Span span, float* totals) {
  const D d;
  const int64_t begin = span.begin & -kReduceLanes;
  const int64_t end = (span.end + kReduceLanes - 1) & -kReduceLanes;
  for (int64_t at = begin; at < span.begin; ++at) row[at] = -__builtin_inff();
  for (int64_t at = span.end; at < end; ++at) row[at] = -__builtin_inff();
  // This may miss a NaN, which still reaches every weight through the sum.
  V largest = hn::LoadU(d, row + begin);
  for (int64_t at = begin; at < end; at += kLanes)
    largest = hn::Max(largest, hn::LoadU(d, row + at));
  largest = hn::MaxOfLanes(d, largest);

  int64_t chunks = 0;
  for (int64_t first = 0; first < end; first += kReduceChunk) {
    alignas(64) float lanes[kReduceLanes] = {};
    for (int64_t at = HWY_MAX(first, begin); at < HWY_MIN(first + kReduceChunk, end);
         at += kLanes) {
      const V weight = math::exp(VectorLanes<D>(), hn::Sub(hn::LoadU(d, row + at), largest));
      hn::StoreU(weight, d, row + at);
      float* const lane = lanes + at % kReduceLanes;
      hn::Store(hn::Add(hn::Load(d, lane), weight), d, lane);
    }
#pragma GCC unroll 6
    for (int64_t half = kReduceLanes / 2; half > 0; half /= 2) {
      for (int64_t lane = 0; lane < half; ++lane) lanes[lane] += lanes[lane + half];
    }
    totals[chunks++] = lanes[0];
  }
  for (; chunks > 1; chunks = (chunks + 1) / 2) {
    for (int64_t i = 0; i < chunks; i += 2)
      totals[i / 2] = i + 1 < chunks ? totals[i] + totals[i + 1] : totals[i];
  }
  const V factor = hn::Set(d, 1 / totals[0]);
  for (int64_t at = begin; at < end; at += kLanes)
    hn::StoreU(hn::Mul(hn::LoadU(d, row + at), factor), d, row + at);
}

void add_chain(float* sums, int64_t count, float* totals) {
  const D d;
  for (int64_t at = 0; at < count; at += kLanes) {
    hn::StoreU(hn::Add(hn::LoadU(d, totals + at), hn::LoadU(d, sums + at)), d, totals + at);
    hn::StoreU(hn::Zero(d), d, sums + at);
  }
}

template <class T>
constexpr Loops kLoops{score<T>, normalise, mix<T>, add_chain};

}  // namespace
}  // namespace MIND_SIMD_NAMESPACE

template <>
const Loops& loops<kThisIsa>(bool is_half) {
  return is_half ? kLoops<uint16_t> : kLoops<float>;
}

}  // namespace mind::cpu::attention

#endif
