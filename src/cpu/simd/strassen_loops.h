#pragma once

#include "cpu/simd/gemm.h"

namespace mind::cpu::strassen {

// Rows of consecutive elements, with a stride in bytes.
struct Patch {
  std::byte* data;
  int64_t stride;
  int64_t rows;
  int64_t columns;
};

enum class Update : uint8_t { kSet, kAdd, kAddThenRelu };

struct Span {
  const std::byte* begin;
  const std::byte* end;
};

// Memory to prefetch: `pace` more bytes with each step of a product, one span after another.
struct Wanted {
  const Span* spans;
  const Span* end;
  int64_t pace;
};

inline constexpr int64_t kStripRows = 6;

// Whole tiles side by side. `right` holds their panels, each stored row by row.
struct Strip {
  gemm::StridedRows left;
  gemm::StridedRows right;  // The stride is from one panel to the next.
  gemm::StridedRows result;
  int64_t panels;
  int64_t depth;
};

struct StripLoops {
  int64_t panel_columns;  // A power of two.
  void (*multiply)(const Strip& strip, Wanted wanted);
  // Updates each element of `to` with `sign` times the same one of `from`.
  void (*accumulate)(const Patch& to, gemm::StridedRows from, int sign, Update update);
};

// For f32 and f64.
template <Isa>
StripLoops strip_loops(DType dtype);

}  // namespace mind::cpu::strassen
