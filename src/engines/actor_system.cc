#include "engines/actor_system.h"

#include <cmath>
#include <thread>

#include "base/fork.h"
#include "engines/failures.h"
#include "engines/latency_histogram.h"
#include "engines/mailbox.h"
#include "engines/request_batcher.h"
#include "os/affinity.h"
#include "os/threads.h"
#include "threads/pool.h"

namespace mind::engines {
namespace {

thread_local const void* system_of_this_worker = nullptr;

// Thirty years stand for ever, so that no sum of times overflows.
Clock::duration to_duration(double seconds) {
  constexpr double kForever = 1e9;
  const double bounded = seconds >= 0 && seconds < kForever ? seconds : kForever;
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(bounded));
}

void check_range(std::string_view what, int64_t value, int64_t least, int64_t most) {
  if (value >= least && value <= most) return;
  fail(Code::kInvalidArgument, what, " is ", value, ", but must be from ", least, " to ", most);
}

}  // namespace

struct alignas(128) InferenceActorSystem::Worker {
  Worker(Model model, const ActorOptions& options)
      : mailbox(options.mailbox_capacity, options.max_batch,
                to_duration(options.max_delay_seconds)),
        batcher(std::move(model), interrupted_at) {
    requests.reserve(options.max_batch);
    answers.reserve(options.max_batch);
  }

  void serve() {
    while (mailbox.collect(requests)) {
      answers.resize(requests.size());
      record(answer_all());
      for (size_t i = 0; i < requests.size(); ++i) requests[i].on_answer(answers[i]);
      mailbox.finish(requests.size());
      requests.clear();
      answers.clear();
    }
  }

  // The batcher reports failures as answers, but that takes memory too.
  int64_t answer_all() {
    try {
      return batcher.answer(requests, answers);
    } catch (const std::bad_alloc&) {
      for (Answer& answer : answers) answer = {{}, out_of_memory};
      return 0;
    }
  }

  void record(int64_t runs) {
    const Clock::time_point now = Clock::now();
    const std::lock_guard lock(counts_mutex);
    counts.batches += runs;
    for (size_t i = 0; i < requests.size(); ++i) {
      ++(answers[i].error ? counts.failed : counts.completed);
      latencies.add(std::chrono::nanoseconds(now - requests[i].submitted).count());
    }
  }

  Mailbox mailbox;
  alignas(128) std::atomic<Clock::time_point> interrupted_at = Clock::time_point::min();
  RequestBatcher batcher;
  std::vector<Request> requests;
  std::vector<Answer> answers;
  std::thread thread;
  const Error out_of_memory{Code::kAllocationFailed, "out of memory"};  // Copies allocate nothing.

  std::mutex counts_mutex;
  ActorStatistics counts;
  LatencyHistogram latencies;
};

struct InferenceActorSystem::State {
  std::vector<std::unique_ptr<Worker>> workers;
  // A forked child has none of the workers, and their locks may be held for good.
  const int forks_at_start = fork_depth();
  std::atomic<int64_t> rejected = 0;
  std::mutex joining;
};

InferenceActorSystem::InferenceActorSystem(const Model& model, const ActorOptions& options)
    : state_(std::make_shared<State>()) {
  check_range("the worker count", options.workers, 0, threads::kMaxThreads);
  check_range("the mailbox's capacity", options.mailbox_capacity, 1, INT32_MAX);
  check_range("the largest batch", options.max_batch, 1, 1 << 16);
  if (!std::isfinite(options.max_delay_seconds) || options.max_delay_seconds < 0) {
    fail(Code::kInvalidArgument, "the longest delay is ", options.max_delay_seconds,
         " seconds, but must be finite and not negative");
  }
  const int count = on_threads(model, static_cast<int>(options.workers)).options().threads;
  const Model single_threaded = on_threads(model, 1);
  for (int i = 0; i < count; ++i) {
    state_->workers.push_back(std::make_unique<Worker>(single_threaded, options));
  }
  try {
    for (const auto& worker : state_->workers) {
      worker->thread = std::thread([kept = state_, &self = *worker, count] {
        os::take_process_affinity(count);
        os::name_this_thread("mind-actor");
        system_of_this_worker = kept.get();
        self.serve();
      });
    }
  } catch (const std::exception& error) {
    shutdown();
    fail(Code::kAllocationFailed, "cannot start ", count, " workers: ", error.what());
  }
}

InferenceActorSystem::~InferenceActorSystem() {
  // In a forked child, the references that the lost workers held keep the state from being freed.
  if (state_->forks_at_start != fork_depth()) return;
  shutdown();
  const std::lock_guard lock(state_->joining);
  for (const auto& worker : state_->workers) {
    if (worker->thread.joinable()) worker->thread.detach();
  }
}

InferenceActorSystem::State& InferenceActorSystem::state() const {
  if (state_->forks_at_start != fork_depth()) {
    throw_error(kStopped, "the actor system's workers are in the process that forked this one",
                "make a new actor system after the fork");
  }
  return *state_;
}

Request InferenceActorSystem::make_request(List<Tensor> arguments, OnAnswer on_answer) {
  Request request{{}, std::move(on_answer), Clock::now()};
  request.arguments.reserve(arguments.size());
  for (const Tensor& argument : arguments) {
    request.arguments.push_back(small_copy(argument.type(), argument.data()));
  }
  return request;
}

bool InferenceActorSystem::try_submit(Request& request, double timeout_seconds) {
  using enum Mailbox::Outcome;
  State& shared = state();
  const auto load_of = [](const auto& worker) { return worker->mailbox.load(); };
  Mailbox& idlest = (*std::ranges::min_element(shared.workers, {}, load_of))->mailbox;
  Mailbox::Outcome outcome = idlest.post(request, {});
  for (size_t i = 0; outcome == kFull && i < shared.workers.size(); ++i) {
    Mailbox& other = shared.workers[i]->mailbox;
    if (&other != &idlest) outcome = other.post(request, {});
  }
  if (outcome == kFull && timeout_seconds != 0 && system_of_this_worker != &shared) {
    outcome = idlest.post(request, Clock::now() + to_duration(timeout_seconds));
  }
  if (outcome == kClosed) {
    ++shared.rejected;
    fail(kStopped, "the actor system has been shut down");
  }
  return outcome == kAccepted;
}

void InferenceActorSystem::submit(Request& request, double timeout_seconds) {
  if (try_submit(request, timeout_seconds)) return;
  ++state_->rejected;
  throw_error(kMailboxesFull, "every mailbox is full", "try again, or wait longer for room");
}

void InferenceActorSystem::interrupt() {
  const Clock::time_point now = Clock::now();
  for (const auto& worker : state_->workers) worker->interrupted_at = now;
}

void InferenceActorSystem::close() {
  if (state_->forks_at_start != fork_depth()) return;
  for (const auto& worker : state_->workers) worker->mailbox.close();
}

void InferenceActorSystem::shutdown() {
  close();
  if (state_->forks_at_start != fork_depth() || system_of_this_worker == state_.get()) return;
  const std::lock_guard lock(state_->joining);
  for (const auto& worker : state_->workers) {
    if (worker->thread.joinable()) worker->thread.join();
  }
}

int InferenceActorSystem::worker_count() const { return static_cast<int>(state_->workers.size()); }

ActorStatistics InferenceActorSystem::statistics() const {
  ActorStatistics total{.rejected = state().rejected};
  LatencyHistogram latencies;
  for (const auto& worker : state_->workers) {
    const std::lock_guard lock(worker->counts_mutex);
    total.accepted += worker->mailbox.accepted();
    total.completed += worker->counts.completed;
    total.failed += worker->counts.failed;
    total.batches += worker->counts.batches;
    latencies.add(worker->latencies);
  }
  const auto seconds_at = [&](double fraction) {
    return static_cast<double>(latencies.percentile(fraction)) * 1e-9;
  };
  total.p50_seconds = seconds_at(0.5);
  total.p99_seconds = seconds_at(0.99);
  total.p999_seconds = seconds_at(0.999);
  total.max_seconds = seconds_at(1);
  return total;
}

}  // namespace mind::engines
