#pragma once

#include <algorithm>
#include <optional>

#include "cpu/map/block_code.h"

namespace mind::cpu {

// A whole map that is one op on dense rows and a number for each, as in a norm or a softmax. One
// precompiled loop takes all the rows, where blocks would stop at each.
class RowScalarOp {
 public:
  static std::optional<RowScalarOp> find(const MapSpec& spec, const BlockStep& step, Isa isa) {
    constexpr int64_t kShortestRow = 32;
    uint32_t rows = step.operands[0];
    uint32_t numbers = step.operands[1];
    if (spec.inputs.size() != 2 || rows + numbers != 1) return {};
    const bool commutes = step.op == ScalarOp::kAdd || step.op == ScalarOp::kMul;
    if (commutes && spec.inputs[numbers].layout.is_dense()) std::swap(rows, numbers);
    const Layout& layout = spec.inputs[numbers].layout;
    const RowOp loop = row_op(isa, step.op, step.from);
    if (loop == nullptr || !spec.inputs[rows].layout.is_dense() || layout.strides != Dims{1, 0} ||
        layout.shape[1] < kShortestRow) {
      return {};
    }
    return RowScalarOp{loop, rows, numbers, step.result, layout.shape[1], size_of(step.from)};
  }

  // Positions [first, last), to the start of `to`.
  void run(std::byte* const* arguments, int64_t first, int64_t last, std::byte* to) const {
    while (first < last) {
      const int64_t count = std::min(width - first % width, last - first);
      const int64_t row_count = count == width ? (last - first) / width : 1;
      loop(arguments[rows] + first * size, arguments[numbers] + first / width * size, to, row_count,
           count);
      first += row_count * count;
      to += row_count * count * size;
    }
  }

  RowOp loop;
  uint32_t rows;  // These three are places.
  uint32_t numbers;
  uint32_t result;
  int64_t width;
  int64_t size;
};

}  // namespace mind::cpu
