// Which CPUs the process may use. A mask belongs to a thread, and a new thread inherits it.
#pragma once

#include <cstdint>

namespace mind::os {

// The CPUs in the masks of the main thread and of this one.
int affinity_cpus();

// For a new worker, one of `thread_count`: takes the main thread's mask in place of its creator's.
// If the main thread is pinned to too few CPUs, it adds those that the process had when it loaded
// this library, which `taskset` limits.
void take_process_affinity(int thread_count);

// The one that this thread is on, or -1 if the system does not say.
int current_cpu();

// While it lives, this thread keeps off one CPU if it has another. Linux often wakes a thread on
// its waker's CPU and can leave the two there for many milliseconds, while other CPUs are idle.
class AwayFrom {
 public:
  explicit AwayFrom(int cpu);
  ~AwayFrom();
  AwayFrom(const AwayFrom&) = delete;
  AwayFrom& operator=(const AwayFrom&) = delete;

 private:
  using Words = uint64_t[16];
  [[maybe_unused]] Words before_{};
  [[maybe_unused]] Words during_{};
  [[maybe_unused]] bool narrowed_ = false;
};

}  // namespace mind::os
