#include "io/sha256.h"

#ifdef _WIN32
#include "os/sha256.h"
#else
#include <mbedtls/sha256.h>

#include <array>

// Mbed TLS 2 deprecates the very names that version 3 kept. In software, none of them can fail.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#endif

namespace mind::io {
namespace {

std::array<uint8_t, 32> digest_of(List<std::string_view> parts) {
#ifdef _WIN32
  return os::sha256(parts);
#else
  mbedtls_sha256_context state;
  mbedtls_sha256_init(&state);
  mbedtls_sha256_starts(&state, /*is224=*/0);
  for (const std::string_view part : parts) {
    mbedtls_sha256_update(&state, reinterpret_cast<const uint8_t*>(part.data()), part.size());
  }
  std::array<uint8_t, 32> digest;
  mbedtls_sha256_finish(&state, digest.data());
  return digest;
#endif
}

}  // namespace

std::string sha256(List<std::string_view> parts) {
  constexpr char kDigits[] = "0123456789abcdef";
  std::string text;
  for (const uint8_t byte : digest_of(parts)) text += {kDigits[byte >> 4], kDigits[byte & 15]};
  return text;
}

}  // namespace mind::io
