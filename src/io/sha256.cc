#include "io/sha256.h"

#include <mbedtls/sha256.h>

// Mbed TLS 2 deprecates the very names that version 3 kept. In software, none of them can fail.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace mind::io {

std::string sha256(List<std::string_view> parts) {
  mbedtls_sha256_context state;
  mbedtls_sha256_init(&state);
  mbedtls_sha256_starts(&state, /*is224=*/0);
  for (const std::string_view part : parts) {
    mbedtls_sha256_update(&state, reinterpret_cast<const uint8_t*>(part.data()), part.size());
  }
  uint8_t digest[32];
  mbedtls_sha256_finish(&state, digest);

  constexpr char kDigits[] = "0123456789abcdef";
  std::string text;
  for (const uint8_t byte : digest) text += {kDigits[byte >> 4], kDigits[byte & 15]};
  return text;
}

}  // namespace mind::io
