// Runs a graph one node and one element at a time, as docs/reference/numerics.md describes. It
// shares nothing with the passes, the planner or the kernels but the source of the maths functions.
#pragma once

#include "ir/graph.h"

namespace mind::reference {

// Indices are clamped. Printed lines are appended to `printed`.
std::vector<Tensor> interpret(const Graph& graph, List<Tensor> inputs, std::string& printed);

// Empty if the two have the same type and bits, with all NaNs equal.
std::string difference(const Tensor& actual, const Tensor& expected);

}  // namespace mind::reference
