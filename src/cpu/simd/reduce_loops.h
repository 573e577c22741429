#pragma once

#include <cstddef>
#include <cstdint>

#include "base/scalar_op.h"
#include "cpu/isa.h"

namespace mind::cpu {

// The two constants of the order of a sum or product, as docs/reference/numerics.md gives it.
inline constexpr int64_t kReduceChunk = 1024;
inline constexpr int64_t kReduceLanes = 64;

// Rows that start `stride` elements apart.
template <class Byte>
struct StridedRows {
  Byte* first;
  int64_t stride = 0;
};
using SourceRows = StridedRows<const std::byte>;
using ResultRows = StridedRows<std::byte>;

// The loops for one dtype and kind. Those of an arg kind work on the values, as min or max.
struct ReduceLoops {
  // Element by element. A row of `result` may be the same row of an operand, or an earlier one.
  void (*combine)(SourceRows a, SourceRows b, ResultRows result, int64_t rows, int64_t width);

  // Combines two or more rows, one after another, into one.
  void (*accumulate)(SourceRows source, int64_t rows, int64_t width, std::byte* result);

  // Reduces each of `rows` dense rows as one chunk.
  void (*reduce_rows)(const std::byte* source, int64_t rows, int64_t extent, std::byte* results);

  // These two are for min and max in the dtypes of four and eight bytes.

  // The first position that holds a NaN or equals `*best`. There is one.
  int64_t (*find)(const std::byte* source, int64_t extent, const std::byte* best);

  // Keeps each column's best value, and its row as an unsigned integer of the same size. The rows
  // are numbered from `first_row`, and row 0 starts afresh.
  void (*track)(SourceRows source, int64_t first_row, int64_t rows, int64_t width, std::byte* best,
                std::byte* best_rows);

  // For float sums: `reduce_rows` of the rounded products of `a` and `b`.
  void (*dot_rows)(const std::byte* a, const std::byte* b, int64_t rows, int64_t extent,
                   std::byte* results);

  // For floats, or else null: (0 with 1) with (2 with 3). The result overlaps no source.
  void (*combine_four)(const SourceRows* sources, ResultRows result, int64_t rows, int64_t width);
};

// `dtype` is a compute dtype, and not bool for a sum or product.
template <Isa>
ReduceLoops reduce_loops(ReduceKind kind, DType dtype);
ReduceLoops reduce_loops(Isa isa, ReduceKind kind, DType dtype);

}  // namespace mind::cpu
