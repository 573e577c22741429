#include "cpu/simd/target.h"

#if !HWY_HAVE_SCALABLE

#include "cpu/simd/integer_tiles.h"

namespace mind::cpu::quantized {
inline namespace MIND_SIMD_NAMESPACE {
namespace {

using gemm::load_first;
using gemm::store;
using gemm::store_first;
using LaneBytes = hn::Rebind<uint8_t, Ints>;

// Swaps the two middle quarters of each eight bytes, or takes the even bytes of each eight first.
constexpr uint8_t kEvenHalvesFirst[8] = {0, 1, 4, 5, 2, 3, 6, 7};
constexpr uint8_t kEvenBytesFirst[8] = {0, 2, 4, 6, 1, 3, 5, 7};

// `count` is a multiple of 8.
void reorder_eights(std::byte* bytes, int64_t count, const uint8_t (&order)[8]) {
#if HWY_TARGET == HWY_SCALAR
  for (std::byte* eight = bytes; eight != bytes + count; eight += 8) {
    std::byte old[8];
    __builtin_memcpy(old, eight, 8);
    for (int i = 0; i < 8; ++i) eight[i] = old[order[i]];
  }
#else
  const hn::ScalableTag<uint8_t> d;
  uint64_t low;
  __builtin_memcpy(&low, order, 8);
  alignas(16) const uint64_t both[] = {low, low + 0x0808080808080808};
  const auto places = hn::BitCast(d, hn::LoadDup128(hn::ScalableTag<uint64_t>(), both));
  int64_t at = 0;
  for (; at + kVectorBytes <= count; at += kVectorBytes)
    store(d, hn::TableLookupBytes(load(d, bytes + at), places), bytes + at);
  if (at < count)
    store_first(d, hn::TableLookupBytes(load_first(d, bytes + at, count - at), places), bytes + at,
                count - at);
#endif
}

void convert(const std::byte* from, int64_t rows, int64_t count, uint8_t flip, int32_t zero,
             bool widens, std::byte* to) {
  if (count % 4 == 0) count *= std::exchange(rows, 1);
  const int64_t padded = (count + 3) & -4;
  const hn::ScalableTag<uint8_t> bytes;
  const hn::ScalableTag<int16_t> halves;
  for (int64_t row = 0; row < rows && !widens; ++row, from += count, to += padded) {
    int64_t at = 0;
    for (; at + gemm::lanes_of(bytes) <= count; at += gemm::lanes_of(bytes))
      store(bytes, hn::Xor(load(bytes, from + at), hn::Set(bytes, flip)), to + at);
    for (; at < padded; ++at)
      to[at] = at < count ? from[at] ^ std::byte{flip} : static_cast<std::byte>(zero);
  }
  if (!kIsX86 || !widens) return;
  auto* wide = reinterpret_cast<int16_t*>(to);
  const hn::Rebind<int8_t, decltype(halves)> narrow;
  for (int64_t row = 0; row < rows; ++row, from += count, wide += padded) {
    int64_t at = 0;
    for (; at + gemm::lanes_of(halves) <= count; at += gemm::lanes_of(halves)) {
      const auto terms = hn::PromoteTo(
          halves, hn::Xor(load(narrow, from + at), hn::Set(narrow, static_cast<int8_t>(flip))));
      hn::StoreU(hn::Sub(terms, hn::Set(halves, static_cast<int16_t>(zero))), halves, wide + at);
    }
    for (; at < padded; ++at)
      wide[at] = static_cast<int16_t>(
          at < count ? static_cast<int8_t>(from[at] ^ std::byte{flip}) - zero : 0);
  }
  reorder_eights(to, 2 * rows * padded, kEvenHalvesFirst);
}

template <class Dot>
void multiply(const Activations& left, int64_t rows, const Panel& panel, int32_t* sums) {
  cover(SumTiles<Dot>{left, panel, sums}, rows);
}

void multiply_lanewise(const Activations& left, int64_t rows, const Panel& weights, int32_t* sums) {
  cover(LanewiseTiles{left, weights, sums}, rows);
}

template <class D>
HWY_INLINE hn::Vec<D> values_of(D d, const Parameter& parameter, int64_t column, int64_t count,
                                hn::TFromD<D> if_absent) {
  if (parameter.data == nullptr) return hn::Set(d, if_absent);
  if (parameter.is_one) return hn::Set(d, *reinterpret_cast<const hn::TFromD<D>*>(parameter.data));
  return load_first(d, parameter.data + column * int64_t{sizeof if_absent}, count);
}

HWY_INLINE Vector signed_bytes(hn::Vec<LaneBytes> bytes, uint8_t flip) {
  const auto flipped = hn::Xor(bytes, hn::Set(LaneBytes(), flip));
  return hn::PromoteTo(Ints(), hn::BitCast(hn::Rebind<int8_t, Ints>(), flipped));
}

void centre_taps(const std::byte* bytes, int64_t taps, int64_t width, int64_t columns,
                 const Requantization& how, int32_t* to) {
  for (int64_t column = 0; column < columns; column += kLanes) {
    const int64_t count = HWY_MIN(kLanes, columns - column);
    const Vector zero =
        signed_bytes(values_of(LaneBytes(), how.weight_zeros, column, count, 0), how.flip);
    Vector sum = hn::Zero(Ints());
    for (int64_t at = column; at < taps * width; at += width) {
      const Vector tap = hn::Sub(signed_bytes(load(LaneBytes(), bytes + at), how.flip), zero);
      hn::StoreU(tap, Ints(), to + at);
      sum = hn::Add(sum, tap);
    }
    hn::StoreU(sum, Ints(), to + taps * width + column);
  }
}

template <class Result, bool kIsWhole>
HWY_INLINE void finish_vector(const int32_t* sums, int64_t rows, int64_t column, int64_t count,
                              const Requantization& how, std::byte* result, int64_t stride) {
  const Ints ints;
  const Floats floats;
  Vector offset = values_of(ints, how.offset, column, count, 0);
  if (how.column_sums != nullptr) {
    offset = hn::Sub(offset, hn::Mul(load(ints, how.column_sums + column * 4),
                                     hn::Set(ints, how.activation_zero)));
  }
  const int32_t* const row_sums = how.row_sums;
  const Vector zero =
      row_sums == nullptr
          ? offset
          : signed_bytes(values_of(LaneBytes(), how.weight_zeros, column, count, 0), how.flip);
  // These stand in for absent steps, and change no bit.
  const auto scale = values_of(floats, how.scale, column, count, 1.0F);
  const auto bias = values_of(floats, how.bias, column, count, -0.0F);
  const auto result_zero = values_of(floats, how.result_zero, column, count, 0.0F);
  const bool rectifies = how.relu;
  const auto write = [&](auto d, auto value) {
    kIsWhole ? store(d, value, result) : store_first(d, value, result, count);
  };
  result += column * int64_t{sizeof(Result)};
  if constexpr (sizeof(Result) == 1 && kIsWhole) {
    // Where no NaN can arise, adding a large number rounds, and leaves the integer in the low bits.
    const auto level =
        apply_op<ScalarOp::kRound>(floats, hn::Min(hn::Abs(result_zero), hn::Set(floats, 255)));
    const auto spoilt =
        hn::Add(hn::Mul(scale, hn::Zero(floats)), hn::Sub(hn::Abs(result_zero), level));
    if (row_sums == nullptr &&
        hn::AllTrue(floats, hn::Eq(hn::Add(spoilt, hn::Sub(bias, bias)), hn::Zero(floats)))) {
      auto low = hn::Sub(hn::Set(floats, std::numeric_limits<Result>::min()), result_zero);
      const auto high = hn::Sub(hn::Set(floats, std::numeric_limits<Result>::max()), result_zero);
      if (rectifies) low = hn::Max(low, hn::Zero(floats));
      const Vector added = hn::ConvertTo(ints, result_zero);
#pragma GCC unroll 2
      for (int64_t row = 0; row < rows; ++row, result += stride) {
        const Vector sum = hn::Add(hn::LoadU(ints, sums + row * kPanelColumns + column), offset);
        const auto value = hn::Add(hn::Mul(hn::ConvertTo(floats, sum), scale), bias);
        const auto rounded =
            hn::Add(hn::Min(hn::Max(value, low), high), hn::Set(floats, 0x1.8p23F));
        const hn::Rebind<Result, Ints> bytes;
        write(bytes, resize_integers(bytes, hn::Add(hn::BitCast(ints, rounded), added)));
      }
      return;
    }
  }
  for (int64_t row = 0; row < rows; ++row, result += stride) {
    Vector sum = hn::Add(hn::LoadU(ints, sums + row * kPanelColumns + column), offset);
    if (row_sums != nullptr) sum = hn::Sub(sum, hn::Mul(zero, hn::Set(ints, row_sums[row])));
    if constexpr (std::is_same_v<Result, int32_t>) {
      write(ints, sum);
    } else {
      auto value = hn::Add(hn::Mul(hn::ConvertTo(floats, sum), scale), bias);
      if (rectifies) value = gemm::relu(floats, value);
      if constexpr (std::is_same_v<Result, float>) {
        write(floats, value);
      } else {
        value = hn::Add(apply_op<ScalarOp::kRound>(floats, value), result_zero);
        write(hn::Rebind<Result, Ints>(), cast_lanes<Result, float>(floats, value));
      }
    }
  }
}

template <class Result>
HWY_NOINLINE void finish_as(const int32_t* sums, int64_t rows, int64_t columns,
                            const Requantization& how, std::byte* result, int64_t stride) {
  int64_t column = 0;
  for (; column + kLanes <= columns; column += kLanes)
    finish_vector<Result, true>(sums, rows, column, kLanes, how, result, stride);
  if (column < columns)
    finish_vector<Result, false>(sums, rows, column, columns - column, how, result, stride);
}

void finish(const int32_t* sums, int64_t rows, int64_t columns, const Requantization& how,
            std::byte* result, int64_t stride) {
  const auto as = how.result == DType::kI32   ? finish_as<int32_t>
                  : how.result == DType::kF32 ? finish_as<float>
                  : how.result == DType::kU8  ? finish_as<uint8_t>
                                              : finish_as<int8_t>;
  as(sums, rows, columns, how, result, stride);
}

// Calls `visit(position, lanes)` for each vector. Whole ones have a loop of their own.
HWY_INLINE void for_vectors(int64_t count, const auto& visit) {
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) visit(at, kLanes);
  if (at < count) visit(at, count - at);
}

// Magnitudes are compared as integers, so that a NaN is the largest.
HWY_INLINE float largest_magnitude(const std::byte* from, int64_t count) {
  const Ints ints;
  Vector most = hn::Zero(ints);
  for_vectors(
      count, [&](int64_t at, int64_t lanes) __attribute__((always_inline)) {
        const Vector bits =
            lanes == kLanes ? load(ints, from + at * 4) : load_first(ints, from + at * 4, lanes);
        most = hn::Max(most, hn::And(bits, hn::Set(ints, INT32_MAX)));
      });
  return hn::GetLane(hn::BitCast(Floats(), hn::MaxOfLanes(ints, most)));
}

// Gives the sum of the terms.
template <class Term>
HWY_INLINE int32_t round_block(const std::byte* from, int64_t count, float factor, std::byte* to) {
  const Ints ints;
  const Floats floats;
  Vector sum = hn::Zero(ints);
  for_vectors(
      count, [&](int64_t at, int64_t lanes) __attribute__((always_inline)) {
        const auto x = lanes == kLanes ? load(floats, from + at * 4)
                                       : load_first(floats, from + at * 4, lanes);
        const auto level = apply_op<ScalarOp::kRound>(floats, hn::Mul(x, hn::Set(floats, factor)));
        const auto numbers = hn::IfThenElseZero(hn::Eq(level, level), level);
        const Vector terms = truncate_in_range(
            ints, hn::Min(hn::Max(numbers, hn::Set(floats, -128)), hn::Set(floats, 127)));
        sum = hn::Add(sum, terms);
        const hn::Rebind<Term, Ints> narrow;
        store_first(narrow, resize_integers(narrow, terms), to + at * int64_t{sizeof(Term)}, lanes);
      });
  return hn::GetLane(hn::SumOfLanes(ints, sum));
}

// In two passes, so that no block waits for its own maximum and division.
template <class Term>
void round_row(const float* row, const RoundedFormat& format, RoundedRows::Block* blocks,
               std::byte* to) {
  const auto* const from = reinterpret_cast<const std::byte*>(row);
  const int64_t terms = format.terms;
  const int64_t size = format.block;
  RoundedRows::Block* block = blocks;
  for (int64_t first = 0; first < terms; first += size)
    block++->scale = largest_magnitude(from + first * 4, HWY_MIN(size, terms - first));
  for (int64_t first = 0; first < terms; first += size, ++blocks) {
    const float largest = blocks->scale;
    const int32_t sum = round_block<Term>(from + first * 4, HWY_MIN(size, terms - first),
                                          127 / largest, to + first * int64_t{sizeof(Term)});
    *blocks = {largest / 127, sum * format.sum_factor};
  }
}

template <bool kUsesDotProduct>
void round_rows(const float* from, int64_t rows, const RoundedFormat& format,
                const RoundedRows& to) {
  const bool widens = kIsX86 && !kUsesDotProduct && format.bits == 8;
  for (int64_t row = 0; row < rows; ++row, from += format.terms) {
    std::byte* const terms = to.data + row * to.row_stride;
    __builtin_memset(terms + to.row_stride - 8, 0, 8);
    (widens ? round_row<int16_t> : round_row<int8_t>)(from, format,
                                                      to.blocks + row * to.block_count, terms);
  }
  if (widens) reorder_eights(to.data, rows * to.row_stride, kEvenHalvesFirst);
  if (format.bits == 4) reorder_eights(to.data, rows * to.row_stride, kEvenBytesFirst);
}

template <class ByteDot, class HalfByteDot>
void multiply_blocks(const RoundedRows& left, int64_t rows, const RoundedFormat& format,
                     const Panel& panel, const PanelScales& scales, float* totals) {
  if (format.bits == 4)
    return cover(BlockTiles<HalfByteDot, 4>{left, format, panel, scales, totals}, rows);
  cover(BlockTiles<ByteDot, 8>{left, format, panel, scales, totals}, rows);
}

void store_totals(const float* totals, int64_t rows, int64_t columns, const std::byte* bias,
                  bool rectifies, std::byte* result, int64_t stride) {
  const Floats d;
  for (int64_t column = 0; column < columns; column += kLanes) {
    const int64_t count = HWY_MIN(kLanes, columns - column);
    const auto addend = values_of(d, {bias, false}, column, count, -0.0F);
    for (int64_t row = 0; row < rows; ++row) {
      const auto total = hn::Add(hn::LoadU(d, totals + row * kPanelColumns + column), addend);
      store_first(d, rectifies ? gemm::relu(d, total) : total, result + row * stride + column * 4,
                  count);
    }
  }
}

template <bool kUsesDotProduct, class Dot, class ByteDot, class HalfByteDot>
constexpr IntegerLoops kLoops{.name = kUsesDotProduct ? "dot product" : "plain",
                              .lanes = kLanes,
                              .panel_columns = kPanelColumns,
                              .tile_rows = Dot::kRows,
                              .mixes_signs = kIsX86&& kUsesDotProduct,
                              .activation_word_bytes = Dot::kTermBytes,
                              .convert = convert,
                              .multiply = multiply<Dot>,
                              .multiply_lanewise = multiply_lanewise,
                              .centre_taps = centre_taps,
                              .finish = finish,
                              .round_rows = round_rows<kUsesDotProduct>,
                              .multiply_blocks = multiply_blocks<ByteDot, HalfByteDot>,
                              .store_totals = store_totals};

}  // namespace
}  // namespace MIND_SIMD_NAMESPACE

template <>
const IntegerLoops& integer_loops<kThisIsa>(bool uses_dot_product) {
  if constexpr (!std::is_same_v<InstructionDot<true>, PortableDot>) {
    using WithUnsignedWeights = InstructionDot<kIsX86>;
    if (uses_dot_product)
      return kLoops<true, InstructionDot<false>, WithUnsignedWeights, WithUnsignedWeights>;
  }
  return kLoops<false, PlainDot, PlainDot, NibbleDot>;
}

}  // namespace mind::cpu::quantized

#endif
