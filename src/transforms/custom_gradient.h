// Gradients that the user writes. They travel with the graph as the third region of an `if` that
// only passes values on, so every transform and stored model keeps them, and the passes drop them.
#pragma once

#include "ir/builder.h"

namespace mind {

inline constexpr size_t kGradientRegion = 2;

inline bool has_custom_gradient(const Node& node) {
  return node.op == Op::kIf && node.payload->regions.size() > kGradientRegion;
}

// The results as they are. Their cotangents pass through to them, and `rule` also maps the inputs
// and then those cotangents to a gradient for each input. So the caller computes the results from
// `stop_gradient` of the inputs. All of them are floats.
Values with_custom_gradient(List<Value> results, List<Value> inputs,
                            FunctionRef<Values(List<Value>)> rule);

namespace transforms {

// The `if` on these operands, of which the first `result_count` are its results. `rule` maps all
// the operands and then the cotangents to gradients for the first operands.
Values pass_with_gradient(List<Value> operands, size_t result_count,
                          FunctionRef<Values(List<Value>)> rule);

}  // namespace transforms
}  // namespace mind
