#include "cpu/simd/widening_loops.h"

#include <utility>

#include "cpu/simd/element_casts.h"
#include "cpu/simd/fused_multiply_add.h"
#include "cpu/simd/gemm_vector.h"

namespace mind::cpu::quantized {
inline namespace MIND_SIMD_NAMESPACE {
namespace {

using gemm::load;
using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;
using Ints = hn::RebindToSigned<Floats>;
using Weights = hn::Vec<Floats>;

// One vector of columns takes this many terms before the next has its turn. So the panel is read
// nearly in order, and the chains of neighbouring vectors overlap.
constexpr int64_t kTermsAtOnce = 16;
constexpr int64_t kBytesAhead = 4096;

template <Encoding kEncoding, int kTerm>
HWY_INLINE Weights decode(hn::Vec<Words> word, Weights zero, Weights scale) {
  if constexpr (kEncoding == Encoding::kBF16) {
    return hn::BitCast(Floats(), kTerm == 0 ? hn::ShiftLeft<16>(word)
                                            : hn::And(word, hn::Set(Words(), 0xffff0000)));
  } else if constexpr (kEncoding == Encoding::kF16) {
    return widen_to_float<Half>(Floats(),
                                hn::TruncateTo(hn::Rebind<uint16_t, Floats>(),
                                               kTerm == 0 ? word : hn::ShiftRight<16>(word)));
  } else {
    constexpr int kBits = kEncoding == Encoding::kBytes ? 8 : 4;
    if constexpr (kTerm > 0) word = hn::ShiftRight<kTerm * kBits>(word);
    if constexpr ((kTerm + 1) * kBits < 32)
      word = hn::And(word, hn::Set(Words(), (1 << kBits) - 1));
    return hn::Mul(hn::Sub(hn::ConvertTo(Floats(), hn::BitCast(Ints(), word)), zero), scale);
  }
}

// With kIsRow, `to` holds the sums.
template <Encoding kEncoding, bool kIsRow, int... kTerm>
HWY_INLINE void walk(const NarrowPanel& from, const float* row, int64_t panel_columns,
                     int64_t panel_stride, float* to,
                     std::integer_sequence<int, kTerm...> /*terms*/) {
  constexpr int64_t kTerms = sizeof...(kTerm);
  const Floats d;
  const int64_t width = from.width;
  const std::byte* words = from.words + from.first / kTerms * width * 4;
  int64_t place = from.first / from.block * width;
  int64_t block_end = from.block - from.first % from.block;
  for (int64_t done = 0; done < from.count;) {
    const int64_t end = HWY_MIN(done + kTermsAtOnce, HWY_MIN(block_end, from.count));
    float* target = to + done * panel_columns;
    for (int64_t column = 0; column < width; column += gemm::lanes_of(d)) {
      Weights zero = hn::Set(d, static_cast<float>(from.zero_point));
      Weights scale = zero;
      if constexpr (kTerms > 2) {
        if (from.zero_points != nullptr)
          zero = hn::ConvertTo(d, hn::PromoteTo(Ints(), load(hn::Rebind<uint8_t, Floats>(),
                                                             from.zero_points + place + column)));
        scale = from.are_half ? widen_to_float<Half>(d, load(hn::Rebind<uint16_t, Floats>(),
                                                             from.scales + (place + column) * 2))
                              : load(d, from.scales + (place + column) * 4);
      }
      const std::byte* source = words + column * 4;
      Weights sum = kIsRow && done > 0 ? hn::LoadU(d, to + column) : hn::Zero(d);
      float* next = target + (column & (panel_columns - 1));
      for (int64_t term = done; term < end; term += kTerms, source += width * 4) {
        const auto word = load(Words(), source);
        __builtin_prefetch(source + kBytesAhead, 0, 2);
        if constexpr (kIsRow) {
          ((sum = fused_multiply_add(d, hn::Set(d, row[term + kTerm]),
                                     decode<kEncoding, kTerm>(word, zero, scale), sum)),
           ...);
        } else {
          ((hn::StoreU(decode<kEncoding, kTerm>(word, zero, scale), d, next),
            next += panel_columns),
           ...);
        }
      }
      if constexpr (kIsRow) hn::StoreU(sum, d, to + column);
      if (((column + gemm::lanes_of(d)) & (panel_columns - 1)) == 0) target += panel_stride;
    }
    words += (end - done) / kTerms * width * 4;
    done = end;
    if (end != block_end) continue;
    block_end += from.block;
    place += width;
  }
}

template <bool kIsRow>
void walk_any(const NarrowPanel& given, const float* row, int64_t panel_columns,
              int64_t panel_stride, float* to) {
  const NarrowPanel from = given;
  const auto as = [&]<Encoding kEncoding>() {
    walk<kEncoding, kIsRow>(from, row, panel_columns, panel_stride, to,
                            std::make_integer_sequence<int, terms_in_word(kEncoding)>());
  };
  switch (from.encoding) {
    case Encoding::kF16: return as.template operator()<Encoding::kF16>();
    case Encoding::kBF16: return as.template operator()<Encoding::kBF16>();
    case Encoding::kBytes: return as.template operator()<Encoding::kBytes>();
    case Encoding::kNibbles: return as.template operator()<Encoding::kNibbles>();
  }
}

void widen(const NarrowPanel& from, int64_t panel_columns, int64_t panel_stride, float* to) {
  walk_any<false>(from, nullptr, panel_columns, panel_stride, to);
}

void multiply_row(const NarrowPanel& from, const float* row, float* sums) {
  walk_any<true>(from, row, 0, 0, sums);
}

}  // namespace
}  // namespace MIND_SIMD_NAMESPACE

template <>
WideningLoops widening_loops<kThisIsa>() {
  return {widen, multiply_row};
}

}  // namespace mind::cpu::quantized
