#pragma once

#include <optional>

#include "profile/source_line.h"

namespace mind {
class Executable;
}

namespace mind::profile {

struct BufferUse {
  std::string name;  // As in --emit=plan.
  SourceLine source;
  std::string writer;  // The step that first writes it.
  int64_t bytes = 0;
  int64_t offset = 0;
  uint32_t first_step = 0;
  uint32_t last_step = 0;
};

// What one run of an executable needs.
struct MemoryProfile {
  std::vector<BufferUse> buffers;   // Those of the arena, in the order of the plan.
  std::vector<int64_t> live_bytes;  // In the arena, at each step.
  int64_t arena_bytes = 0;
  int64_t scratch_bytes = 0;
  int64_t input_bytes = 0;
  int64_t output_bytes = 0;
  int64_t constant_bytes = 0;
  int64_t bytes_without_reuse = 0;  // If each buffer had aligned memory of its own.
  std::optional<int64_t> allocator_peak_bytes;

  int64_t peak_bytes() const { return arena_bytes + scratch_bytes + output_bytes; }
  int64_t saved_bytes() const { return bytes_without_reuse - arena_bytes; }
};

MemoryProfile memory_profile_of(const Executable& executable);

// At most this many, the largest first.
std::vector<const BufferUse*> largest_buffers(const MemoryProfile& profile, size_t count);

}  // namespace mind::profile
