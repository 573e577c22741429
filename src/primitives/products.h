// What the rules of the plain, integer and narrow products share.
#pragma once

#include "primitives/definition.h"

namespace mind {

// Of the first two operands.
Shape matmul_output(const Typing& t);
Shape conv_output(const Typing& t, const Shape& image, const Shape& filter,
                  const ConvGeometry& geometry);

// The batching rule for a product whose first operand holds samples on its first axis. Where any
// other operand is batched too, the rows take turns in a loop.
Value batch_of_samples(const BatchedNode& rows);
// The batching rule of last resort: a loop.
Value one_sample_at_a_time(const BatchedNode& rows);

// A convolution's filter, where it lies if its taps have one stride.
ConvWeights lower_filter(NodeLowering& lowering, std::vector<plan::Argument>& arguments);

inline ConvShapes conv_shapes(const NodeLowering& lowering, const ConvGeometry& geometry) {
  return {lowering.operand(0).dtype(), words_of(lowering.operand(0).shape()),
          words_of(lowering.operand(1).shape()), words_of(lowering.node.shape()), geometry};
}

inline bool is_byte(DType dtype) { return dtype == DType::kU8 || dtype == DType::kI8; }

}  // namespace mind
