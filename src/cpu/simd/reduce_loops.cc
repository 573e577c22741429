#include "cpu/simd/reduce_loops.h"

#include "cpu/simd/reduce_ops.h"
#include "cpu/simd/reduce_rows.h"
#include "cpu/simd/strips.h"

namespace mind::cpu {
namespace {

// Stores `vector(d, row, column)` all over the result. A row's last vector steps back over the one
// before it, and is computed first, because the result may be an operand.
template <class T, class Vector>
HWY_INLINE void store_rows(ResultRows result, int64_t rows, int64_t width, const Vector& vector) {
  with_widest_vector<T>(width, [&](auto d) {
    const int64_t last = width - lanes_of(d);
    T* to = reinterpret_cast<T*>(result.first);
    for (int64_t row = 0; row < rows; ++row, to += result.stride) {
      const auto tail = vector(d, row, last);
      if constexpr (kIsWidest<decltype(d)>) {
        for (int64_t i = 0; i < last; i += lanes_of(d)) hn::StoreU(vector(d, row, i), d, to + i);
      } else if constexpr (hn::MaxLanes(decltype(d)()) > 1) {
        if (last != 0) hn::StoreU(vector(d, row, 0), d, to);
      }
      hn::StoreU(tail, d, to + last);
    }
  });
}

template <class D>
HWY_INLINE hn::Vec<D> load_at(D d, SourceRows source, int64_t row, int64_t column) {
  return hn::LoadU(
      d, reinterpret_cast<const hn::TFromD<D>*>(source.first) + row * source.stride + column);
}

template <class T, class Op>
[[gnu::flatten]] HWY_NOINLINE void combine(SourceRows a, SourceRows b, ResultRows result,
                                           int64_t rows, int64_t width) {
  store_rows<T>(result, rows, width, [=](auto d, int64_t row, int64_t i) {
    return Op::apply(load_at(d, a, row, i), load_at(d, b, row, i));
  });
}

template <class T, class Op>
[[gnu::flatten]] void combine_four(const SourceRows* sources, ResultRows result, int64_t rows,
                                   int64_t width) {
  const SourceRows four[] = {sources[0], sources[1], sources[2], sources[3]};
  store_rows<T>(result, rows, width, [&](auto d, int64_t row, int64_t i) {
    return combine_tree<Op>(d, [&](auto op) {
      return op.apply(op.apply(load_at(d, four[0], row, i), load_at(d, four[1], row, i)),
                      op.apply(load_at(d, four[2], row, i), load_at(d, four[3], row, i)));
    });
  });
}

template <class T, class Op>
[[gnu::flatten]] void accumulate(SourceRows source, int64_t rows, int64_t width,
                                 std::byte* result) {
  // A chunk's 16 rows of one lane take three passes. More at once would overfill a cache set.
  constexpr int64_t kRowsAtOnce = 5;
  const int64_t stride = source.stride;
  const T* totals = reinterpret_cast<const T*>(source.first);
  T* sums = reinterpret_cast<T*>(result);
  int64_t row = 1;
  for (; row + kRowsAtOnce <= rows; row += kRowsAtOnce, totals = sums) {
    const T* values = reinterpret_cast<const T*>(source.first) + row * stride;
    for_strips<T>(0, width, [=](auto d, int64_t first, int64_t last) {
      for (int64_t i = first; i < last; i += lanes_of(d)) {
        const auto total = combine_tree<Op>(d, [&](auto op) {
          auto some = op.apply(hn::LoadU(d, totals + i), hn::LoadU(d, values + i));
          some = op.apply(some, hn::LoadU(d, values + stride + i));
          some = op.apply(some, hn::LoadU(d, values + 2 * stride + i));
          some = op.apply(some, hn::LoadU(d, values + 3 * stride + i));
          return op.apply(some, hn::LoadU(d, values + 4 * stride + i));
        });
        hn::StoreU(total, d, sums + i);
      }
    });
  }
  for (; row < rows; ++row, totals = sums) {
    combine<T, Op>({reinterpret_cast<const std::byte*>(totals)},
                   {source.first + row * stride * sizeof(T)}, {result}, 1, width);
  }
}

template <class T>
[[gnu::flatten]] int64_t find(const std::byte* source, int64_t extent, const std::byte* best) {
  const T* values = reinterpret_cast<const T*>(source);
  int64_t position = 0;
  with_widest_vector<T>(extent, [&](auto d) {
    const auto wanted = hn::Set(d, *reinterpret_cast<const T*>(best));
    int64_t next = 0;
    // Unless the best is a NaN, there is none.
    if (kIsWidest<decltype(d)> && hn::AllTrue(d, hn::Eq(wanted, wanted))) {
      const auto is_at = [&](int64_t vector) {
        return hn::Eq(hn::LoadU(d, values + next + vector * lanes_of(d)), wanted);
      };
      while (next + 4 * lanes_of(d) <= extent &&
             hn::AllFalse(d, hn::Or(hn::Or(is_at(0), is_at(1)), hn::Or(is_at(2), is_at(3))))) {
        next += 4 * lanes_of(d);
      }
    }
    for (; next < extent; next += lanes_of(d)) {
      const int64_t first = HWY_MIN(next, extent - lanes_of(d));
      const auto value = hn::LoadU(d, values + first);
      auto matches = hn::Eq(value, wanted);
      if constexpr (kIsFloat<T>) matches = hn::Or(matches, hn::IsNaN(value));
      if (hn::AllFalse(d, matches)) continue;
      position = first + hn::FindFirstTrue(d, matches);
      return;
    }
  });
  return position;
}

template <class T, class Op>
void track(SourceRows source, int64_t first_row, int64_t rows, int64_t width, std::byte* best,
           std::byte* best_rows) {
  using Row = hwy::MakeUnsigned<T>;
  const T* values = reinterpret_cast<const T*>(source.first);
  T* bests = reinterpret_cast<T*>(best);
  Row* places = reinterpret_cast<Row*>(best_rows);
  for_strips<T>(0, width, [=](auto d, int64_t first, int64_t last) {
    const hn::RebindToUnsigned<decltype(d)> du;
    for (int64_t column = first; column < last; column += lanes_of(d)) {
      auto leader = hn::LoadU(d, (first_row == 0 ? values : bests) + column);
      auto place = first_row == 0 ? hn::Zero(du) : hn::LoadU(du, places + column);
      for (int64_t row = first_row == 0 ? 1 : 0; row < rows; ++row) {
        const auto value = hn::LoadU(d, values + row * source.stride + column);
        const auto better = Op::beats(value, leader);
        leader = hn::IfThenElse(better, value, leader);
        const auto here = hn::Set(du, static_cast<Row>(first_row + row));
        place = hn::IfThenElse(hn::RebindMask(du, better), here, place);
      }
      hn::StoreU(leader, d, bests + column);
      hn::StoreU(place, du, places + column);
    }
  });
}

template <class T, class Op>
constexpr ReduceLoops kValueLoops = {combine<T, Op>, accumulate<T, Op>, reduce_rows<T, Op>};

// Integers wrap and compare for equality alike, with or without a sign.
template <class T>
using Wrapping = std::conditional_t<kIsFloat<T>, T, hwy::MakeUnsigned<T>>;

template <class T, bool kIsMax, class Op = Extreme<T, kIsMax>>
constexpr ReduceLoops kExtremeLoops = {combine<T, Op>, accumulate<T, Op>, reduce_rows<T, Op>,
                                       find<Wrapping<T>>, track<T, Op>};

constexpr bool is_max(ReduceKind kind) {
  return kind == ReduceKind::kMax || kind == ReduceKind::kArgMax;
}

template <class T, class W = Wrapping<T>>
ReduceLoops loops_of(ReduceKind kind) {
  if (kind == ReduceKind::kProd) return kValueLoops<W, Prod<W>>;
  if (kind == ReduceKind::kSum) {
    ReduceLoops loops = kValueLoops<W, Sum<W>>;
    if constexpr (kIsFloat<T>) {
      loops.dot_rows = dot_rows<T>;
      loops.combine_four = combine_four<T, Sum<T>>;
    }
    return loops;
  }
  ReduceLoops loops = is_max(kind) ? kExtremeLoops<T, true> : kExtremeLoops<T, false>;
  if constexpr (kIsFloat<T> && kThisIsa != Isa::kScalar) {
    loops.reduce_rows = is_max(kind) ? extreme_rows<T, true> : extreme_rows<T, false>;
    loops.combine_four =
        is_max(kind) ? combine_four<T, Extreme<T, true>> : combine_four<T, Extreme<T, false>>;
  }
  return loops;
}

}  // namespace

template <>
ReduceLoops reduce_loops<kThisIsa>(ReduceKind kind, DType dtype) {
  switch (dtype) {
    case DType::kU32: return loops_of<uint32_t>(kind);
    case DType::kU64: return loops_of<uint64_t>(kind);
    case DType::kI32: return loops_of<int32_t>(kind);
    case DType::kI64: return loops_of<int64_t>(kind);
    case DType::kF32: return loops_of<float>(kind);
    case DType::kF64: return loops_of<double>(kind);
    default:
      return is_max(kind) ? kValueLoops<uint8_t, Extreme<uint8_t, true>>
                          : kValueLoops<uint8_t, Extreme<uint8_t, false>>;
  }
}

}  // namespace mind::cpu
