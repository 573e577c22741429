#include "io/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <utility>

#include "base/error.h"
#include "base/pages.h"
#include "io/byte_buffer.h"
#include "io/descriptor.h"

namespace mind::io {
namespace {

void check_size(int64_t bytes, int64_t most) {
  if (bytes > most) fail(Code::kLimit, "it is larger than ", most >> 20, " MiB");
}

int64_t read_some(const Descriptor& file, std::span<char> to, const std::string& path) {
  while (true) {
    const ssize_t count = read(file.number(), to.data(), to.size());
    if (count >= 0) return count;
    if (errno != EINTR) fail_access("read", path);
  }
}

bool has_changed(const Descriptor& file, const struct stat& before) {
  struct stat now {};
  return fstat(file.number(), &now) == 0 &&
         (now.st_size != before.st_size || now.st_mtim.tv_sec != before.st_mtim.tv_sec ||
          now.st_mtim.tv_nsec != before.st_mtim.tv_nsec);
}

}  // namespace

FileBytes read_file(const std::string& path) {
  return read_file(path, [](char /*first_byte*/) { return INT64_MAX; });
}

FileBytes read_file(const std::string& path, FunctionRef<int64_t(char)> limit_for) {
  check_path("read", path);
  const Descriptor file(path, O_RDONLY);
  struct stat status {};
  if (!file.is_open() || fstat(file.number(), &status) != 0) fail_access("read", path);
  const int64_t size = S_ISREG(status.st_mode) ? status.st_size : 0;
  try {
    char first = 0;
    if (read_some(file, {&first, 1}, path) == 0) return ByteBuffer(0).finish();
    const int64_t most_bytes = limit_for(first);
    check_size(size, most_bytes);
    ByteBuffer buffer(size + 1);
    avoid_huge_pages({buffer.spare().data(), buffer.spare().size()});
    populate_pages({buffer.spare().data(), buffer.spare().size()});
    buffer.spare()[0] = first;
    for (int64_t count = 1; count != 0; count = read_some(file, buffer.spare(), path)) {
      buffer.advance(count);
      check_size(buffer.size(), most_bytes);
    }
    if (size != 0 && has_changed(file, status)) {
      fail(Code::kFileAccess, "cannot read ", quote(path), ": it was written to while being read");
    }
    return std::move(buffer).finish();
  } catch (const Error& error) {
    if (error.code == Code::kFileAccess) throw;
    fail(error.code, "cannot read ", quote(path), ": ", error.what());
  }
}

std::string real_path_of_file(const std::string& path) {
  check_path("read", path);
  char real[PATH_MAX];
  struct stat status {};
  if (realpath(path.c_str(), real) == nullptr || stat(real, &status) != 0)
    fail_access("read", path);
  if (!S_ISREG(status.st_mode)) fail(Code::kFileAccess, quote(path), " is not a regular file");
  return real;
}

void write_all(int descriptor, std::string_view bytes, const std::string& name) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_access("write", name);
    if (count > 0) bytes.remove_prefix(count);
  }
}

bool file_starts_with(const std::string& path, std::string_view start) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  const Descriptor file(path, O_RDONLY);
  std::string found(start.size(), 0);
  return read(file.number(), found.data(), found.size()) > 0 && found == start;
}

bool file_exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool is_same_file(const std::string& a, const std::string& b) {
  struct stat first {};
  struct stat second {};
  return stat(a.c_str(), &first) == 0 && stat(b.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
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
