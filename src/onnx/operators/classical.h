// What the operators of ai.onnx.ml share.
#pragma once

#include "onnx/lookup.h"
#include "onnx/operator.h"

namespace mind::onnx {

constexpr Family classical_family(std::string_view title, std::span<const Operator> operators) {
  return {title, operators, "ai.onnx.ml", 5};
}

// The signature of an operator that `transformed` reads.
constexpr Signature scored(std::string_view attributes, std::string_view outputs = "Y") {
  return {"X", attributes, outputs, "post_transform(NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT)"};
}

// In the order of TreeEnsemble's numbers.
enum class Transform : uint8_t { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };

Transform transform_of(const NodeView& node);
Value transformed(Value scores, Transform how);

// [rows, 2] from the [rows, 1] scores of the second class. A probability p gives 1 - p and p, and a
// margin m gives -m and m, transformed.
Value two_columns(Value score, bool is_probability, Transform how);

// The first input as [rows, features].
Value feature_rows(const NodeView& node, DType dtype = DType::kF32);
Value floats(const NodeView& node, std::string_view name, DType dtype = DType::kF32);

int64_t class_count(const NodeView& node);
// The labels of the classes at these positions, which are integers or strings.
Value labels_at(const NodeView& node, Value positions);

}  // namespace mind::onnx
