// Locks that a fork cannot leave locked. A child has only the thread that forked, so a std::mutex
// that another thread held, or a function's static that it was making, would stay so for good.
#pragma once

#include <atomic>
#include <mutex>

namespace mind {

// While it lives, a fork by another thread waits. So its scope must never wait for the host: for a
// callback, for Python's lock or for a pipe. Put one before a function's static.
class DelayForks {
 public:
  DelayForks() { begin(); }
  ~DelayForks() { end(); }
  DelayForks(const DelayForks&) = delete;
  DelayForks& operator=(const DelayForks&) = delete;

 private:
  friend class Mutex;
  static void begin();
  static void end();
};

// Guards data that a child needs whole. Holding it delays forks.
class Mutex {
 public:
  void lock() {
    DelayForks::begin();
    mutex_.lock();
  }
  void unlock() {
    mutex_.unlock();
    DelayForks::end();
  }

 private:
  std::mutex mutex_;
};

// How many forks lie between this process and the one that loaded the library.
int fork_depth();

}  // namespace mind
