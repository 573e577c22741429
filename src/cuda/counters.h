#pragma once

#include <atomic>
#include <cstdint>

namespace mind::cuda {

// What the whole process has asked of the GPU. Reading them needs no GPU.
struct Counters {
  std::atomic<int64_t> uploaded_bytes;
  std::atomic<int64_t> downloaded_bytes;
  std::atomic<int64_t> kernel_launches;  // Other than those in a graph.
  std::atomic<int64_t> graph_launches;
  std::atomic<int64_t> live_bytes;
  std::atomic<int64_t> kept_bytes;
};
inline constinit Counters counters = {};

}  // namespace mind::cuda
