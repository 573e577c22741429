#include "os/files.h"

#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "os/posix/descriptor.h"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

namespace mind::os {
namespace {

// macOS refuses to read or write 2 GiB at once.
constexpr size_t kMostBytesAtOnce = 1 << 30;

FileInfo info_of(const struct stat& status) {
  const auto nanoseconds = [](const timespec& time) {
    return static_cast<int64_t>(time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec);
  };
  return {S_ISREG(status.st_mode),
          status.st_size,
          static_cast<uint64_t>(status.st_dev),
          status.st_ino,
          nanoseconds(status.st_mtim),
          nanoseconds(status.st_ctim)};
}

}  // namespace

std::optional<FileInfo> file_info(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return info_of(status);
}

std::string real_path(const std::string& path) {
  char real[PATH_MAX];
  return realpath(path.c_str(), real) != nullptr ? real : "";
}

InputFile::InputFile(const std::string& path) : path_(path) {
  check_path("read", path);
  handle_ = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (handle_ < 0) fail_access("read", path);
}

InputFile::~InputFile() { close(static_cast<int>(handle_)); }

FileInfo InputFile::info() const {
  struct stat status {};
  if (fstat(static_cast<int>(handle_), &status) != 0) fail_access("read", path_);
  return info_of(status);
}

int64_t InputFile::read_some(std::span<char> to) const {
  while (true) {
    const ssize_t count =
        read(static_cast<int>(handle_), to.data(), std::min(to.size(), kMostBytesAtOnce));
    if (count >= 0) return count;
    if (errno != EINTR) fail_access("read", path_);
  }
}

void write_all(int descriptor, std::string_view bytes, const std::string& name) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), std::min(bytes.size(), kMostBytesAtOnce));
    if (count < 0 && errno != EINTR) fail_access("write", name);
    if (count > 0) bytes.remove_prefix(count);
  }
}

std::string read_all(int descriptor) {
  std::string text;
  char chunk[4096];
  for (ssize_t size = 0; (size = read(descriptor, chunk, sizeof chunk)) > 0;)
    text.append(chunk, size);
  return text;
}

void write_to_standard_output(std::string_view bytes) {
  write_all(STDOUT_FILENO, bytes, "standard output");
}

bool standard_error_is_terminal() { return isatty(STDERR_FILENO) != 0; }

}  // namespace mind::os
