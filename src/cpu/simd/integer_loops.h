// The inner loops of the integer products, over the panels of cpu/quantized/panels.h. Strides and
// offsets are in bytes. See docs/internals/kernels.md.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/dtype.h"
#include "cpu/isa.h"

namespace mind::cpu::quantized {

// Every instruction set's panels have at most this many columns.
inline constexpr int64_t kMostPanelColumns = 64;

// Rows of activations. Row i has `run_count` runs of `run_words` words, and run r lies at
// `data + rows[i] + runs[r * run_step]`. A null `rows` stands for the multiples of `row_stride`.
struct Activations {
  const std::byte* data;
  const int64_t* rows;
  int64_t row_stride;
  const int64_t* runs;
  int64_t run_count;
  int64_t run_step;
  int64_t run_words;
};

struct Panel {
  const std::byte* data;
  int64_t width;  // In columns.
  int64_t row_bytes;
  const std::byte* ahead;  // What to prefetch meanwhile, `ahead_step` bytes for each word.
  int64_t ahead_step;
};

// One value, or one for each column of the panel. It may be null.
struct Parameter {
  const std::byte* data;
  bool is_one;
};

// What turns sums of the bytes as they are into results.
struct Requantization {
  const std::byte* column_sums;  // Null if the activations have no zero point.
  int32_t activation_zero;
  const int32_t* row_sums;  // Less that zero point. Null if the weights have none.
  Parameter weight_zeros;   // Bytes, which are signed once they are xored with `flip`.
  uint8_t flip;
  Parameter offset, scale, bias, result_zero;
  bool relu;
  DType result;
};

// Rows that have been rounded to i8, block by block.
struct RoundedRows {
  struct Block {
    float scale;
    int32_t offset;  // The sum of its bytes, times `RoundedFormat::sum_factor`.
  };
  std::byte* data;
  int64_t row_stride;
  Block* blocks;
  int64_t block_count;  // In a row.
};

struct RoundedFormat {
  int64_t terms;
  int64_t block;
  int bits;  // Of the weights, which decide the order of the bytes.
  int32_t sum_factor;
};

// The parameters of a panel's blocks.
struct PanelScales {
  const std::byte* scales;
  bool are_half;
  const std::byte* zero_points;  // Unsigned, or null.
  int32_t zero_shift;            // Takes them to the weights' signedness.
};

// Sums are written in rows of `panel_columns`.
struct IntegerLoops {
  const char* name;
  int64_t lanes;
  int64_t panel_columns;
  int64_t tile_rows;
  // VNNI multiplies unsigned by signed bytes, and the others take both signed. x86 without it
  // takes activations of 16 bits, so that a word of them is twice as long.
  bool mixes_signs;
  int64_t activation_word_bytes;

  // Copies `rows` rows of `count` bytes into whole words, xored with `flip`. `zero` is the zero
  // point after that: it fills the last word, and words of 16 bits are centred on it.
  void (*convert)(const std::byte* from, int64_t rows, int64_t count, uint8_t flip, int32_t zero,
                  bool widens, std::byte* to);
  void (*multiply)(const Activations& left, int64_t rows, const Panel& panel, int32_t* sums);
  // Each of the taps, which are the runs, has an unsigned byte for each column. `weights` are the
  // rows of `centre_taps`.
  void (*multiply_lanewise)(const Activations& left, int64_t rows, const Panel& weights,
                            int32_t* sums);
  // A row of i32s for each row of bytes less their zero points, and one more of their sums.
  void (*centre_taps)(const std::byte* bytes, int64_t taps, int64_t width, int64_t columns,
                      const Requantization& how, int32_t* to);
  void (*finish)(const int32_t* sums, int64_t rows, int64_t columns, const Requantization& how,
                 std::byte* result, int64_t result_stride);

  void (*round_rows)(const float* from, int64_t rows, const RoundedFormat& format,
                     const RoundedRows& to);
  void (*multiply_blocks)(const RoundedRows& left, int64_t rows, const RoundedFormat& format,
                          const Panel& panel, const PanelScales& scales, float* totals);
  void (*store_totals)(const float* totals, int64_t rows, int64_t columns, const std::byte* bias,
                       bool relu, std::byte* result, int64_t result_stride);
};

// Not for instruction sets whose vectors have no fixed size.
template <Isa>
const IntegerLoops& integer_loops(bool uses_dot_product);

}  // namespace mind::cpu::quantized
