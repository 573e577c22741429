#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "base/list.h"

namespace mind::io {

// Bytes, and what keeps them alive.
struct FileBytes {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

// The most that is taken from a pipe or unpacked from one compressed file, whose sizes are not
// known in advance.
inline constexpr int64_t kMaxStreamBytes = int64_t{16} << 30;

// The whole file, in 64-byte aligned memory of its own, which nothing that later happens to the
// file can reach.
FileBytes read_file(const std::string& path);
// Fails with E4101 past the most bytes that `limit_for` allows a file with this first byte.
FileBytes read_file(const std::string& path, FunctionRef<int64_t(char)> limit_for);

// Readers see the old file or the whole new one, also after a power cut, and a failure leaves
// nothing behind. A symbolic link is followed. A device, a pipe or a mount point is written to in
// place.
void write_file_atomically(const std::string& path, List<std::string_view> parts,
                           bool executable = false);

// Fails now where `write_file_atomically` surely would, as for a folder that is not there.
void check_can_write(const std::string& path);

void write_to_standard_output(std::string_view bytes);

// False for anything but a regular file, since looking into a pipe would use it up.
bool file_starts_with(const std::string& path, std::string_view start);
bool file_exists(const std::string& path);
// Whether both exist and are one file, under whatever names.
bool is_same_file(const std::string& a, const std::string& b);

// The absolute path with no links in it. Fails unless that is a regular file.
std::string real_path_of_file(const std::string& path);

// With its last slash: "a/" for "a/b.c", and empty for "b.c".
std::string folder_of(const std::string& path);
// With its dot, in lower case: ".c" for "a/b.C", and empty if there is none.
std::string extension_of(const std::string& path);

}  // namespace mind::io
