// The limits of this process's control groups (v1 or v2) and of their ancestors. `root` is put
// before every path that is read.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace mind::os {

// The tightest CPU quota, rounded up to whole CPUs, or 0 where there is none.
int cgroup_cpu_limit(const std::string& root = {});

struct MemoryLimit {
  int64_t bytes = 0;
  int64_t free_bytes = 0;  // With the file cache, which the system gives up on demand.
};

// The limit that leaves the least memory free, if there is one.
std::optional<MemoryLimit> cgroup_memory_limit(const std::string& root = {});

}  // namespace mind::os
