// Each thread is dealt a run of the tasks, so that repeated calls find their data in the same
// cache, and takes from the far end of the others' runs when its own is done. A worker reads the
// job only while it holds one of its tasks, so the caller never waits for one that came too late.
#include "threads/pool.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>

#include "base/dims.h"
#include "base/float_mode.h"
#include "os/affinity.h"
#include "os/threads.h"
#include "threads/interrupt.h"
#include "threads/subnormals.h"
#include "threads/task_observer.h"

namespace mind::threads {
namespace {

using Task = FunctionRef<void(int64_t, int)>;

// Two cache lines, because some CPUs fetch them in pairs.
constexpr size_t kApart = 128;
// A waiting thread polls, then offers its CPU between polls, then sleeps.
constexpr std::chrono::microseconds kYieldAfter{20};
constexpr std::chrono::microseconds kSleepAfter{300};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// False if it is time to sleep. Threads are `crowded` if there are more of them than CPUs.
template <class Ready>
bool poll(bool crowded, const Ready& ready) {
  constexpr int kSpinsPerClockRead = 32;
  std::chrono::steady_clock::time_point start;
  for (bool first = true;; first = false) {
    for (int i = 0; i < kSpinsPerClockRead; ++i) {
      if (ready()) return true;
      relax();
    }
    const auto now = std::chrono::steady_clock::now();
    if (first) start = now;
    if (now - start > kSleepAfter) return false;
    if (crowded || now - start > kYieldAfter) os::yield();
  }
}

// Lets one thread wait for a condition on sequentially consistent atomics.
class Sleeper {
 public:
  // Returns when `ready` holds or after a `wake`, and after a poll period if it `polls`.
  template <class Ready>
  void sleep(const Ready& ready, bool polls = false) {
    asleep_ = 1;
    if (!ready()) os::wait_while(asleep_, 1, polls ? kPollPeriod : std::chrono::milliseconds(0));
    asleep_ = 0;
  }

  void wake() {
    if (asleep_ == 0 || asleep_.exchange(0) == 0) return;
    os::wake_one(asleep_);
  }

  void reset() { asleep_ = 0; }

 private:
  std::atomic<int> asleep_ = 0;
};

// The chunks of the current job that are left in one thread's share. The thread count is in the
// same word, so that a worker left over from a wider job cannot claim one.
struct Run {
  uint64_t begin : 24;
  uint64_t end : 24;
  uint64_t threads : 16;
};
constexpr int64_t kMaxChunks = 1 << 20;

struct alignas(kApart) Seat {
  std::atomic<uint64_t> run = 0;
  Sleeper sleeper;

  bool has_work() const {
    const auto left = std::bit_cast<Run>(run.load());
    return left.begin < left.end;
  }

  // A chunk's number, or -1.
  int64_t claim(int worker, bool from_front) {
    for (uint64_t seen = run;;) {
      auto left = std::bit_cast<Run>(seen);
      if (left.begin == left.end || worker >= static_cast<int>(left.threads)) return -1;
      const int64_t chunk = from_front ? left.begin++ : --left.end;
      if (run.compare_exchange_weak(seen, std::bit_cast<uint64_t>(left))) return chunk;
    }
  }
};

struct alignas(kApart) Job {
  const Task* task = nullptr;
  Interrupt* interrupt = nullptr;
  int64_t task_count = 0;
  int64_t chunk_size = 0;
  bool flushes_subnormals = false;
  std::atomic<int64_t> unfinished_chunks = 0;
};

// Constant-initialised and never destroyed, so that it is usable during start-up and exit.
class Pool {
 public:
  void grow(int thread_count) {
    if (workers_ + 1 >= thread_count || growing_.exchange(true)) return;
    attempted_ = thread_count;
    note_callers_cpu();
    while (workers_ + 1 < thread_count && os::start_worker(start_worker, &seats_[workers_ + 1]))
      ++workers_;
    growing_ = false;
  }

  // False if the caller has to do the work alone.
  bool run(int thread_count, int64_t task_count, const Task& task) {
    if (thread_count > attempted_) grow(thread_count);
    const int threads = std::min(thread_count, workers_ + 1);
    if (threads == 1 || busy_.exchange(true, std::memory_order_acquire)) return false;

    const int64_t chunk_size = task_count <= kMaxChunks ? 1 : ceil_div(task_count, kMaxChunks);
    const int64_t chunks = ceil_div(task_count, chunk_size);
    note_callers_cpu();
    Interrupt* const interrupt = Interrupt::current();
    job_.task = &task;
    job_.interrupt = interrupt;
    job_.task_count = task_count;
    job_.chunk_size = chunk_size;
    job_.flushes_subnormals = FlushSubnormals::is_on();
    job_.unfinished_chunks.store(chunks, std::memory_order_relaxed);
    for (int worker = 0; worker < threads; ++worker) {
      Run share{};
      share.begin = chunks * worker / threads;
      share.end = chunks * (worker + 1) / threads;
      share.threads = threads;
      seats_[worker].run = std::bit_cast<uint64_t>(share);
    }
    wake_helpers_of(0, threads);
    work(0, threads);
    const auto finished = [this] { return job_.unfinished_chunks == 0; };
    while (!poll(is_crowded(threads), finished)) {
      seats_[0].sleeper.sleep(finished, interrupt != nullptr && !interrupt->is_raised());
    }
    busy_.store(false, std::memory_order_release);
    if (interrupt != nullptr) interrupt->check();
    return true;
  }

  // The child of a fork has none of the other threads, whatever they were doing.
  void forget_threads() {
    for (int worker = 0; worker <= std::min(workers_ + 1, kMaxThreads - 1); ++worker) {
      seats_[worker].run = 0;
      seats_[worker].sleeper.reset();
    }
    workers_ = attempted_ = cpus_ = 0;
    growing_ = busy_ = false;
  }

 private:
  static void* start_worker(void* seat);

  [[noreturn]] void serve(int worker) {
    os::name_this_thread("mind-worker");
    os::take_process_affinity(attempted_);
    const DefaultFloatMode float_mode;
    cpus_ = available_cpus();
    Seat& seat = seats_[worker];
    for (;;) {
      const int threads = static_cast<int>(std::bit_cast<Run>(seat.run.load()).threads);
      wake_helpers_of(worker, threads);
      const bool crowded = is_crowded(threads);
      if (!crowded && os::current_cpu() == callers_cpu_)
        const os::AwayFrom step_aside(callers_cpu_);
      work(worker, threads);
      const auto has_work = [&] { return seat.has_work(); };
      if (poll(crowded, has_work)) continue;
      const os::AwayFrom until_woken(crowded ? -1 : callers_cpu_.load());
      seat.sleeper.sleep(has_work);
    }
  }

  void note_callers_cpu() {
    if (const int cpu = os::current_cpu(); cpu != callers_cpu_) callers_cpu_ = cpu;
  }

  bool is_crowded(int threads) const { return threads > cpus_; }

  // Waking is a system call, so it is spread over a tree.
  void wake_helpers_of(int worker, int threads) {
    constexpr int kFanOut = 4;
    const int first = worker * kFanOut + 1;
    for (int helper = first; helper < std::min(first + kFanOut, threads); ++helper) {
      seats_[helper].sleeper.wake();
    }
  }

  void run_chunk(int64_t chunk, int worker) const {
    const int64_t first = chunk * job_.chunk_size;
    const int64_t last = std::min(first + job_.chunk_size, job_.task_count);
    const Task& task = *job_.task;
    const FlushSubnormals like_the_caller(job_.flushes_subnormals);
    for (int64_t index = first; index < last; ++index) task(index, worker);
  }

  void try_chunk(int64_t chunk, int worker) const {
    if (job_.interrupt->is_raised()) return;
    try {
      const Interrupt::Scope like_the_caller(job_.interrupt);
      run_chunk(chunk, worker);
    } catch (const Interrupt::Abandoned&) {  // NOLINT(bugprone-empty-catch): `run` throws it again.
    }
  }

  void work(int worker, int threads) {
    int64_t done = 0;
    for (int step = 0; step < threads; ++step) {
      Seat& seat = seats_[(worker + step) % threads];
      for (int64_t chunk = 0; (chunk = seat.claim(worker, step == 0)) >= 0; ++done) {
        job_.interrupt == nullptr ? run_chunk(chunk, worker) : try_chunk(chunk, worker);
      }
    }
    if (done > 0 && job_.unfinished_chunks.fetch_sub(done) == done && worker != 0) {
      seats_[0].sleeper.wake();
    }
  }

  Seat seats_[kMaxThreads];
  Job job_;
  alignas(kApart) std::atomic<bool> busy_ = false;
  alignas(kApart) std::atomic<int> workers_ = 0;
  std::atomic<int> attempted_ = 0;  // So that a refused thread is not asked for in every call.
  std::atomic<int> cpus_ = 0;
  std::atomic<int> callers_cpu_ = 0;
  std::atomic<bool> growing_ = false;
};

constinit Pool pool;

void* Pool::start_worker(void* seat) {
  pool.serve(static_cast<int>(static_cast<Seat*>(seat) - pool.seats_));
}

// Registered at load time, because a fork could fall in the middle of doing it on first use.
[[gnu::constructor]] void watch_forks() {
  os::on_fork(nullptr, nullptr, [] { pool.forget_threads(); });
}

thread_local TaskObserver* task_observer = nullptr;

bool run_in_pool(int threads, int64_t task_count, const Task& task) {
  TaskObserver* const observer = task_observer;
  if (observer == nullptr) return pool.run(threads, task_count, task);
  return pool.run(threads, task_count, [&](int64_t index, int worker) {
    observer->begin_task(worker);
    try {
      task(index, worker);
    } catch (const Interrupt::Abandoned&) {
      observer->end_task(worker);
      throw;
    }
    observer->end_task(worker);
  });
}

}  // namespace

void observe_tasks(TaskObserver* observer) { task_observer = observer; }

void reserve(int thread_count) { pool.grow(std::min(thread_count, kMaxThreads)); }

void parallel_for(int thread_count, int64_t task_count, Task task) {
  const auto threads = static_cast<int>(std::min<int64_t>({thread_count, task_count, kMaxThreads}));
  if (threads > 1 && run_in_pool(threads, task_count, task)) return;
  Interrupt* const interrupt = task_count > 1 ? Interrupt::current() : nullptr;
  for (int64_t index = 0; index < task_count; ++index) {
    if (interrupt != nullptr) interrupt->check();
    task(index, 0);
  }
}

}  // namespace mind::threads
