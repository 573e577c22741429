#include "os/affinity.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace mind::os {
namespace {

struct Mask {
  cpu_set_t sets[8] = {};  // Room for 8192 CPUs, the most that Linux can be built for.

  // Empty if it cannot be read. Thread 0 is this one.
  static Mask of(pid_t thread) {
    Mask mask;
    sched_getaffinity(thread, sizeof mask.sets, mask.sets);
    return mask;
  }
  int count() const { return CPU_COUNT_S(sizeof sets, sets); }
  Mask with(Mask other) const {
    CPU_OR_S(sizeof sets, other.sets, other.sets, sets);
    return other;
  }
};

Mask callers_and_main_mask() { return Mask::of(0).with(Mask::of(getpid())); }

constinit Mask mask_at_load;

[[gnu::constructor]] void note_mask_at_load() { mask_at_load = callers_and_main_mask(); }

cpu_set_t* as_set(uint64_t* words) { return reinterpret_cast<cpu_set_t*>(words); }

}  // namespace

int affinity_cpus() {
  const int count = callers_and_main_mask().count();
  return count > 0 ? count : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
}

void take_process_affinity(int thread_count) {
  Mask mask = callers_and_main_mask();
  if (mask.count() < std::max(thread_count, 2)) mask = mask.with(mask_at_load);
  sched_setaffinity(0, sizeof mask.sets, mask.sets);
}

int current_cpu() { return sched_getcpu(); }

AwayFrom::AwayFrom(int cpu) {
  static_assert(sizeof before_ == sizeof(cpu_set_t));
  if (cpu < 0 || cpu >= CPU_SETSIZE || sched_getaffinity(0, sizeof before_, as_set(before_)) != 0)
    return;
  std::memcpy(during_, before_, sizeof during_);
  during_[cpu / 64] &= ~(uint64_t{1} << cpu % 64);
  narrowed_ =
      CPU_COUNT(as_set(during_)) > 0 && sched_setaffinity(0, sizeof during_, as_set(during_)) == 0;
}

AwayFrom::~AwayFrom() {
  // A mask that somebody else has set in the meantime stands.
  cpu_set_t now;
  if (narrowed_ && sched_getaffinity(0, sizeof now, &now) == 0 && CPU_EQUAL(&now, as_set(during_)))
    sched_setaffinity(0, sizeof before_, as_set(before_));
}

}  // namespace mind::os
