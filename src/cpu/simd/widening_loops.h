// Turns the panels of cpu/quantized/panels.h into f32 weights.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/isa.h"

namespace mind::cpu::quantized {

// Integers are unsigned.
enum class Encoding : uint8_t { kF16, kBF16, kBytes, kNibbles };

constexpr int64_t terms_in_word(Encoding encoding) {
  return encoding == Encoding::kNibbles ? 8 : encoding == Encoding::kBytes ? 4 : 2;
}

// The terms from `first`, which starts a word, of a panel of `width` columns.
struct NarrowPanel {
  Encoding encoding;
  const std::byte* words;
  int64_t width;
  int64_t first;
  int64_t count;
  int64_t block;
  const std::byte* scales;
  bool are_half;
  const std::byte* zero_points;  // If null, `zero_point` serves all.
  int32_t zero_point;
};

struct WideningLoops {
  // Writes whole words of terms, as a float product's panels of `panel_columns` that lie
  // `panel_stride` floats apart.
  void (*widen)(const NarrowPanel& from, int64_t panel_columns, int64_t panel_stride, float* to);
  // One chain for each column, of a row whose terms fill whole words.
  void (*multiply_row)(const NarrowPanel& from, const float* row, float* sums);
};

template <Isa>
WideningLoops widening_loops();

}  // namespace mind::cpu::quantized
