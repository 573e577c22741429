#include "io/sha256.h"

#include <mbedtls/sha256.h>

// Mbed TLS 2 deprecates the very names that version 3 kept. In software, none of them can fail.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace mind::io {

struct Sha256::State : mbedtls_sha256_context {};

Sha256::Sha256() : state_(std::make_unique<State>()) {
  mbedtls_sha256_init(state_.get());
  mbedtls_sha256_starts(state_.get(), /*is224=*/0);
}

Sha256::~Sha256() = default;

void Sha256::update(std::string_view bytes) {
  mbedtls_sha256_update(state_.get(), reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
}

Digest Sha256::digest() const {
  State last = *state_;
  Digest result;
  mbedtls_sha256_finish(&last, result.data());
  return result;
}

}  // namespace mind::io
