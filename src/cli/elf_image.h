#pragma once

#include <elf.h>

#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace mind::cli {

// The prebuilt runner or library, which CMake links so that it can be changed in place. Whatever
// does not fit is E6104.
class ElfImage {
 public:
  explicit ElfImage(std::string_view bytes);

  const std::string& bytes() const { return bytes_; }

  // Points the last segment, and its one section, at `size` bytes that are to follow `bytes()`. The
  // loader then maps the model, and `strip` keeps it.
  void make_room(uint64_t size);

  // These two are for the library.
  void set_soname(std::string_view name);
  void set_prefix(std::string_view prefix);

 private:
  template <class T>
  T read(uint64_t offset) const;
  template <class T>
  void write(uint64_t offset, const T& value);
  std::string_view text_at(uint64_t offset) const;
  uint64_t find_section(FunctionRef<bool(const Elf64_Shdr&)> is_wanted) const;
  Elf64_Shdr section(uint32_t type) const;
  uint64_t find_names() const;  // The dynamic string table.

  std::string bytes_;
  Elf64_Ehdr file_;
};

// The contents of the last segment of a program or a library.
std::string_view last_segment(std::string_view image);

}  // namespace mind::cli
