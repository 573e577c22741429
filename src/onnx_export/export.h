// Writes any model as ONNX. It works from the primitives, so a composite needs nothing here.
#pragma once

#include "model/model.h"

namespace mind::onnx_export {

bool names_onnx(const std::string& path);

// Each state becomes an input and, after the other outputs, one that is named like it and ".next".
// It gives any conditions that the file's shapes must meet, and the model's need not.
std::string save(const Model& model, const std::string& path);

}  // namespace mind::onnx_export
