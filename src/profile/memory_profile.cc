#include "profile/memory_profile.h"

#include <algorithm>
#include <numeric>

#include "plan/printer.h"
#include "runtime/executable.h"

namespace mind::profile {

MemoryProfile memory_profile_of(const Executable& executable) {
  const plan::Plan& plan = executable.plan();
  MemoryProfile profile{.arena_bytes = plan.arena_bytes,
                        .scratch_bytes = executable.scratch_bytes()};
  std::vector<int64_t> changes(plan.steps.size() + 1);
  for (plan::BufferId id = 0; id < plan.buffers.size(); ++id) {
    const plan::Buffer& buffer = plan.buffers[id];
    if (buffer.kind == plan::Buffer::Kind::kInput) profile.input_bytes += buffer.bytes;
    if (buffer.kind == plan::Buffer::Kind::kOutput) profile.output_bytes += buffer.bytes;
    if (buffer.kind == plan::Buffer::Kind::kConstant) profile.constant_bytes += buffer.bytes;
    if (!buffer.is_in_arena()) continue;
    profile.buffers.push_back({cat('t', id), source_of(*executable.graph().sites(), buffer.site),
                               plan::summary_of(plan.steps[buffer.first_step].action), buffer.bytes,
                               buffer.offset, buffer.first_step, buffer.last_step});
    profile.bytes_without_reuse += round_up(buffer.bytes, kAlignment);
    changes[buffer.first_step] += buffer.bytes;
    changes[buffer.last_step + 1] -= buffer.bytes;
  }
  profile.live_bytes.resize(plan.steps.size());
  std::partial_sum(changes.begin(), changes.end() - 1, profile.live_bytes.begin());
  return profile;
}

std::vector<const BufferUse*> largest_buffers(const MemoryProfile& profile, size_t count) {
  std::vector<const BufferUse*> buffers;
  buffers.reserve(profile.buffers.size());
  for (const BufferUse& buffer : profile.buffers) buffers.push_back(&buffer);
  std::ranges::stable_sort(buffers, std::greater(), &BufferUse::bytes);
  buffers.resize(std::min(buffers.size(), count));
  return buffers;
}

}  // namespace mind::profile
