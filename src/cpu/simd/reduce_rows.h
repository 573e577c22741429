// Reduces dense rows, each as one chunk of the order in docs/reference/numerics.md.
#pragma once

#include "cpu/simd/partial_vector.h"
#include "cpu/simd/reduce_loops.h"
#include "cpu/simd/reduce_ops.h"
#include "cpu/simd/strips.h"

namespace mind::cpu {
inline namespace MIND_SIMD_NAMESPACE {

// Folds 2 * kHalf lanes into the first.
template <class Op, size_t kHalf, class T>
HWY_INLINE void fold_in_memory(T* lanes) {
  const hn::CappedTag<T, kHalf> d;
  for (size_t j = 0; j < kHalf; j += hn::Lanes(d)) {
    hn::StoreU(Op::apply(hn::LoadU(d, lanes + j), hn::LoadU(d, lanes + j + kHalf)), d, lanes + j);
  }
  if constexpr (kHalf > 1) fold_in_memory<Op, kHalf / 2>(lanes);
}

// Folds a vector in halves, down to one lane.
template <class Op, class D>
HWY_INLINE hn::TFromD<D> fold_vector([[maybe_unused]] D d, hn::Vec<D> values) {
#if HWY_HAVE_SCALABLE
  HWY_ALIGN hn::TFromD<D> lanes[2 * hn::MaxLanes(D())];
  for (auto& lane : lanes) lane = Op::kIdentity;
  hn::StoreU(values, d, lanes);
  fold_in_memory<Op, hn::MaxLanes(D())>(lanes);
  return lanes[0];
#elif HWY_TARGET == HWY_SCALAR
  return hn::GetLane(values);
#else
  if constexpr (hn::MaxLanes(D()) == 1) {
    return hn::GetLane(values);
  } else {
    const hn::Half<D> half;
    return fold_vector<Op>(half,
                           Op::apply(hn::LowerHalf(half, values), hn::UpperHalf(half, values)));
  }
#endif
}

// Keeps the stream going while a row is folded. It gains on AVX2 alone, and only for one stream.
template <int64_t kCount, class T>
HWY_INLINE void prefetch_ahead([[maybe_unused]] const T* values) {
  if constexpr (kThisIsa == Isa::kAvx2) {
    constexpr int64_t kAheadBytes = 2048;
#pragma GCC unroll 8
    for (size_t line = 0; line < kCount * sizeof(T); line += 64) {
      __builtin_prefetch(reinterpret_cast<const char*>(values) + kAheadBytes + line);
    }
  }
}

// Four or eight vectors, evenly spread over the lanes, do the first folds among themselves. Lanes
// that they do not cover take further passes, which cannot overlap with the wait for memory.
template <class T, class Op, bool kIsProduct>
HWY_INLINE void reduce_each_row(const T* x, const T* y, int64_t rows, int64_t extent, T* results) {
  constexpr bool kHasEight = kIsFloat<T> && std::is_same_v<Op, Sum<T>> && !HWY_HAVE_SCALABLE &&
                             kThisIsa != Isa::kScalar && kStripLanes<T> <= 8;
  constexpr int64_t kGap = kReduceLanes / (kHasEight ? 8 : 4);
  const hn::CappedTag<T, kGap> d;
  constexpr bool kIsOnePass = !HWY_HAVE_SCALABLE && hn::MaxLanes(decltype(d)()) == kGap;
  const auto load = [&](int64_t i) {
    if constexpr (kIsProduct) return hn::Mul(hn::LoadU(d, x + i), hn::LoadU(d, y + i));
    return hn::LoadU(d, x + i);
  };
  const int64_t whole = extent & -kReduceLanes;
  const int64_t rest = extent & (lanes_of(d) - 1);
  const int64_t end = extent - rest;
  const auto identity = hn::Set(d, Op::kIdentity);
  const auto in_rest = hn::FirstN(d, rest);
  // A partial vector reads on into the next rows, as long as there are enough.
  const auto load_rest = [&](int64_t rows_left) {
    if (HWY_LIKELY(rows_left * extent >= end + lanes_of(d))) return load(end);
    const auto values = load_partial(d, x + end, rest);
    if constexpr (kIsProduct) return hn::Mul(values, load_partial(d, y + end, rest));
    return values;
  };
  HWY_ALIGN T lanes[kGap];
  for (int64_t row = 0; row < rows; ++row, x += extent, y += extent) {
    auto tail = identity;
    if (rest != 0) tail = hn::IfThenElse(in_rest, load_rest(rows - row), identity);
    for (int64_t j = 0; j < kGap; j += lanes_of(d)) {
      auto p0 = identity, p1 = identity, p2 = identity, p3 = identity;
      [[maybe_unused]] auto p4 = identity, p5 = identity, p6 = identity, p7 = identity;
      // Stops at the first vector for which `take` is false.
      const auto take_each = [&](int64_t i, const auto& take) {
        const bool goes_on =
            take(p0, i) && take(p1, i + kGap) && take(p2, i + 2 * kGap) && take(p3, i + 3 * kGap);
        if constexpr (kHasEight) {
          return goes_on && take(p4, i + 4 * kGap) && take(p5, i + 5 * kGap) &&
                 take(p6, i + 6 * kGap) && take(p7, i + 7 * kGap);
        }
        return goes_on;
      };
      for (int64_t i = j; i < whole; i += kReduceLanes) {
        if constexpr (kIsOnePass && !kIsProduct) prefetch_ahead<kReduceLanes>(x + i);
        take_each(i, [&](auto& partial, int64_t at) {
          partial = Op::apply(partial, load(at));
          return true;
        });
      }
      take_each(whole + j, [&](auto& partial, int64_t at) {
        if (at < end) partial = Op::apply(partial, load(at));
        if (at == end) partial = Op::apply(partial, tail);
        return at < end;
      });
      if constexpr (kHasEight) {
        p0 = Op::apply(p0, p4);
        p1 = Op::apply(p1, p5);
        p2 = Op::apply(p2, p6);
        p3 = Op::apply(p3, p7);
      }
      const auto folded = Op::apply(Op::apply(p0, p2), Op::apply(p1, p3));
      if constexpr (kIsOnePass) {
        results[row] = fold_vector<Op>(d, folded);
      } else {
        hn::StoreU(folded, d, lanes + j);
      }
    }
    if constexpr (!kIsOnePass) {
      fold_in_memory<Op, kGap / 2>(lanes);
      results[row] = lanes[0];
    }
  }
}

template <class T, class Op>
[[gnu::flatten]] HWY_NOINLINE void reduce_rows(const std::byte* source, int64_t rows,
                                               int64_t extent, std::byte* results) {
  const T* values = reinterpret_cast<const T*>(source);
  reduce_each_row<T, Op, false>(values, values, rows, extent, reinterpret_cast<T*>(results));
}

template <class T>
[[gnu::flatten]] void dot_rows(const std::byte* a, const std::byte* b, int64_t rows, int64_t extent,
                               std::byte* results) {
  reduce_each_row<T, Sum<T>, true>(reinterpret_cast<const T*>(a), reinterpret_cast<const T*>(b),
                                   rows, extent, reinterpret_cast<T*>(results));
}

// The exact float min or max takes three to six instructions. This takes two: the loose one, and a
// sum that shows a NaN. A row is done again exactly if that is NaN, or if the other zero might win.
template <class T, bool kIsMax>
[[gnu::flatten]] void extreme_rows(const std::byte* source, int64_t rows, int64_t extent,
                                   std::byte* results) {
  using Loose = LooseExtreme<T, kIsMax>;
  constexpr auto kExactly = reduce_rows<T, Extreme<T, kIsMax>>;
  const hn::CappedTag<T, kStripLanes<T>> d;
  const int64_t lanes = lanes_of(d);
  if (extent < lanes) return kExactly(source, rows, extent, results);
  const int64_t last = extent - lanes;
  for (int64_t row = 0; row < rows; ++row, source += extent * sizeof(T), results += sizeof(T)) {
    const T* x = reinterpret_cast<const T*>(source);
    auto best = hn::LoadU(d, x + last);
    auto total = best;
    const auto take_four = [&](const T* from, auto& some_best, auto& some_total) {
      const auto a = hn::LoadU(d, from);
      const auto b = hn::LoadU(d, from + lanes);
      const auto c = hn::LoadU(d, from + 2 * lanes);
      const auto e = hn::LoadU(d, from + 3 * lanes);
      some_best = Loose::apply(Loose::apply(a, b), Loose::apply(c, e));
      some_total = hn::Add(hn::Add(a, b), hn::Add(c, e));
    };
    int64_t i = 0;
    for (; i + 7 * lanes <= last; i += 8 * lanes) {
      prefetch_ahead<8 * kStripLanes<T>>(x + i);
      auto lower = best, upper = best, lower_total = best, upper_total = best;
      take_four(x + i, lower, lower_total);
      take_four(x + i + 4 * lanes, upper, upper_total);
      best = Loose::apply(best, Loose::apply(lower, upper));
      total = hn::Add(total, hn::Add(lower_total, upper_total));
    }
    for (; i < last; i += lanes) {
      best = Loose::apply(best, hn::LoadU(d, x + i));
      total = hn::Add(total, hn::LoadU(d, x + i));
    }
    const T value = fold_vector<Loose>(d, best);
    *reinterpret_cast<T*>(results) = value;
    const bool zero_might_lose = value == 0 && (__builtin_signbit(value) != 0) == kIsMax;
    if (HWY_UNLIKELY(zero_might_lose || !hn::AllFalse(d, hn::IsNaN(total)))) {
      kExactly(source, 1, extent, results);
    }
  }
}

}  // namespace MIND_SIMD_NAMESPACE
}  // namespace mind::cpu
