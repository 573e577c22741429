// Makes a model's weights narrow, with no calibration. docs/guide/quantization.md says which.
#pragma once

#include "model/model.h"

namespace mind::quantize {

enum class Format : uint8_t { kInt8, kInt4, kBF16 };
inline constexpr std::string_view kFormatNames[] = {"int8", "int4", "bf16"};

struct Request {
  Format format = Format::kInt8;
  int64_t block = 0;  // 0 stands for the format's default.
  std::function<void(int64_t done, int64_t total)> on_progress;  // In bytes of weights.
};

struct Quantized {
  Model model;
  int64_t weight_count = 0;  // Of those that were changed.
  int64_t bytes_before = 0;  // Of all the constants.
  int64_t bytes_after = 0;
  std::string conditions;  // Any that the new model's shapes must meet, and the old one's need not.
};

Quantized quantize_model(const Model& model, const Request& request);

struct OutputError {
  std::string name;
  double cosine = 1;
  double relative = 0;  // The length of the difference, over that of the original.
};

// For each float output that has one shape in both.
std::vector<OutputError> compare_outputs(const Model& original, const Model& changed,
                                         List<Tensor> inputs, const RunHooks& hooks = {});

}  // namespace mind::quantize
