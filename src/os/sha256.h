// Windows has SHA-256 of its own, so Mbed TLS need not be built for it.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace mind::os {

std::array<uint8_t, 32> sha256(std::span<const std::string_view> parts);

}  // namespace mind::os
