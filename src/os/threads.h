// Starting threads, and waiting.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>

namespace mind::os {

using ThreadBody = void* (*)(void* argument);

// A thread that never ends, and takes none of the host's signals. False if the system refuses.
bool start_worker(ThreadBody body, void* argument);
// Runs `body` on a thread with a stack of that size, and waits for it. False if the system refuses.
bool run_on_stack(size_t stack_bytes, ThreadBody body, void* argument);
void name_this_thread(const char* name);

// As std::atomic's wait and notify_one, but safe across a fork, and with a limit unless that is
// zero. The limit is under a second. A wait may end early, and does after a signal.
void wait_while(std::atomic<int>& word, int value, std::chrono::milliseconds limit);
void wake_one(std::atomic<int>& word);

void yield();
void sleep_for(std::chrono::microseconds duration);
// Right to a few milliseconds, and several times as quick to read as the exact time.
std::chrono::nanoseconds coarse_time();

// Any of them may be null.
void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

}  // namespace mind::os
