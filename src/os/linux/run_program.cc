#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "os/host.h"
#include "os/posix/descriptor.h"

namespace mind::os {
namespace {

constexpr int kDescriptors = 4;  // The three standard ones, and the script.

// A file with no name, which nothing has to clear away. Its descriptor is above the child's own.
class MemoryFile {
 public:
  explicit MemoryFile(const std::string& program, std::string_view content = {}) {
    const int first = memfd_create("mindc", MFD_CLOEXEC);
    descriptor = first < 0 ? first : fcntl(first, F_DUPFD_CLOEXEC, kDescriptors);
    const int error_number = errno;
    if (first >= 0) close(first);
    if (descriptor < 0) fail_access("run", program, error_number);
    try {
      write_all(descriptor, content, "the input of " + program);
    } catch (...) {
      close(descriptor);
      throw;
    }
    lseek(descriptor, 0, SEEK_SET);
  }
  ~MemoryFile() { close(descriptor); }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  std::string content() const {
    lseek(descriptor, 0, SEEK_SET);
    return read_all(descriptor);
  }

  int descriptor;
};

}  // namespace

bool can_run(const std::string& path) { return access(path.c_str(), X_OK) == 0; }

ProgramResult run_program(const std::string& path, std::span<const std::string> arguments,
                          std::string_view input, std::string_view script) {
  std::vector<char*> words{const_cast<char*>(path.c_str())};
  for (const std::string& argument : arguments)
    words.push_back(const_cast<char*>(argument.c_str()));
  words.push_back(nullptr);

  const MemoryFile files[kDescriptors] = {MemoryFile(path, input), MemoryFile(path),
                                          MemoryFile(path), MemoryFile(path, script)};
  posix_spawn_file_actions_t actions;
  int error_number = posix_spawn_file_actions_init(&actions);
  if (error_number != 0) fail_access("run", path, error_number);
  for (int i = 0; i < kDescriptors && error_number == 0; ++i)
    error_number = posix_spawn_file_actions_adddup2(&actions, files[i].descriptor, i);
  pid_t child = 0;
  if (error_number == 0)
    error_number = posix_spawn(&child, path.c_str(), &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error_number != 0) fail_access("run", path, error_number);

  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) fail_access("run", path);
  }
  return {status == 0, !WIFEXITED(status), files[STDOUT_FILENO].content(),
          files[STDERR_FILENO].content()};
}

}  // namespace mind::os
