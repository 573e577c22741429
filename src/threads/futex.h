// As std::atomic's wait and notify_one, but with a time limit, and safe across a fork.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <ctime>

#include "threads/interrupt.h"

namespace mind::threads {

// It may return early, and does after a signal, or after one poll period if the waiter `polls`.
inline void wait_while(std::atomic<int>& word, int value, bool polls) {
  const timespec period{.tv_nsec = std::chrono::nanoseconds(kPollPeriod).count()};
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, polls ? &period : nullptr);
}

inline void wake_one(std::atomic<int>& word) { syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1); }

}  // namespace mind::threads
