// Register tiles of integer sums.
#pragma once

#include <utility>

#include "cpu/simd/byte_dot.h"
#include "cpu/simd/element_casts.h"
#include "cpu/simd/integer_loops.h"
#include "cpu/simd/unrolled.h"

namespace mind::cpu::quantized {
inline namespace MIND_SIMD_NAMESPACE {

using Floats = hn::ScalableTag<float>;
using gemm::load;

inline constexpr int64_t kLanes = hn::MaxLanes(Ints());
inline constexpr int64_t kVectorBytes = 4 * kLanes;
inline constexpr int64_t kPanelColumns = kPanelVectors * kLanes;
static_assert(kPanelColumns <= kMostPanelColumns);

HWY_INLINE Vector widen_bytes(const std::byte* from) {
  return hn::PromoteTo(Ints(), load(hn::Rebind<uint8_t, Ints>(), from));
}

// Where a tile starts.
struct Corner {
  int64_t row;
  int64_t column;
  const std::byte* ahead;
};

template <int kRows, int kVectors>
HWY_INLINE void look_ahead(const std::byte*& ahead, int64_t step) {
  // A tile of few rows takes all of the panel in one pass, and waits for memory.
  MIND_EACH(line, kRows <= 2 ? (kVectors * kVectorBytes + 63) / 64 : 1,
            __builtin_prefetch(ahead + line * 64, 0, 2));
  ahead += step;
}

template <class Dot, int kRows, int kVectors>
HWY_INLINE void add_word(Vector (&sums)[kRows][kVectors], const std::byte* const (&left)[kRows],
                         int64_t at, const auto& words_at) {
  typename Dot::Weights weights[kVectors];
  MIND_EACH(v, kVectors, weights[v] = Dot::unpack(words_at(v)));
  MIND_EACH(r, kRows, const auto terms = Dot::broadcast(left[r] + at);
            MIND_EACH(v, kVectors, sums[r][v] = Dot::add(sums[r][v], terms, weights[v])));
}

HWY_INLINE const std::byte* row_of(const Activations& left, int64_t row) {
  return left.data + (left.rows != nullptr ? left.rows[row] : row * left.row_stride);
}

template <class Dot>
struct SumTiles {
  static constexpr int kMostRows = Dot::kRows;
  const Activations& left;
  const Panel& panel;
  int32_t* results;

  template <int kRows, int kVectors>
  static void compute(const SumTiles& work, Corner& corner) {
    const std::byte* rows[kRows];
    Vector sums[kRows][kVectors];
    MIND_EACH(r, kRows, rows[r] = row_of(work.left, corner.row + r);
              gemm::hide_from_optimiser(rows[r]);
              MIND_EACH(v, kVectors, sums[r][v] = hn::Zero(Ints())));
    const std::byte* words = work.panel.data + corner.column * 4;
    const std::byte* ahead = corner.ahead;
    const int64_t row_bytes = work.panel.row_bytes;
    const int64_t ahead_step = work.panel.ahead_step;
    int64_t run = 0;
    do {
      int64_t at = work.left.runs[run * work.left.run_step];
      const int64_t end = at + work.left.run_words * Dot::kTermBytes;
      do {
        asm("" : "+r"(at));  // Or each row's address takes an addition of its own.
        add_word<Dot>(sums, rows, at,
                      [&](int v) { return load(Ints(), words + v * kVectorBytes); });
        look_ahead<kRows, kVectors>(ahead, ahead_step);
        words += row_bytes;
      } while ((at += Dot::kTermBytes) != end);
    } while (++run != work.left.run_count);
    corner.ahead = ahead;
    int32_t* const first = work.results + corner.row * kPanelColumns + corner.column;
    MIND_EACH(r, kRows,
              MIND_EACH(v, kVectors,
                        hn::StoreU(sums[r][v], Ints(), first + r * kPanelColumns + v * kLanes)));
  }
};

struct LanewiseTiles {
  static constexpr int kMostRows = 4;
  const Activations& left;
  const Panel& panel;
  int32_t* results;

  template <int kRows, int kVectors>
  static void compute(const LanewiseTiles& work, Corner& corner) {
    const std::byte* rows[kRows];
    Vector sums[kRows][kVectors];
    MIND_EACH(r, kRows, rows[r] = row_of(work.left, corner.row + r) + corner.column;
              MIND_EACH(v, kVectors, sums[r][v] = hn::Zero(Ints())));
    const std::byte* weights = work.panel.data + corner.column * 4;
    for (int64_t tap = 0; tap < work.left.run_count; ++tap, weights += work.panel.row_bytes) {
      const int64_t at = work.left.runs[tap];
      MIND_EACH(v, kVectors, const Vector weight = load(Ints(), weights + v * kVectorBytes);
                MIND_EACH(r, kRows,
                          sums[r][v] = add_product(
                              sums[r][v], widen_bytes(rows[r] + at + v * kLanes), weight)));
    }
    int32_t* const first = work.results + corner.row * kPanelColumns + corner.column;
    MIND_EACH(r, kRows,
              MIND_EACH(v, kVectors,
                        hn::StoreU(sums[r][v], Ints(), first + r * kPanelColumns + v * kLanes)));
  }
};

// Keeps the compiler from reordering a tile's steps, for which it has no registers.
template <class V>
HWY_INLINE V in_order(V vector) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR
  asm volatile("" : "+v"(vector.raw));
#endif
  return vector;
}

// Each sum of a block starts with what the weights' zero point takes from it.
template <int kRows, int kVectors>
HWY_INLINE void start_block(Vector (&sums)[kRows][kVectors], const RoundedRows::Block* blocks,
                            int64_t block_stride, const PanelScales& scales, int64_t place) {
  MIND_EACH(r, kRows, const Vector offset = hn::Set(Ints(), blocks[r * block_stride].offset);
            MIND_EACH(v, kVectors, sums[r][v] = offset));
  if (scales.zero_points == nullptr) [[likely]]
    return;
  MIND_EACH(v, kVectors,
            const Vector zero = hn::Sub(widen_bytes(scales.zero_points + place + v * kLanes),
                                        hn::Set(Ints(), scales.zero_shift));
            MIND_EACH(r, kRows, sums[r][v] = in_order(hn::Mul(sums[r][v], zero))));
}

// Scales a block's sums, and adds them to their totals.
template <int kRows, int kVectors>
HWY_INLINE void add_block(Vector (&sums)[kRows][kVectors], const RoundedRows::Block* blocks,
                          int64_t block_stride, const PanelScales& scales, int64_t place,
                          float* totals) {
  const Floats d;
  hn::Vec<Floats> factors[kVectors];
  const std::byte* const own = scales.scales + place * (scales.are_half ? 2 : 4);
  if (scales.are_half) {
    const hn::Rebind<uint16_t, Ints> halves;
    MIND_EACH(v, kVectors,
              factors[v] = widen_to_float<Half>(d, load(halves, own + v * kLanes * 2)));
  } else {
    MIND_EACH(v, kVectors, factors[v] = load(d, own + v * kVectorBytes));
  }
  if constexpr (kRows <= 2) {
    constexpr int64_t kScaleBytesAhead = 1024;
    MIND_EACH(line, (kVectors * kVectorBytes + 63) / 64,
              __builtin_prefetch(own + kScaleBytesAhead + line * 64, 0, 2));
  }
  MIND_EACH(r, kRows, const auto scale = hn::Set(d, blocks[r * block_stride].scale); MIND_EACH(
                v, kVectors, float* const total = totals + r * kPanelColumns + v * kLanes;
                const auto term = hn::Mul(hn::ConvertTo(d, sums[r][v]), hn::Mul(scale, factors[v]));
                hn::StoreU(in_order(hn::Add(hn::LoadU(d, total), term)), d, total)));
}

// The totals stay in the first-level cache, which leaves all the registers to the sums.
template <class Dot, int kBits>
struct BlockTiles {
  static constexpr int kMostRows = Dot::kRows;
  static constexpr int64_t kWordTerms = 32 / kBits;
  const RoundedRows& left;
  const RoundedFormat& format;
  const Panel& panel;
  const PanelScales& scales;
  float* results;

  template <int kRows, int kVectors>
  static void compute(const BlockTiles& work, Corner& corner) {
    constexpr int64_t kStep = Dot::kTermBytes * kWordTerms / 4;
    const std::byte* rows[kRows];
    MIND_EACH(r, kRows, rows[r] = work.left.data + (corner.row + r) * work.left.row_stride;
              gemm::hide_from_optimiser(rows[r]));
    const int64_t count = work.left.block_count;
    const RoundedRows::Block* block = work.left.blocks + corner.row * count;
    const std::byte* words = work.panel.data + corner.column * 4;
    const std::byte* ahead = corner.ahead;
    float* const totals = work.results + corner.row * kPanelColumns + corner.column;
    const int64_t row_bytes = work.panel.row_bytes;
    const int64_t ahead_step = work.panel.ahead_step;
    const int64_t block_bytes = (work.format.block + kWordTerms - 1) / kWordTerms * kStep;
    const int64_t last = (work.format.terms + kWordTerms - 1) / kWordTerms * kStep;
    MIND_EACH(r, kRows,
              MIND_EACH(v, kVectors,
                        hn::StoreU(hn::Zero(Floats()), Floats(),
                                   totals + r * kPanelColumns + v * kLanes)));
    for (int64_t at = 0, place = corner.column; at != last; ++block, place += work.panel.width) {
      Vector sums[kRows][kVectors];
      start_block(sums, block, count, work.scales, place);
      const int64_t end = HWY_MIN(at + block_bytes, last);
      do {
        asm("" : "+r"(at));
        const auto word = [&](int v) { return load(Ints(), words + v * kVectorBytes); };
        if constexpr (kBits == 4) {
          const Vector mask = hn::Set(Ints(), 0x0f0f0f0f);
          add_word<Dot>(sums, rows, at, [&](int v) { return hn::And(word(v), mask); });
          gemm::hide_from_optimiser(words);  // There are no registers to keep the words in.
          add_word<Dot>(sums, rows, at + 4,
                        [&](int v) { return hn::And(hn::ShiftRight<4>(word(v)), mask); });
        } else {
          add_word<Dot>(sums, rows, at, word);
        }
        look_ahead<kRows, kVectors>(ahead, ahead_step);
        words += row_bytes;
      } while ((at += kStep) != end);
      add_block(sums, block, count, work.scales, place, totals);
    }
    corner.ahead = ahead;
  }
};

template <int kVectors, class Tiles, int... kRow>
void cover_columns(const Tiles& work, int64_t rows, Corner& corner,
                   std::integer_sequence<int, kRow...> /*heights*/) {
  static constexpr void (*kTiles[])(const Tiles&,
                                    Corner&) = {Tiles::template compute<kRow + 1, kVectors>...};
  constexpr int64_t kMost = sizeof...(kRow);
  for (corner.row = 0; corner.row < rows;) {
    // A very low tile is slow, so the last two share their rows evenly.
    const int64_t left = rows - corner.row;
    const int64_t height = left <= kMost ? left : left < 2 * kMost ? left - left / 2 : kMost;
    kTiles[height - 1](work, corner);
    corner.row += height;
  }
}

template <int kVectors = kPanelVectors, class Tiles>
void cover(const Tiles& work, int64_t rows, int64_t column = 0) {
  if (work.panel.width - column >= kVectors * kLanes) {
    Corner corner{0, column, work.panel.ahead};
    cover_columns<kVectors>(work, rows, corner,
                            std::make_integer_sequence<int, Tiles::kMostRows>());
    column += kVectors * kLanes;
  }
  if constexpr (kVectors > 1) cover<kVectors / 2>(work, rows, column);
}

}  // namespace MIND_SIMD_NAMESPACE
}  // namespace mind::cpu::quantized
