#pragma once

#include "ir/graph.h"
#include "mlir/tensors.h"

namespace mind::mlir {

// Writes a node that makes a tensor from `in`, and is never asked for an empty one. Each primitive
// has a specialisation in this folder, so one that lacks it fails to link.
template <class Attrs>
TensorValue write_node(const Attrs& attrs, TensorWriter& w, const Node& node, const Tensors& in);

}  // namespace mind::mlir
