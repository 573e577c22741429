#include "base/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "base/allocation_hook.h"
#include "base/error.h"
#include "base/memory_limit.h"

namespace mind {

std::atomic<AllocationHook> allocation_hook = nullptr;

void FreeAligned::operator()(std::byte* block) const {
  note_allocation(block, kFreed);
  std::free(block);
}

AlignedBytes allocate_aligned(int64_t bytes) {
  // Huge pages spare large tensors most of their page faults and TLB misses.
  constexpr int64_t kHugePage = 2 << 20;
  const bool huge = bytes >= 2 * kHugePage;
  std::optional<MemoryClaim> claim;
  if (bytes >= kLeastClaimedBytes) claim.emplace(bytes);
  void* block = nullptr;
  if (posix_memalign(&block, huge ? kHugePage : kAlignment, std::max<int64_t>(bytes, 1)) != 0) {
    fail(Code::kAllocationFailed, "cannot allocate ", bytes, " bytes");
  }
#ifdef MADV_HUGEPAGE
  if (huge) madvise(block, bytes, MADV_HUGEPAGE);
#endif
  if (claim) claim->commit(block);
  note_allocation(block, bytes);
  return AlignedBytes(static_cast<std::byte*>(block));
}

}  // namespace mind
