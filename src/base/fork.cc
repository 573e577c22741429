#include "base/fork.h"

#include "os/threads.h"

namespace mind {
namespace {

constinit std::atomic<int> delaying_threads = 0;
constinit std::atomic<int> waiting_forks = 0;
constinit std::atomic<int> depth = 0;
constinit thread_local int own_delays = 0;

void wait_a_little() { os::sleep_for(std::chrono::microseconds(20)); }

int own_share() { return own_delays > 0 ? 1 : 0; }

void before_fork() {
  ++waiting_forks;
  while (delaying_threads != own_share()) wait_a_little();
}

void in_child() {
  delaying_threads = own_share();
  waiting_forks = 0;
  ++depth;
}

// Registered at load time, because a fork could fall in the middle of doing it on first use.
[[gnu::constructor]] void watch_forks() {
  os::on_fork(
      before_fork, [] { --waiting_forks; }, in_child);
}

}  // namespace

void DelayForks::begin() {
  if (own_delays++ > 0) return;
  for (++delaying_threads; waiting_forks != 0; ++delaying_threads) {
    --delaying_threads;
    while (waiting_forks != 0) wait_a_little();
  }
}

void DelayForks::end() {
  if (--own_delays == 0) --delaying_threads;
}

int fork_depth() { return depth; }

}  // namespace mind
