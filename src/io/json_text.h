#pragma once

#include <nlohmann/json.hpp>

#include "base/scalar.h"

namespace mind::io {

// Its objects keep their keys in order, and `object[key]` takes time in proportion to their number.
using Json = nlohmann::ordered_json;

// One line, unless there is an indent. Text that is not UTF-8 becomes U+FFFD.
std::string json_text(const Json& value, int indent = -1);

// For the elements of a tensor. As `Json` they would take 16 bytes each, and an f32 would be given
// the digits of an f64. NaN and the infinities are the strings "NaN", "Infinity" and "-Infinity".
void append_json(std::string& out, Scalar value);

}  // namespace mind::io
