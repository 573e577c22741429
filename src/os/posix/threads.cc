#include "os/threads.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <csignal>

namespace mind::os {

bool start_worker(ThreadBody body, void* argument) {
  // Signals belong to the host's threads, apart from those that a fault raises.
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS})
    sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  pthread_t thread;
  const bool has_started = pthread_create(&thread, nullptr, body, argument) == 0;
  if (has_started) pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return has_started;
}

bool run_on_stack(size_t stack_bytes, ThreadBody body, void* argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_t thread;
  const bool has_started = pthread_create(&thread, &attributes, body, argument) == 0;
  pthread_attr_destroy(&attributes);
  if (has_started) pthread_join(thread, nullptr);
  return has_started;
}

void yield() { sched_yield(); }

void sleep_for(std::chrono::microseconds duration) { usleep(duration.count()); }

void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(before, in_parent, in_child);
}

}  // namespace mind::os
