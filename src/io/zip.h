// As much of the zip format as npz needs: stored and deflated members, and zip64.
// No library does this for us: Debian's minizip misreads zip64 sizes, and its libzip is only
// shared.
#pragma once

#include "io/elements.h"

namespace mind::io {

inline bool is_zip(std::string_view bytes) {
  return bytes.starts_with("PK\x03\x04") || bytes.starts_with("PK\x05\x06") ||
         bytes.starts_with("PK\x06\x06");
}

struct PackedMember {
  std::string name;
  FileBytes packed;
  uint16_t method;
  bool is_encrypted;
  uint32_t crc;
  uint64_t size;

  // Once only, since it uses up the packed bytes.
  FileBytes unpack() const;
};

// Their parts of the file do not overlap.
std::vector<PackedMember> read_zip(const FileBytes& file);

struct ZipMember {
  std::string name;
  Pieces contents;
};

Pieces write_zip(List<ZipMember> members);

}  // namespace mind::io
