// What the writer and the reader of stored models share. docs/reference/formats.md gives the
// layout.
#pragma once

#include <cstdint>
#include <string_view>

namespace mind::stored {

inline constexpr std::string_view kMagic = "MINDMODL";
inline constexpr uint32_t kFormatVersion = 1;
inline constexpr std::string_view kGivenInput = "input ";  // The start of a setting's name.

struct Header {
  char magic[8];
  uint32_t format_version;
  uint32_t checksum;  // Of all that follows the header.
  uint64_t total_bytes;
};

// What the body holds beyond that of the first release, which refuses these by name.
struct Extras {
  bool has_symbols = false;
  bool names_axes = false;
  bool has_state = false;
};

}  // namespace mind::stored
