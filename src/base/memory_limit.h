// Keeps allocations within the cgroup's memory limit. Linux grants an allocation past that limit,
// and kills the process when it uses the memory.
#pragma once

#include <cstddef>
#include <cstdint>

namespace mind {

// Smaller allocations are not counted, and so cost nothing more.
inline constexpr int64_t kLeastClaimedBytes = 64 << 10;

// Made before an allocation, and kept until `commit`. Fails with E6004 if there is no room.
class MemoryClaim {
 public:
  explicit MemoryClaim(int64_t bytes);
  ~MemoryClaim();
  MemoryClaim(const MemoryClaim&) = delete;
  MemoryClaim& operator=(const MemoryClaim&) = delete;

  // Under a limit it touches the new block's pages, so that the next claim finds them counted.
  void commit(void* block) const;

 private:
  int64_t bytes_;
};

}  // namespace mind
