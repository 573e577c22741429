// No dtype holds text. A tensor of strings crosses a model's boundary as NumPy holds it: as u32
// code points along one more axis, padded with zeros. Its name then ends in `kStringField`.
#pragma once

#include <vector>
#include "base/tensor.h"

namespace mind::io {

inline constexpr std::string_view kStringField = ".utf32";

// It fails unless the text is UTF-8.
std::u32string code_points(std::string_view text);

// The last axis has at least one element.
Tensor from_strings(const Dims& shape, List<std::string_view> strings);
std::vector<std::string> to_strings(const Tensor& tensor);

}  // namespace mind::io
