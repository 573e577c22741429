#pragma once

#include <cstdint>

#include "base/scalar_op.h"
#include "cpu/isa.h"

namespace mind::cpu {

// One op over `count` consecutive elements. It touches no memory past them, needs no alignment
// beyond the element's, and ignores the operands that the op lacks. `result` may be the same memory
// as an operand of its element size.
using BlockOp = void (*)(const void* a, const void* b, const void* c, void* result, int64_t count);

// `dtype` is that of the last operand: a compute dtype that the op accepts. Not for kCast.
BlockOp block_op(Isa isa, ScalarOp op, DType dtype);

// Between any two dtypes, equal ones included.
BlockOp block_cast(Isa isa, DType from, DType to);

// One op on each element of dense rows and that row's number. `result` may be `rows`.
using RowOp = void (*)(const void* rows, const void* numbers, void* result, int64_t row_count,
                       int64_t width);

// Null but for add, sub, mul and div of f32 and f64.
RowOp row_op(Isa isa, ScalarOp op, DType dtype);

}  // namespace mind::cpu
