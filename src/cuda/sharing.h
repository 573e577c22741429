// What DLPack needs, to share device memory with a library that has streams of its own.
#pragma once

#include <cstdint>
#include <mutex>

namespace mind::cuda {

int gpu_ordinal();
// The stream's later work starts after all that mindc has queued so far.
void make_stream_wait(uintptr_t stream);
// Waits for mindc's work, or for that of every stream. It reports no error, so it suits a release.
void finish_work(bool of_all_streams) noexcept;
void release_idle_memory();

// To wait for every stream would spoil a graph that is being captured.
std::mutex& capture_mutex();

}  // namespace mind::cuda
