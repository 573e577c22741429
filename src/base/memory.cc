#include "base/memory.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/allocation_hook.h"
#include "base/error.h"
#include "base/memory_limit.h"
#include "os/memory.h"

namespace mind {

std::atomic<AllocationHook> allocation_hook = nullptr;

void FreeAligned::operator()(std::byte* block) const {
  note_allocation(block, kFreed);
  os::free_aligned(block);
}

AlignedBytes allocate_aligned(int64_t bytes) {
  // Huge pages spare large tensors most of their page faults and TLB misses.
  constexpr int64_t kHugePage = 2 << 20;
  const bool huge = bytes >= 2 * kHugePage;
  std::optional<MemoryClaim> claim;
  if (bytes >= kLeastClaimedBytes) claim.emplace(bytes);
  void* const block =
      std::in_range<ptrdiff_t>(bytes)
          ? os::allocate_aligned(std::max<int64_t>(bytes, 1), huge ? kHugePage : kAlignment)
          : nullptr;
  if (block == nullptr) fail(Code::kAllocationFailed, "cannot allocate ", bytes, " bytes");
  if (huge) os::prefer_huge_pages(block, bytes);
  if (claim) claim->commit(block);
  note_allocation(block, bytes);
  return AlignedBytes(static_cast<std::byte*>(block));
}

}  // namespace mind
