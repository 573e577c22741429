// One f32 row times a few vectors' worth of packed columns, with nothing left to decide in a call.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/isa.h"

namespace mind::cpu::gemm {

// Enough chains to keep two multiply-add units busy.
inline constexpr int kShortRowVectors = 8;

struct ShortRow {
  const std::byte* matrix;  // Dense rows, padded to whole vectors.
  int64_t depth;
  int64_t last_lanes;  // How much of the last vector is used.
  bool relu;
};

// `bias` may be null.
using ShortRowLoop = void (*)(const ShortRow& product, const std::byte* row, const std::byte* bias,
                              std::byte* result);

// Item i is for i + 1 vectors. All are null where a multiply-add has to be emulated. Skipping the
// row's zeros needs finite weights.
template <Isa>
std::array<ShortRowLoop, kShortRowVectors> short_row_loops(bool skips_zeros);

}  // namespace mind::cpu::gemm
