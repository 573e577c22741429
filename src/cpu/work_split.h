// How the kernels that stream through memory share their work among threads.
#pragma once

#include <algorithm>

#include "base/memory.h"
#include "cpu/kernel.h"
#include "threads/pool.h"

namespace mind::cpu {

// Rough costs on one core. They only decide how many threads a kernel takes.
inline constexpr double kNanosecondsPerByte = 0.008;
inline constexpr double kNanosecondsPerStridedElement = 0.2;
inline constexpr double kNanosecondsPerThread = 8000;  // The least that repays waking one.

// More tasks than threads, so that a late or slow thread holds the others up less.
inline constexpr int64_t kTasksPerThread = 4;

inline int threads_for(double nanoseconds, int64_t independent_parts, const Target& target) {
  const auto limit = static_cast<double>(std::min<int64_t>(target.threads, independent_parts));
  return static_cast<int>(std::max(1.0, std::min(limit, nanoseconds / kNanosecondsPerThread)));
}

// Calls `work(first, last, worker)` on ranges that cover [0, count) and start on multiples of
// `grain`.
template <class Work>
void for_ranges(int thread_count, int64_t count, int64_t grain, const Work& work) {
  if (thread_count == 1) return work(int64_t{0}, count, 0);
  const int64_t grains = ceil_div(count, grain);
  const int64_t tasks = std::min(grains, thread_count * kTasksPerThread);
  const auto start = [&](int64_t task) {
    return std::min(count, (grains / tasks * task + grains % tasks * task / tasks) * grain);
  };
  threads::parallel_for(thread_count, tasks, [&](int64_t task, int worker) {
    work(start(task), start(task + 1), worker);
  });
}

// Lays aligned buffers end to end in a kernel's scratch.
class ScratchLayout {
 public:
  // The offset of a new buffer.
  int64_t add(int64_t bytes) {
    const int64_t offset = size_;
    size_ += round_up(bytes, kAlignment);
    return offset;
  }
  int64_t size() const { return size_; }

 private:
  int64_t size_ = 0;
};

}  // namespace mind::cpu
