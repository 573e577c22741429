#pragma once

#include <atomic>
#include <map>

#include "base/fork.h"
#include "profile/time_profile.h"
#include "runtime/observer.h"

namespace mind::profile {

// Adds up the kernels' times, for any executables and threads, in bounded memory.
class Recorder {
 public:
  // Events are for a trace. The first `kMostEvents` are kept.
  static constexpr int64_t kMostEvents = 100'000;
  explicit Recorder(bool keeps_events);

  // The runs that have ended.
  TimeProfile profile() const;

  // On the track of the calling thread.
  void add_section(uint32_t index, int64_t begin, int64_t end);

 private:
  friend class ThreadTap;
  // For each step of a plan, its row in `kernels`. Empty if there was no room for more.
  using RowOfEachStep = std::shared_ptr<const std::vector<uint32_t>>;

  RowOfEachStep rows_for(const std::shared_ptr<const Executable>& executable,
                         const KernelTable& kernels);
  void keep(const Event& event);

  struct Program {
    std::weak_ptr<const Executable> executable;
    RowOfEachStep rows;
  };
  // One moment on the CPU's cheap counter and on the system's clock.
  struct Moment {
    int64_t ticks = 0;
    int64_t nanoseconds = 0;

    static Moment now();
  };

  const Moment start_ = Moment::now();
  mutable Mutex mutex_;
  TimeProfile profile_;  // Its runs' and kernels' times are still in ticks.
  std::map<const KernelTable*, Program> programs_;
  uint32_t overflow_row_ = 0;  // 0 until it is needed.
  std::atomic<int64_t> room_;
};

// While it lives, the runs of the thread that made it go to the recorder, unless a later one takes
// them. It may end on any thread and in any order.
class Recording {
 public:
  explicit Recording(std::shared_ptr<Recorder> recorder);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

 private:
  std::shared_ptr<std::shared_ptr<Recorder>> ticket_;
};

}  // namespace mind::profile
