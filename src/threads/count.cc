#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include "base/error.h"
#include "os/affinity.h"
#include "os/cgroup.h"
#include "threads/pool.h"

namespace mind::threads {
namespace {

// Read once. A guarded static would stay locked in a child forked during the first read.
int quota_cpus() {
  static constinit std::atomic<int> known = 0;
  if (known == 0) {
    const int limit = os::cgroup_cpu_limit();
    known = limit == 0 ? kMaxThreads : std::min(limit, kMaxThreads);
  }
  return known;
}

}  // namespace

int available_cpus() {
  const int allowed = os::affinity_cpus();
  return allowed <= 1 ? 1 : std::min(allowed, quota_cpus());
}

int default_count() {
  const char* setting = std::getenv("MIND_THREADS");
  if (setting == nullptr || *setting == '\0') return available_cpus();
  const std::string_view text = setting;
  int count = 0;
  const char* end = std::from_chars(setting, setting + text.size(), count).ptr;
  if (*end != '\0' || count < 1 || count > kMaxThreads) {
    fail(Code::kInvalidArgument, "MIND_THREADS is ", quote(text),
         ", but must be a whole number from 1 to ", kMaxThreads);
  }
  return count;
}

}  // namespace mind::threads
