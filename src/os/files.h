// Files and the standard streams. Paths are UTF-8.
#pragma once

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace mind::os {

// Reads as "cannot VERB PATH: WHAT".
struct FileError : std::runtime_error {
  FileError(const char* failed_verb, std::string failed_path, const std::string& reason)
      : std::runtime_error(reason), verb(failed_verb), path(std::move(failed_path)) {}

  const char* verb;
  std::string path;
};

[[noreturn]] inline void fail_access(const char* verb, const std::string& path, int error = errno) {
  throw FileError(verb, path, std::strerror(error));
}

inline void check_path(const char* verb, const std::string& path) {
  if (path.empty()) fail_access(verb, path, ENOENT);
  if (path.find('\0') != std::string::npos) fail_access(verb, path, EINVAL);
}

struct FileInfo {
  bool is_regular = false;
  int64_t bytes = 0;
  uint64_t device = 0;
  uint64_t number = 0;  // On that device.
  // Nanoseconds since 1970. The second also moves when a file is renamed into place.
  int64_t written_at = 0;
  int64_t changed_at = 0;
};
// It follows links. None if there is no such file.
std::optional<FileInfo> file_info(const std::string& path);
// The absolute path with no links in it. Empty, with errno set, if there is no such file.
std::string real_path(const std::string& path);

class InputFile {
 public:
  explicit InputFile(const std::string& path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  FileInfo info() const;
  // Gives 0 at the end.
  int64_t read_some(std::span<char> to) const;

 private:
  std::string path_;
  intptr_t handle_ = -1;
};

void write_to_standard_output(std::string_view bytes);
bool standard_error_is_terminal();

struct NewFile {
  std::string path;
  std::span<const std::string_view> parts;
  bool executable = false;
};
// Keeps the promises of io/atomic_write.h.
void replace_files(std::span<const NewFile> files);
// Fails now where that surely would.
void check_can_write(const std::string& path);

}  // namespace mind::os
