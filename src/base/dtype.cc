#include "base/dtype.h"

#include <algorithm>
#include <bit>

namespace mind {
namespace {

// Integer arithmetic only, so that the caller's rounding mode cannot matter.
template <int kFractionBits>
uint16_t narrow(double value) {
  constexpr int kBias = (1 << (14 - kFractionBits)) - 1;
  constexpr uint64_t kInfinity = uint64_t{2 * kBias + 1} << kFractionBits;
  const auto bits = std::bit_cast<uint64_t>(value);
  const uint64_t sign = bits >> 63 << 15;
  const uint64_t magnitude = bits << 1 >> 1;
  if (magnitude > 0x7ff0000000000000) return kInfinity | 1 << (kFractionBits - 1);

  const int exponent = static_cast<int>(magnitude >> 52) - 1023 + kBias;
  const int dropped = 52 - kFractionBits + std::max(0, 1 - exponent);
  if (dropped > 53) return sign;
  const uint64_t significand = (magnitude & 0xfffffffffffff) | uint64_t{1} << 52;
  const uint64_t just_under_half = (uint64_t{1} << (dropped - 1)) - 1;
  const uint64_t rounded =
      (significand + just_under_half + (significand >> dropped & 1)) >> dropped;
  const uint64_t base = static_cast<uint64_t>(std::max(exponent - 1, 0)) << kFractionBits;
  return sign | std::min(base + rounded, kInfinity);
}

}  // namespace

std::optional<DType> dtype_from_name(std::string_view name) {
  for (int number = 0; number < kDTypeCount; ++number) {
    if (kDTypeTraits[number].name == name) return static_cast<DType>(number);
  }
  return std::nullopt;
}

void append_text(std::string& out, DType dtype) { out += name_of(dtype); }

Half Half::from(double value) { return {narrow<10>(value)}; }
BFloat BFloat::from(double value) { return {narrow<7>(value)}; }

Half::operator float() const {
  const uint32_t sign = static_cast<uint32_t>(bits >> 15) << 31;
  const uint32_t exponent = bits >> 10 & 31;
  const uint32_t fraction = bits & 1023;
  if (exponent == 0) {
    const float subnormal = static_cast<float>(fraction) * 0x1p-24F;
    return sign != 0 ? -subnormal : subnormal;
  }
  const uint32_t wide_exponent = exponent == 31 ? 255 : exponent + 112;
  return std::bit_cast<float>(sign | wide_exponent << 23 | fraction << 13);
}

BFloat::operator float() const { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }

}  // namespace mind
