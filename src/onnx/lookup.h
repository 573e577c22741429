// Finds each element among keys that are known when the model is opened. The result is the i64
// position of the last key that equals it, or -1, which indexes the end of a table.
#pragma once

#include "ir/primitives.h"
#include "onnx/strings.h"

namespace mind::onnx {

Value position_among(List<int64_t> keys, Value x);
// A NaN equals a NaN here.
Value position_among(List<double> keys, Value x);
Value position_among(List<std::string_view> keys, const Strings& x);

// The i32 position of the last entry that is at most x, or 0, by a binary search with no branch.
// The length of `sorted` is a power of two.
Value last_at_most(Value sorted, Value x);

template <class T>
Value constant_list(Builder& builder, const std::vector<T>& values, DType dtype = dtype_of<T>()) {
  return prim::constant(builder, Tensor::of<T>({std::ssize(values)}, values).cast(dtype));
}

}  // namespace mind::onnx
