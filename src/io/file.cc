#include "io/file.h"

#include <utility>

#include "base/error.h"
#include "io/byte_buffer.h"
#include "io/file_error.h"
#include "os/memory.h"

namespace mind::io {
namespace {

void check_size(int64_t bytes, int64_t most) {
  if (bytes > most) fail(Code::kLimit, "it is larger than ", most >> 20, " MiB");
}

FileBytes read_whole(const std::string& path, FunctionRef<int64_t(char)> limit_for) {
  const os::InputFile file(path);
  const os::FileInfo before = file.info();
  const int64_t size = before.is_regular ? before.bytes : 0;
  char first = 0;
  if (file.read_some({&first, 1}) == 0) return ByteBuffer(0).finish();
  const int64_t most_bytes = limit_for(first);
  check_size(size, most_bytes);
  ByteBuffer buffer(size + 1);
  os::avoid_huge_pages({buffer.spare().data(), buffer.spare().size()});
  os::populate_pages({buffer.spare().data(), buffer.spare().size()});
  buffer.spare()[0] = first;
  for (int64_t count = 1; count != 0; count = file.read_some(buffer.spare())) {
    buffer.advance(count);
    check_size(buffer.size(), most_bytes);
  }
  const os::FileInfo after = file.info();
  if (size != 0 && (after.bytes != size || after.written_at != before.written_at))
    fail(Code::kFileAccess, "it was written to while being read");
  return std::move(buffer).finish();
}

}  // namespace

FileBytes read_file(const std::string& path) {
  return read_file(path, [](char /*first_byte*/) { return INT64_MAX; });
}

FileBytes read_file(const std::string& path, FunctionRef<int64_t(char)> limit_for) {
  return reporting_file_errors([&] {
    try {
      return read_whole(path, limit_for);
    } catch (const Error& error) {
      fail(error.code, "cannot read ", quote(path), ": ", error.what());
    }
  });
}

std::string real_path_of_file(const std::string& path) {
  return reporting_file_errors([&] {
    os::check_path("read", path);
    std::string real = os::real_path(path);
    const auto info = real.empty() ? std::nullopt : os::file_info(real);
    if (!info) os::fail_access("read", path);
    if (!info->is_regular) fail(Code::kFileAccess, quote(path), " is not a regular file");
    return real;
  });
}

void write_to_standard_output(std::string_view bytes) {
  reporting_file_errors([&] { os::write_to_standard_output(bytes); });
}

bool file_starts_with(const std::string& path, std::string_view start) {
  if (const auto info = os::file_info(path); !info || !info->is_regular) return false;
  std::string found(start.size(), 0);
  try {
    return os::InputFile(path).read_some(found) > 0 && found == start;
  } catch (const os::FileError&) {
    return false;
  }
}

bool file_exists(const std::string& path) { return os::file_info(path).has_value(); }

bool is_same_file(const std::string& a, const std::string& b) {
  const auto first = os::file_info(a);
  const auto second = os::file_info(b);
  return first && second && first->device == second->device && first->number == second->number;
}

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

std::string extension_of(const std::string& path) {
  const size_t dot = path.rfind('.');
  if (dot == std::string::npos || dot <= folder_of(path).size()) return {};
  std::string extension = path.substr(dot);
  for (char& letter : extension) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return extension;
}

}  // namespace mind::io
