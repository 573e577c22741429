#include "profile/recorder.h"

#include <algorithm>

#include "profile/clock.h"
#include "runtime/executable.h"
#include "threads/pool.h"
#include "threads/task_observer.h"

namespace mind::profile {
namespace {

// Past this many, further executables share one row.
constexpr size_t kMostRows = 20'000;

// The system's clock waits for all earlier instructions, which small kernels would feel.
int64_t ticks_now() {
#if defined(__x86_64__)
  return static_cast<int64_t>(__builtin_ia32_rdtsc());
#else
  return nanoseconds_now();
#endif
}

uint32_t track_of_this_thread() {
  static std::atomic<uint32_t> next = kFirstCallerTrack;
  thread_local const uint32_t track = next++;
  return track;
}

}  // namespace

// Times a run with no lock, and hands the figures to the recorder at its end.
class ThreadTap final : public RunObserver, public threads::TaskObserver {
 public:
  ThreadTap() = default;
  ThreadTap(const ThreadTap&) = delete;
  ThreadTap& operator=(const ThreadTap&) = delete;
  ~ThreadTap() override { exchange_observer(nullptr); }

  static ThreadTap& of_this_thread() {
    thread_local ThreadTap tap;
    return tap;
  }

  std::vector<std::weak_ptr<std::shared_ptr<Recorder>>> tickets;

  void follow_tickets() {
    std::erase_if(tickets, [](const auto& ticket) { return ticket.expired(); });
    if (recorder_ == nullptr) exchange_observer(tickets.empty() ? nullptr : this);
  }

  void begin_run(const std::shared_ptr<const Executable>& executable,
                 const KernelTable& kernels) override {
    std::shared_ptr<std::shared_ptr<Recorder>> ticket;
    for (size_t i = tickets.size(); ticket == nullptr && i-- > 0;) ticket = tickets[i].lock();
    if (ticket == nullptr) return;
    rows_ = (*ticket)->rows_for(executable, kernels);
    totals_.assign(executable->plan().steps.size(), {});
    room_ = static_cast<size_t>((*ticket)->room_.load(std::memory_order_relaxed));
    events_.clear();
    workers_.assign(room_ > 0 ? kernels.thread_count() : 0, {});
    if (workers_.size() > 1) threads::observe_tasks(this);
    recorder_ = *ticket;
    step_ = kNoStep;
    run_begin_ = room_ > 0 ? ticks_now() : 0;
  }

  void begin_step(size_t step) override {
    if (recorder_ == nullptr) return;
    const int64_t now = ticks_now();
    if (step_ != kNoStep) end_step(now);
    step_ = step;
    step_begin_ = now;
  }

  void set_device_time(int64_t nanoseconds) override {
    if (recorder_ == nullptr) return;
    totals_[step_].device_nanoseconds += nanoseconds;
    totals_[step_].is_timed_by_device = true;
  }

  void end_run() override {
    if (recorder_ == nullptr) return;
    if (workers_.size() > 1) threads::observe_tasks(nullptr);
    const std::shared_ptr<Recorder> recorder = std::move(recorder_);
    const int64_t now = ticks_now();
    if (step_ != kNoStep) end_step(now);

    const std::lock_guard lock(recorder->mutex_);
    TimeProfile& profile = recorder->profile_;
    const auto row_of = [&](size_t step) {
      return rows_ ? (*rows_)[step] : recorder->overflow_row_;
    };
    ++profile.runs;
    for (size_t step = 0; step < totals_.size(); ++step) {
      if (totals_[step].calls == 0) continue;
      KernelTime& kernel = profile.kernels[row_of(step)];
      kernel.calls += totals_[step].calls;
      if (!totals_[step].is_timed_by_device) kernel.nanoseconds += totals_[step].ticks;
      kernel.device_nanoseconds += totals_[step].device_nanoseconds;
    }
    recorder->keep({Event::Kind::kRun, 0, track_, run_begin_, now});
    for (Event event : events_) {
      event.index = row_of(event.index);
      recorder->keep(event);
    }
  }

  void begin_task(int worker) noexcept override {
    if (is_traced(worker) && workers_[worker].begin == 0) workers_[worker].begin = ticks_now();
  }
  void end_task(int worker) noexcept override {
    if (is_traced(worker)) workers_[worker].end = ticks_now();
  }

 private:
  static constexpr size_t kNoStep = ~size_t{0};

  struct Total {
    int64_t calls = 0;
    int64_t ticks = 0;
    int64_t device_nanoseconds = 0;
    bool is_timed_by_device = false;
  };
  // From a worker's first task in a step to the end of its last. Each has its own cache lines.
  struct alignas(128) Busy {
    int64_t begin = 0;
    int64_t end = 0;
  };

  bool is_traced(int worker) const { return worker > 0 && worker < std::ssize(workers_); }

  void end_step(int64_t now) {
    ++totals_[step_].calls;
    totals_[step_].ticks += std::max<int64_t>(now - step_begin_, 0);
    if (events_.size() >= room_) return;
    const auto step = static_cast<uint32_t>(step_);
    events_.push_back({Event::Kind::kKernel, step, track_, step_begin_, now});
    for (uint32_t worker = 1; worker < workers_.size(); ++worker) {
      Busy& busy = workers_[worker];
      if (busy.begin == 0) continue;
      events_.push_back({Event::Kind::kKernel, step, worker, busy.begin, busy.end});
      busy.begin = 0;
    }
  }

  const uint32_t track_ = track_of_this_thread();
  std::shared_ptr<Recorder> recorder_;  // Set during a run.
  Recorder::RowOfEachStep rows_;
  std::vector<Total> totals_;
  std::vector<Event> events_;
  std::vector<Busy> workers_;
  size_t room_ = 0;
  size_t step_ = kNoStep;
  int64_t step_begin_ = 0;
  int64_t run_begin_ = 0;
};

// The thread may be stopped between its looks at the two clocks, so the closest of a few counts.
Recorder::Moment Recorder::Moment::now() {
  Moment best;
  int64_t least_gap = INT64_MAX;
  for (int tries = 0; tries < 4; ++tries) {
    const int64_t before = nanoseconds_now();
    const int64_t ticks = ticks_now();
    const int64_t gap = nanoseconds_now() - before;
    if (gap < least_gap) best = {ticks, before + gap / 2};
    least_gap = std::min(least_gap, gap);
  }
  return best;
}

Recorder::Recorder(bool keeps_events) : room_(keeps_events ? kMostEvents : 0) {
  // Written once now, so that no run pays for the page faults.
  profile_.events.resize(room_);
  profile_.events.clear();
}

Recorder::RowOfEachStep Recorder::rows_for(const std::shared_ptr<const Executable>& executable,
                                           const KernelTable& kernels) {
  const std::lock_guard lock(mutex_);
  // While its executable lives, no other table can have the address.
  const auto known = programs_.find(&kernels);
  if (known != programs_.end() && !known->second.executable.expired()) return known->second.rows;

  std::vector<KernelTime>& all = profile_.kernels;
  if (all.size() >= kMostRows) {
    if (overflow_row_ == 0) {
      all.push_back({.summary = "the kernels of further programs",
                     .credits = {{.stack = CallStack(1), .fraction = 1}}});
      overflow_row_ = static_cast<uint32_t>(all.size() - 1);
    }
    return nullptr;
  }
  const plan::Plan& plan = executable->plan();
  auto rows = std::make_shared<std::vector<uint32_t>>(plan.steps.size());
  if (rows->empty()) return rows;
  for (size_t step = 0; step < plan.steps.size(); step += kernels[step].steps) {
    const bool prints = std::holds_alternative<plan::Print>(plan.steps[step].action);
    if (!is_kernel(plan.steps[step].action) && !prints) continue;
    (*rows)[step] = static_cast<uint32_t>(all.size());
    all.push_back(
        describe_kernel(plan, *executable->graph().sites(), kernels, executable->target(), step));
    all.back().is_on_gpu = executable->device_program() != nullptr;
  }
  programs_[&kernels] = {executable, rows};
  return rows;
}

void Recorder::keep(const Event& event) {
  const int64_t room = room_.load(std::memory_order_relaxed);
  if (room > 0) {
    profile_.events.push_back(event);
    room_.store(room - 1, std::memory_order_relaxed);
  } else {
    profile_.has_all_events = false;
  }
}

void Recorder::add_section(uint32_t index, int64_t begin, int64_t end) {
  const std::lock_guard lock(mutex_);
  keep({Event::Kind::kSection, index, track_of_this_thread(), begin, end});
}

TimeProfile Recorder::profile() const {
  const std::lock_guard lock(mutex_);
  const Moment now = Moment::now();
  const double tick = static_cast<double>(now.nanoseconds - start_.nanoseconds) /
                      static_cast<double>(std::max<int64_t>(now.ticks - start_.ticks, 1));
  const auto lasting = [&](int64_t ticks) {
    return static_cast<int64_t>(static_cast<double>(ticks) * tick);
  };
  TimeProfile profile = profile_;
  for (KernelTime& kernel : profile.kernels) {
    kernel.nanoseconds = lasting(kernel.nanoseconds) + kernel.device_nanoseconds;
    profile.nanoseconds += kernel.nanoseconds;
  }
  for (Event& event : profile.events) {
    if (event.kind == Event::Kind::kSection) continue;
    event.begin = start_.nanoseconds + lasting(event.begin - start_.ticks);
    event.end = start_.nanoseconds + lasting(event.end - start_.ticks);
  }
  return profile;
}

Recording::Recording(std::shared_ptr<Recorder> recorder)
    : ticket_(std::make_shared<std::shared_ptr<Recorder>>(std::move(recorder))) {
  ThreadTap& tap = ThreadTap::of_this_thread();
  tap.tickets.emplace_back(ticket_);
  tap.follow_tickets();
}

Recording::~Recording() {
  ticket_.reset();
  ThreadTap::of_this_thread().follow_tickets();
}

}  // namespace mind::profile
