#pragma once

#include "ir/source.h"

namespace mind::mlir {

// A whole model as one MLIR module, whose function @main takes and gives tensors. An index that is
// out of range fails an assertion.
std::string model_module(const Graph& graph, const std::vector<InputSpec>& inputs,
                         const std::vector<std::string>& output_names);

}  // namespace mind::mlir
