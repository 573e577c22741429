#include <unistd.h>

#include <cstdlib>

#include "os/memory.h"

namespace mind::os {

void* allocate_aligned(size_t bytes, size_t alignment) {
  void* block = nullptr;
  return posix_memalign(&block, alignment, bytes) == 0 ? block : nullptr;
}

void free_aligned(void* block) { std::free(block); }

int64_t page_bytes() { return sysconf(_SC_PAGESIZE); }

}  // namespace mind::os
