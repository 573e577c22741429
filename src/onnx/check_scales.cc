#include <cmath>

#include "onnx/network.h"
#include "onnx/operator.h"

namespace mind::onnx {
namespace {

// A signature calls a quantisation's scale `..._scale`, and one that divides `y_scale`.
void check_step(const Network& network, const Step& step) {
  if (step.op->signature.inputs.find("_scale") == std::string_view::npos) return;
  const std::vector<std::string_view> names = input_names(step);
  for (size_t i = 0; i < std::min(names.size(), step.inputs.size()); ++i) {
    if (!names[i].ends_with("_scale") || !network.is_weight(step.inputs[i])) continue;
    const Constant& weight = *network.weights[step.inputs[i]];
    if (!is_float(weight.type().dtype)) continue;
    const bool divides = names[i] == "y_scale";
    const Tensor scales = weight.tensor().cast(DType::kF32);
    for (const float scale : scales.elements<float>()) {
      if (std::isfinite(scale) && (scale > 0 || !divides)) continue;
      fail(Code::kInvalidArgument, step.describe(), ": the scale in input number ", i + 1,
           " has the value ", Scalar::of(DType::kF32, scale), ", but should be finite",
           divides ? " and positive" : "");
    }
  }
}

void check_block(const Network& network, const Block& block) {
  for (const Step& step : block.steps) {
    check_step(network, step);
    for (const Block& inner : step.blocks) check_block(network, inner);
  }
}

}  // namespace

void check_scales(const Network& network) { check_block(network, network.main); }

}  // namespace mind::onnx
