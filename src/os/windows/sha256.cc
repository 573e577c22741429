#include "os/sha256.h"

#include <algorithm>
#include <new>

#include "os/windows/win32.h"
// It needs windows.h first.
#include <bcrypt.h>

namespace mind::os {

std::array<uint8_t, 32> sha256(std::span<const std::string_view> parts) {
  BCRYPT_ALG_HANDLE algorithm = nullptr;
  BCRYPT_HASH_HANDLE hash = nullptr;
  bool is_done =
      BCryptOpenAlgorithmProvider(&algorithm, BCRYPT_SHA256_ALGORITHM, nullptr, 0) >= 0 &&
      BCryptCreateHash(algorithm, &hash, nullptr, 0, nullptr, 0, 0) >= 0;
  for (std::string_view rest : parts) {
    for (ULONG count = 0; is_done && !rest.empty(); rest.remove_prefix(count)) {
      count = std::min<size_t>(rest.size(), 1 << 30);
      is_done = BCryptHashData(hash, reinterpret_cast<PUCHAR>(const_cast<char*>(rest.data())),
                               count, 0) >= 0;
    }
  }
  std::array<uint8_t, 32> digest{};
  is_done = is_done && BCryptFinishHash(hash, digest.data(), digest.size(), 0) >= 0;
  if (hash != nullptr) BCryptDestroyHash(hash);
  if (algorithm != nullptr) BCryptCloseAlgorithmProvider(algorithm, 0);
  if (!is_done) throw std::bad_alloc();  // Nothing else fails for a built-in algorithm.
  return digest;
}

}  // namespace mind::os
