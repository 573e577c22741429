// The primitives of ir/op.h that take more than one operation. None is asked for an empty result.
#pragma once

#include "ir/graph.h"
#include "mlir/tensors.h"

namespace mind::mlir {

// reductions.cc
TensorValue write_reduce(TensorWriter& w, const Node& node, const TensorValue& x);
TensorValue write_cumsum(TensorWriter& w, const Node& node, const TensorValue& x);
TensorValue write_argsort(TensorWriter& w, const Node& node, const TensorValue& x);

// products.cc
TensorValue write_matmul(TensorWriter& w, const Node& node, const Tensors& in);
// For kConv and kConvFilterGrad.
TensorValue write_conv(TensorWriter& w, const Node& node, const Tensors& in);

// movement.cc
TensorValue write_slice(TensorWriter& w, const Node& node, const TensorValue& x);
TensorValue write_windows(TensorWriter& w, const Node& node, const TensorValue& x);
TensorValue write_overlap_add(TensorWriter& w, const Node& node, const TensorValue& x);
TensorValue write_pad(TensorWriter& w, const Node& node, const Tensors& in);
TensorValue write_concat(TensorWriter& w, const Node& node, const Tensors& in);
TensorValue write_gather(TensorWriter& w, const Node& node, const Tensors& in);
TensorValue write_scatter(TensorWriter& w, const Node& node, const Tensors& in);

}  // namespace mind::mlir
