#pragma once

#include <string_view>

namespace mind {

std::string_view version();

// Raised by any change to the bits that a released program gives.
inline constexpr int kNumericsVersion = 2;

}  // namespace mind
