#include "base/scalar.h"

#include "base/text.h"

namespace mind {

Scalar Scalar::cast(DType to) const {
  if (is_float(dtype)) return of(to, as<double>());
  return is_unsigned(dtype) ? of(to, as<uint64_t>()) : of(to, as<int64_t>());
}

Scalar lowest_of(DType dtype) {
  if (dtype == DType::kBool) return {dtype, 0};
  return Scalar::of(dtype, -std::numeric_limits<double>::infinity());
}

Scalar highest_of(DType dtype) {
  return Scalar::of(dtype, std::numeric_limits<double>::infinity());
}

bool must_fit(Dim extent, DType dtype) {
  const int64_t most = dtype == DType::kU64 ? INT64_MAX : highest_of(dtype).as<int64_t>();
  return must_be_in(extent, lowest_of(dtype).as<int64_t>(), most);
}

void append_text(std::string& out, Scalar scalar) {
  if (scalar.dtype == DType::kBool) {
    out += scalar.bits != 0 ? "true" : "false";
  } else if (scalar.dtype == DType::kF64) {
    append_text(out, scalar.as<double>());
  } else if (is_float(scalar.dtype)) {
    append_text(out, scalar.as<float>());
  } else if (is_unsigned(scalar.dtype)) {
    append_text(out, scalar.as<uint64_t>());
  } else {
    append_text(out, scalar.as<int64_t>());
  }
}

}  // namespace mind
