// Stops long work, on all the threads that share it, when its caller asks.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

#include "base/function_ref.h"

namespace mind::threads {

inline constexpr std::chrono::milliseconds kPollPeriod{50};

// Runs `work`, and from its `check_interrupt`s calls `poll` on this thread once in each period. If
// `poll` throws, the work is abandoned and that exception leaves this function.
void run_interruptibly(FunctionRef<void()> poll, FunctionRef<void()> work);

// A place where work may be abandoned, by an exception. It takes a few nanoseconds, and does
// nothing outside `run_interruptibly`. No lock may be held that `poll` could wait for.
void check_interrupt();

// The state of one `run_interruptibly`, which the pool shares with its workers.
class Interrupt {
 public:
  // What `check_interrupt` throws. It is no std::exception, so that nothing takes it for a failure.
  struct Abandoned {};

  // While it lives, this thread's work belongs to that interrupt, or to none.
  class Scope {
   public:
    explicit Scope(Interrupt* interrupt);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Interrupt* outer_;
  };

  explicit Interrupt(FunctionRef<void()> poll) : poll_(poll) {}
  static Interrupt* current();

  // On the caller's thread it polls first, if it is time to.
  bool is_raised();
  void check() {
    if (is_raised()) throw Abandoned{};
  }
  [[noreturn]] void rethrow_cause() const { std::rethrow_exception(cause_); }

 private:
  FunctionRef<void()> poll_;
  std::thread::id caller_ = std::this_thread::get_id();
  std::chrono::nanoseconds next_poll_{0};  // Set by the first check.
  std::exception_ptr cause_;
  std::atomic<bool> is_raised_ = false;
};

}  // namespace mind::threads
