// What gather and scatter share: turning indices into rows, and moving rows.
#pragma once

#include <algorithm>
#include <cstring>

#include "base/label_index.h"
#include "kernel/specs.h"

namespace mind::cpu {

inline bool is_within(int64_t index, int64_t extent) {
  return static_cast<uint64_t>(index) + extent < static_cast<uint64_t>(2 * extent);
}

// The row that an index picks, clamped. Sets `*strayed` if it had to clamp.
inline int64_t row_of(int64_t index, int64_t extent, bool* strayed) {
  if (static_cast<uint64_t>(index) < static_cast<uint64_t>(extent)) [[likely]]
    return index;
  if (!is_within(index, extent)) *strayed = true;
  return index < 0 ? std::max(index, -extent) + extent : extent - 1;
}

// Fails at the first index that is out of range.
template <class Index>
void check_indices(const Indexing& indexing, const Index* indices) {
  const int64_t extent = indexing.split.extent;
  for (const Index index : std::span(indices, indexing.batch * indexing.index_count)) {
    if (!is_within(index, extent)) fail_out_of_bounds(index, extent);
  }
}

// Copies a row of between kPiece bytes and twice that, without a call.
template <int64_t kPiece, bool kIsExact>
struct ShortRowCopy {
  int64_t bytes;

  int64_t row_bytes() const { return kIsExact ? kPiece : bytes; }
  void operator()(std::byte* destination, const std::byte* source) const {
    std::memcpy(destination, source, kPiece);
    if (!kIsExact) std::memcpy(destination + bytes - kPiece, source + bytes - kPiece, kPiece);
  }
};

struct LongRowCopy {
  int64_t bytes;

  int64_t row_bytes() const { return bytes; }
  void operator()(std::byte* destination, const std::byte* source) const {
    std::memcpy(destination, source, bytes);
  }
};

// Calls `visitor` with the quickest way to copy rows of this size.
template <class Visitor>
auto visit_row_copy(int64_t bytes, const Visitor& visitor) {
  if (bytes == 1) return visitor(ShortRowCopy<1, true>{bytes});
  if (bytes < 4) return visitor(ShortRowCopy<2, false>{bytes});
  if (bytes == 4) return visitor(ShortRowCopy<4, true>{bytes});
  if (bytes < 8) return visitor(ShortRowCopy<4, false>{bytes});
  if (bytes == 8) return visitor(ShortRowCopy<8, true>{bytes});
  if (bytes < 16) return visitor(ShortRowCopy<8, false>{bytes});
  if (bytes <= 32) return visitor(ShortRowCopy<16, false>{bytes});
  return visitor(LongRowCopy{bytes});
}

}  // namespace mind::cpu
