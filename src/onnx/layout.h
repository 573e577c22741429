// ONNX's images are [batch, channels, ...], and our kernels' are [batch, ..., channels]. A layer's
// result stays as the kernel wrote it, behind a transposed view that the next layer takes off
// again, so no element moves between layers.
#pragma once

#include "ir/builder.h"

namespace mind::onnx {

// Whether x is such a view.
bool is_channels_last(Value x);
Value to_channels_last(Value x);
Value from_channels_last(Value x);

// With leading axes of extent 1, as broadcasting adds them.
Value with_rank(Value x, int rank);

// Broadcasts the two against each other as they lie in memory.
Value combine_in_layout(Value a, Value b, FunctionRef<Value(Value, Value)> combine);

// For an operator that works along any axes: the value as it lies in memory, and where each of
// ONNX's axes is in it.
class Arranged {
 public:
  explicit Arranged(Value x) : Arranged(x, is_channels_last(x)) {}
  Arranged(Value x, bool channels_last)
      : value(channels_last ? to_channels_last(x) : x), moved_(channels_last) {}

  // The given axis may count from the end.
  int axis(int64_t given) const;
  Dims axes(const Dims& given) const;
  // For a result of the same rank.
  Value restore(Value result) const { return moved_ ? from_channels_last(result) : result; }

  Value value;

 private:
  bool moved_;
};

}  // namespace mind::onnx
