// Shapes that depend on data.
#pragma once

#include "ir/evaluate.h"

namespace mind {

// No measured integer is further from 0. One that would be counts as this far.
inline constexpr int64_t kMostMeasured = int64_t{1} << 60;
inline constexpr size_t kMostMeasures = 2000;

// New symbols for the elements of a small tensor, or numbers if it is a constant. Floats give their
// 32-bit words. With `is_count`, the caller knows that each is from 0 to kMaxElements.
//
// If the builder has the elements of the call's arguments, the tensor is computed now as well, so
// that questions about the symbols have true answers.
Shape measure(Value elements, bool is_count = false);

// The tensor for the arguments of the present call. None if the builder lacks one that it needs.
std::optional<Tensor> present_value(Value elements);

// The symbols' values, from the operand of a `measure` node.
std::vector<int64_t> measured_values(const Tensor& elements);

}  // namespace mind
