#include "engines/turn.h"

#include "base/error.h"
#include "base/fork.h"
#include "threads/futex.h"

namespace mind::engines {

bool Turns::try_take() {
  const int mark = fork_depth() + 1;
  return holder_.exchange(mark) != mark;
}

Turns::Turn::Turn(Turns& turns, const Poll& poll) : turns_(turns) {
  while (!turns.try_take()) {
    if (turns.thread_ == std::this_thread::get_id()) {
      fail(Code::kInterrupted, "the engine is in use by the call that this one has interrupted");
    }
    ++turns.waiters_;
    const bool was_woken = threads::wait_while(turns.holder_, fork_depth() + 1, poll != nullptr);
    --turns.waiters_;
    if (poll && !was_woken) poll();
  }
  turns.thread_.store(std::this_thread::get_id(), std::memory_order_relaxed);
}

Turns::Turn::~Turn() {
  turns_.thread_.store({}, std::memory_order_relaxed);
  turns_.holder_ = 0;
  if (turns_.waiters_ != 0) threads::wake_one(turns_.holder_);
}

}  // namespace mind::engines
