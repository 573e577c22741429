#include "threads/interrupt.h"

#include <utility>

#include "base/float_mode.h"
#include "os/threads.h"

namespace mind::threads {
namespace {

constinit thread_local Interrupt* current_interrupt = nullptr;

}  // namespace

Interrupt::Scope::Scope(Interrupt* interrupt)
    : outer_(std::exchange(current_interrupt, interrupt)) {}

Interrupt::Scope::~Scope() { current_interrupt = outer_; }

Interrupt* Interrupt::current() { return current_interrupt; }

bool Interrupt::is_raised() {
  if (is_raised_.load(std::memory_order_relaxed)) return true;
  if (std::this_thread::get_id() != caller_ || os::coarse_time() < next_poll_) return false;
  try {
    const Scope apart(nullptr);
    const DefaultFloatMode for_the_host;
    if (next_poll_.count() != 0) poll_();
  } catch (const std::exception&) {
    cause_ = std::current_exception();
    is_raised_ = true;
    return true;
  }
  next_poll_ = os::coarse_time() + kPollPeriod;
  return false;
}

void check_interrupt() {
  if (current_interrupt != nullptr) current_interrupt->check();
}

void run_interruptibly(FunctionRef<void()> poll, FunctionRef<void()> work) {
  Interrupt interrupt(poll);
  try {
    const Interrupt::Scope scope(&interrupt);
    work();
  } catch (const Interrupt::Abandoned&) {
    interrupt.rethrow_cause();
  }
}

}  // namespace mind::threads
