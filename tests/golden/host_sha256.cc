// io/sha256.h for the core build, which has no compiled library for its target. A program under
// QEMU can start the host's programs, so the host's Python does the hashing.
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "io/sha256.h"

namespace mind::io {
namespace {

constexpr char kHasher[] = R"(
import hashlib, os, sys
while size := sys.stdin.buffer.readline():
    os.write(0, hashlib.sha256(sys.stdin.buffer.read(int(size))).hexdigest().encode())
)";

// Returns our end of a socket that is its standard input.
int start_hasher() {
  int ends[2];
  MIND_CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
  if (fork() == 0) {
    dup2(ends[1], STDIN_FILENO);
    execlp("python3", "python3", "-c", kHasher, nullptr);
    _exit(1);
  }
  close(ends[1]);
  return ends[0];
}

}  // namespace

std::string sha256(List<std::string_view> parts) {
  static const int hasher = start_hasher();
  std::string bytes;
  for (const std::string_view part : parts) bytes += part;
  const std::string request = cat(bytes.size(), '\n', bytes);
  std::string result(64, '\0');
  if (send(hasher, request.data(), request.size(), MSG_NOSIGNAL) != std::ssize(request) ||
      recv(hasher, result.data(), result.size(), MSG_WAITALL) != std::ssize(result)) {
    fail(Code::kInternal, "the core build needs python3 for SHA-256, and it did not answer");
  }
  return result;
}

}  // namespace mind::io
