#pragma once

#include "onnx/operator.h"

namespace mind::onnx {

inline constexpr std::string_view kLayerAttributes =
    "activation_alpha activation_beta "
    "activations(Relu|Tanh|Sigmoid|Affine|LeakyRelu|ThresholdedRelu|ScaledTanh|HardSigmoid|Elu|"
    "Softsign|Softplus) clip direction(forward|reverse|bidirectional) hidden_size layout>=14";

// DynamicQuantizeLSTM.
Results quantized_lstm_layer(const NodeView& node);

}  // namespace mind::onnx
