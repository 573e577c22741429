#include "os/threads.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

namespace mind::os {

void name_this_thread(const char* name) { pthread_setname_np(pthread_self(), name); }

void wait_while(std::atomic<int>& word, int value, std::chrono::milliseconds limit) {
  const timespec period{.tv_nsec = std::chrono::nanoseconds(limit).count()};
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, limit.count() != 0 ? &period : nullptr);
}

void wake_one(std::atomic<int>& word) { syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1); }

std::chrono::nanoseconds coarse_time() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

}  // namespace mind::os
