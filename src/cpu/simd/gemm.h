// The inner loops of matmul and conv. Strides and offsets are in bytes. See
// docs/internals/kernels.md.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/dtype.h"
#include "cpu/isa.h"

namespace mind::cpu::gemm {

// The longest chain of fused multiply-adds. Changing it changes released bits.
inline constexpr int64_t kChainLength = 256;
// Addresses this far apart share a set of the first-level cache.
inline constexpr int64_t kCacheWay = 4096;

// Tiles take this many steps at once where the left operand's elements are consecutive.
inline constexpr int64_t kRunLength = 4;

// The operand that is read one element at a time: (i, k) lies at `data + rows[i] + steps[k]`. A
// null table stands for the multiples of the stride.
struct Left {
  const std::byte* data;
  int64_t row_stride;
  int64_t step_stride;
  const int64_t* rows;
  const int64_t* steps;
  bool has_runs;  // Whether each kRunLength entries of `steps` are of consecutive elements.
};

// The operand that is read a vector at a time, as panels of consecutive columns. The columns that
// do not fill a panel are the tail.
struct Right {
  const std::byte* data;
  int64_t panel_stride;
  int64_t step_stride;
  const std::byte* tail;
  int64_t tail_step_stride;
  const int64_t* steps;  // If not null, it replaces `step_stride`, and there is no tail.
};

// Rows of consecutive elements.
struct StridedRows {
  std::byte* data;
  int64_t stride;
};

// What happens to a finished sum, in this order.
struct Finish {
  bool add_to_result;
  const std::byte* bias;  // One for each column, or null.
  bool relu;
};

// One chain for each of rows x columns results.
struct Block {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Left left;
  Right right;

  StridedRows result;
  Finish finish;
  // What to prefetch meanwhile. If null, the next rows of the left operand are.
  const std::byte* needed_next;
  int64_t needed_next_bytes;
  // If not null, the chains go on from these sums. Only for whole, narrow panels.
  StridedRows earlier;
};

// A matrix with any strides.
struct Source {
  const std::byte* data;
  int64_t row_stride;
  int64_t column_stride;
};

// Whether a copied row ends at its last column, or is filled up to a whole vector with zeros.
enum class RowEnd : uint8_t { kExact, kPadded };

// In a lanewise product the left operand has an element for each column too, and they are
// consecutive: that is a depthwise convolution. It takes floats only.
enum class Form : uint8_t { kMatrix, kLanewise };

// One chain of a dense row times each column of a matrix. `sums` is padded to pairs of
// whole vectors.
using RowLoop = void (*)(const std::byte* row, const Source& matrix, int64_t depth, int64_t columns,
                         std::byte* sums);

// Either may be null.
struct RowLoops {
  RowLoop streamed;    // For dense rows.
  RowLoop transposed;  // For dense columns.
};

struct Loops {
  Form form;
  int64_t element_size;
  int64_t lanes;  // A power of two, as is `panel_columns`.
  int64_t tile_rows;
  int64_t panel_columns;
  // If false, `multiply` reads whole vectors, so operands' rows must be padded to match.
  bool reads_exactly;
  // Whether a panel is one cache line wide and its tiles run at the speed of the multiply-add units
  // (AVX2 and NEON). Operands that lie apart then cost the most.
  bool has_narrow_panels;

  void (*multiply)(const Block& block);
  void (*copy)(const Source& from, int64_t rows, int64_t columns, StridedRows to, RowEnd end);
  // Copies dense rows into `panels` whole panels of `panel_bytes` a row, one after another.
  void (*pack)(const Source& from, int64_t rows, int64_t panels, int64_t panel_bytes,
               std::byte* to);
  // Adds `count` dense rows x columns matrices to the result in order, then applies `finish`. If
  // that does not add to the result, the first matrix takes its place.
  void (*add_up)(const std::byte* sums, int64_t count, int64_t rows, int64_t columns,
                 StridedRows result, const Finish& finish);
  // Applies a bias for each row, and relu, to rows that are padded to whole vectors.
  void (*finish_transposed)(StridedRows sums, int64_t rows, int64_t columns, const Finish& finish);
  RowLoops row;
};

// Unsigned dtypes get the signed loops, so they must not ask for relu.
template <Isa>
Loops loops(DType dtype, Form form);

}  // namespace mind::cpu::gemm
