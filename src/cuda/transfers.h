// Copies between the host and the GPU. They go through a ring of pinned memory, because the driver
// overlaps only such copies with the host's work. The context is current.
#pragma once

#include "base/list.h"
#include "cuda/api.h"

namespace mind::cuda {

// It waits only if the whole ring is in use.
void upload(Address to, const void* from, int64_t bytes);

struct Download {
  void* to;
  Address from;
  int64_t bytes;
};
// It waits once for all of them, and so for all earlier work.
void download(List<Download> downloads);

}  // namespace mind::cuda
