#include "onnx/operator.h"

namespace mind::onnx {
namespace {

constexpr Family (*kFamilies[])() = {
    elementwise_operators,
    shape_operators,
    indexing_operators,
    reduction_operators,
    matrix_operators,
    convolution_operators,
    pooling_operators,
    resampling_operators,
    normalization_operators,
    attention_operators,
    recurrent_operators,
    loss_operators,
    quantization_operators,
    signal_operators,
    detection_operators,
    random_operators,
    sequence_operators,
    text_operators,
    control_operators,
    classical_operators,
    encoding_operators,
    tree_operators,
    support_vector_operators,
    contributed_attention_operators,
    contributed_layer_operators,
    contributed_text_operators,
    contributed_quantization_operators,
};

}  // namespace

std::span<Family (*const)()> families() { return kFamilies; }

const Operator* find_operator(std::string_view domain, std::string_view name, int64_t opset) {
  for (const auto make : kFamilies) {
    const Family family = make();
    if (family.domain != domain || opset > family.newest_opset) continue;
    for (const Operator& op : family.operators) {
      if (op.name == name && op.since <= opset) return &op;
    }
  }
  return nullptr;
}

}  // namespace mind::onnx
