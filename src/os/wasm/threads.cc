// A module has one thread, so it never waits for another.
#include "os/threads.h"

#include "os/affinity.h"

namespace mind::os {

bool start_worker(ThreadBody /*body*/, void* /*argument*/) { return false; }
void name_this_thread(const char* /*name*/) {}

void wait_while(std::atomic<int>& /*word*/, int /*value*/, std::chrono::milliseconds /*limit*/) {}
void wake_one(std::atomic<int>& /*word*/) {}

void yield() {}
void sleep_for(std::chrono::microseconds /*duration*/) {}
std::chrono::nanoseconds coarse_time() {
  return std::chrono::steady_clock::now().time_since_epoch();
}

void on_fork(void (* /*before*/)(), void (* /*in_parent*/)(), void (* /*in_child*/)()) {}

int affinity_cpus() { return 1; }

}  // namespace mind::os
