#pragma once

#include <span>

namespace mind::onnx {

// Blanks a model's doc strings and metadata, which decide no result. Exporters keep stack traces
// there, with the paths of the machine that they ran on. The model must have been opened before.
void erase_remarks(std::span<char> model);

}  // namespace mind::onnx
