#pragma once

#include "kernel/specs.h"

namespace mind {

// A page holds a multiple of this many positions, so no vector of keys spans two pages.
inline constexpr int64_t kPageUnit = 16;
// A score is then one chain of fused multiply-adds.
inline constexpr int64_t kMostHeadDepth = 256;

// A position or a page that is out of range is E6001.
// Arguments: the f32 [rows, heads, depth] query, [page_count, cache_heads, depth, page_size] keys,
// [page_count, cache_heads, page_size, depth] values, i32 [rows, width] pages, i32 [rows]
// positions, the f32 scale, and a result like the query.
struct PagedAttentionSpec {
  DType cache_dtype = DType::kF16;
  int64_t rows = 0;
  int64_t heads = 0;
  int64_t cache_heads = 0;
  int64_t depth = 0;
  int64_t page_count = 0;
  int64_t page_size = 0;
  int64_t width = 0;
  int64_t window = 0;

  // The positions are data, so this takes them to be half way through their pages.
  double usual_keys() const {
    return static_cast<double>(window > 0 ? std::min(window, width * page_size / 2)
                                          : width * page_size / 2);
  }
  void sizes(auto& visit) { visit(rows, page_count, width); }
  std::string summary() const {
    return cat("paged attention ", Dims{rows, heads, depth}, " over ", width, " pages of ",
               page_size, ' ', cache_dtype);
  }
  void tally(auto& work) const {
    const auto count = static_cast<double>(rows * heads * depth);
    const double cached = usual_keys() * static_cast<double>(cache_heads * depth);
    work.compute(4 * count * usual_keys(), DType::kF32);
    work.read(count, DType::kF32);
    work.read(cached, cache_dtype);
    work.read(cached, cache_dtype);
    work.read(static_cast<double>(rows * width), DType::kI32);
    work.read(static_cast<double>(rows), DType::kI32);
    work.read(1, DType::kF32);
    work.write(count, DType::kF32);
  }
};

}  // namespace mind
