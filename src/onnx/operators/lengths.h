#pragma once

#include "ops/ops.h"

namespace mind::onnx {

// The lengths of padded sequences, which must be from 0 to `most`.
inline Value checked_lengths(Value lengths, int64_t most) {
  const Value wide = ops::cast(lengths, DType::kI64);
  prim::assert_that(ops::all(ops::bit_and(ops::ge(wide, 0), ops::le(wide, most))),
                    cat("a sequence's length is not from 0 to ", most));
  return lengths;
}

}  // namespace mind::onnx
