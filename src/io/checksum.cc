// It is not zlib's, so that the runtime library needs no other, on any system.
#include "io/checksum.h"

#include <array>

namespace mind::io {
namespace {

// WebAssembly takes fewer, because its tables are downloaded.
constexpr size_t kBytesAtOnce = sizeof(size_t) == 8 ? 16 : 4;

// Table n gives the remainder of a byte that n zero bytes follow.
constexpr auto kTables = [] {
  constexpr uint32_t kReflectedPolynomial = 0xedb88320;
  std::array<std::array<uint32_t, 256>, kBytesAtOnce> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t remainder = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit)
        remainder = remainder >> 1 ^ (remainder & 1) * kReflectedPolynomial;
      table[byte] = remainder;
    }
  }
  return tables;
}();

}  // namespace

uint32_t crc32(std::string_view bytes, uint32_t so_far) {
  uint32_t remainder = ~so_far;
  for (; bytes.size() >= kBytesAtOnce; bytes.remove_prefix(kBytesAtOnce)) {
    uint32_t next = 0;
    // The four bytes that wait for the last remainder come last.
#pragma GCC unroll 16
    for (size_t after = 0; after < kBytesAtOnce; ++after) {
      const size_t at = kBytesAtOnce - 1 - after;
      next ^= kTables[after][static_cast<uint8_t>(bytes[at] ^ (at < 4 ? remainder >> 8 * at : 0))];
    }
    remainder = next;
  }
  for (const char byte : bytes)
    remainder = remainder >> 8 ^ kTables[0][static_cast<uint8_t>(remainder ^ byte)];
  return ~remainder;
}

}  // namespace mind::io
