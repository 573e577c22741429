// A library that tests load in place of the CUDA driver, NVRTC and cuBLASLt. It compiles kernels
// with g++ and runs them on the host. Queued work waits until its stream is waited for, and only
// that work can touch device memory. A call or a kernel that breaks one of CUDA's rules ends the
// process with a message.
#pragma once

#include <cstdint>

namespace mind::stand_in {

// What tests may read and change, through the exported function `stand_in_controls`.
struct Controls {
  int64_t memory_limit = int64_t{8} << 30;
  int64_t calls_until_failure = -1;  // The call that takes it from 0 fails. Releases never do.

  int64_t live_bytes = 0;
  int64_t live_objects = 0;  // Streams, events, graphs and cuBLASLt's descriptors.
  int64_t allocations = 0;
  int64_t uploaded_bytes = 0;
  int64_t downloaded_bytes = 0;
  int64_t waits = 0;  // By the host, for a stream.
  int64_t waits_for_all = 0;
  int64_t last_waiting_stream = 0;  // That was made to wait for an event.
  int64_t ordinal = 0;
  int64_t compilations = 0;
  int64_t kernel_launches = 0;
  int64_t graph_launches = 0;
  int last_operand_type = -1;  // Of cuBLASLt's A and D.
  int last_result_type = -1;
};

// Its clock moves by this much for each kernel, and for nothing else.
inline constexpr int64_t kKernelNanoseconds = 5000;

}  // namespace mind::stand_in
