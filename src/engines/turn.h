#pragma once

#include <atomic>
#include <functional>
#include <thread>

namespace mind::engines {

// An engine calls it now and then during a long call or wait. It may throw to stop the call.
using Poll = std::function<void()>;

// Guards memory that each holder writes before it reads, so it may be held for as long as a model
// runs. A fork does not wait for it, and the child finds it free.
class Turns {
 public:
  // One caller's turn, which it waits for.
  class Turn {
   public:
    Turn(Turns& turns, const Poll& poll);
    ~Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

   private:
    Turns& turns_;
  };

 private:
  bool try_take();

  std::atomic<int> holder_ = 0;  // 0, or 1 more than the fork depth of the process that took it.
  std::atomic<std::thread::id> thread_;
  std::atomic<int> waiters_ = 0;
};

}  // namespace mind::engines
