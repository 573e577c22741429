// From what the user typed or stored to a tensor of an input's type.
#pragma once

#include "cli/console.h"
#include "ir/source.h"

namespace mind::cli {

// The input's shape, with -1 for each open extent.
Dims pattern_of(const InputSpec& input);

bool is_literal(std::string_view text);

// A number, or nested lists of them. A lone number fills an input whose shape is fixed.
Tensor parse_literal(std::string_view text, const InputSpec& input);

// Rounding floats to a narrower float gets a notice, and any other change of a value is an error.
Tensor convert_for(const InputSpec& input, const Tensor& tensor, const Reporter& reporter);

// Seeded. Floats are uniform in [-1, 1), and other dtypes are 0 or 1, which suits most indices.
Tensor random_tensor(const TensorType& type, uint64_t seed);

}  // namespace mind::cli
