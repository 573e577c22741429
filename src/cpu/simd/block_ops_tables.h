// What each instruction set's build gives to cpu/block_ops.cc. A null entry has no vector form.
#pragma once

#include "cpu/block_ops.h"

namespace mind::cpu {

constexpr bool is_copy(DType from, DType to) {
  return from == to || (!is_float(from) && is_integer(to) && size_of(from) == size_of(to));
}

template <Isa>
BlockOp vector_op(ScalarOp op, DType dtype);

template <Isa>
RowOp vector_row_op(ScalarOp op, DType dtype);

template <Isa>
BlockOp vector_function(ScalarOp op, DType dtype);

template <Isa>
BlockOp vector_cast(DType from, DType to);

}  // namespace mind::cpu
