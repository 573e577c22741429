#include "io/json_text.h"

#include <cmath>

#include "io/number_text.h"

namespace mind::io {

std::string json_text(const Json& value, int indent) {
  return value.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

void append_json(std::string& out, Scalar value) {
  const auto number = value.as<double>();
  if (std::isnan(number)) {
    out += "\"NaN\"";
  } else if (std::isinf(number)) {
    out += number > 0 ? "\"Infinity\"" : "\"-Infinity\"";
  } else if (value.dtype == DType::kBool) {
    out += number != 0 ? "true" : "false";
  } else {
    append_number(out, value);
  }
}

}  // namespace mind::io
