#include "os/process.h"

#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstdlib>

#include "os/host.h"
#include "os/posix/descriptor.h"

namespace mind::os {
namespace {

// From a file of "key: value" lines. Empty if the file or the key is not there.
std::string read_field(const std::string& path, const std::string& key) {
  const std::string text = '\n' + read_all(Descriptor(path, O_RDONLY).number());
  const size_t colon = text.find(':', text.find('\n' + key));
  if (colon == text.npos) return {};
  const size_t start = std::min(text.find_first_not_of(" \t", colon + 1), text.size());
  return text.substr(start, text.find('\n', start) - start);
}

}  // namespace

std::vector<std::string> command_line(int argc, const char* const* argv) {
  return {argv, argv + argc};
}

std::string own_executable() {
  // The link stays right even if a new build replaces the file while we start.
  constexpr char kLink[] = "/proc/self/exe";
  if (access(kLink, F_OK) == 0) return kLink;
  const auto* started_as = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  return started_as != nullptr ? started_as : "";
}

int64_t peak_memory_bytes() {
  // getrusage also counts what the parent held when it forked, so it is only the fallback.
  int64_t kibibytes = std::strtoll(read_field("/proc/self/status", "VmHWM").c_str(), nullptr, 10);
  if (rusage usage{}; kibibytes == 0 && getrusage(RUSAGE_SELF, &usage) == 0)
    kibibytes = usage.ru_maxrss;
  return kibibytes * 1024;
}

std::string cpu_name() {
  std::string name = read_field("/proc/cpuinfo", "model name");
  if (utsname system{}; name.empty() && uname(&system) == 0) name = system.machine;
  return name;
}

}  // namespace mind::os
