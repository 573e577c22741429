// The process's one pool of worker threads. Workers start on first use and sleep when idle, and a
// forked child starts its own.
#pragma once

#include <cstdint>

#include "base/function_ref.h"

namespace mind::threads {

inline constexpr int kMaxThreads = 256;

// The CPUs that this process may use, by its affinity masks and its cgroup quota.
int available_cpus();

// MIND_THREADS if it is set, and otherwise `available_cpus`. A bad value is an error.
int default_count();

// Starts the workers for `thread_count` threads now, so that `parallel_for` allocates nothing.
void reserve(int thread_count);

// Calls `task(index, worker)` for each index in [0, task_count), and returns when all are done.
// `worker` is below `thread_count`, and no two tasks that run at once have the same. The caller
// takes part as worker 0, and works alone if the pool is busy or threads cannot be created. With
// one thread or one task it takes no lock and makes no system call. The workers are in the default
// float mode, but flush subnormals if the caller does. Tasks throw only through `check_interrupt`,
// which is also called between them.
void parallel_for(int thread_count, int64_t task_count, FunctionRef<void(int64_t, int)> task);

}  // namespace mind::threads
