#include <malloc.h>

#include "os/memory.h"

namespace mind::os {

void* allocate_aligned(size_t bytes, size_t alignment) { return _aligned_malloc(bytes, alignment); }

void free_aligned(void* block) { _aligned_free(block); }

int64_t page_bytes() { return 4096; }

}  // namespace mind::os
