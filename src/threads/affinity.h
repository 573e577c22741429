// Which CPUs the process may use. A mask belongs to a thread, and a new thread inherits it.
#pragma once

namespace mind::threads {

// The CPUs in the masks of the main thread and of this one.
int affinity_cpus();

// For a new worker, one of `thread_count`: takes the main thread's mask in place of its creator's.
// If the main thread is pinned to too few CPUs, it adds those that the process had when it loaded
// this library, which `taskset` limits.
void take_process_affinity(int thread_count);

}  // namespace mind::threads
