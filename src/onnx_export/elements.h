#pragma once

#include "ir/graph.h"
#include "onnx_export/terms.h"

namespace mind::onnx_export {

// An element-wise node of the graph, with mindc's rules wherever ONNX leaves a result open.
Term write_elementwise(const Graph& graph, const Node& node, List<Term> operands);

}  // namespace mind::onnx_export
