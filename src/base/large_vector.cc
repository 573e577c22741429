#include "base/large_vector.h"

#include <atomic>
#include <cstdint>
#include <new>

#include "base/memory_limit.h"
#include "os/memory.h"

namespace mind {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kLeastPaged = kHugePage / 2;

// A large model compiles again for each new shape, so up to 64 MiB of its blocks are kept, though
// the system may take their pages at any time. A slot holds an address plus a count of pages.
constexpr size_t kMostKeptPages = 32;
std::atomic<uintptr_t> kept_blocks[kMostKeptPages];
std::atomic<size_t> kept_pages = 0;

size_t pages_for(size_t bytes) { return (bytes + kHugePage - 1) / kHugePage; }

void* take_kept(size_t pages) {
  for (std::atomic<uintptr_t>& slot : kept_blocks) {
    uintptr_t entry = slot.load();
    if (entry % kHugePage != pages || !slot.compare_exchange_strong(entry, 0)) continue;
    kept_pages -= pages;
    return reinterpret_cast<void*>(entry - pages);
  }
  return nullptr;
}

bool keep(void* block, size_t pages) {
  const bool has_room = kept_pages.fetch_add(pages) + pages <= kMostKeptPages;
  if (has_room && os::offer_pages(block, pages * kHugePage)) {
    for (std::atomic<uintptr_t>& slot : kept_blocks) {
      uintptr_t none = 0;
      if (slot.compare_exchange_strong(none, reinterpret_cast<uintptr_t>(block) + pages))
        return true;
    }
  }
  kept_pages -= pages;
  return false;
}

}  // namespace

void* allocate_paged(size_t bytes) {
  if (bytes < kLeastPaged) return ::operator new(bytes);
  const size_t pages = pages_for(bytes);
  if (void* block = take_kept(pages)) return block;
  const MemoryClaim claim(static_cast<int64_t>(bytes));
  void* block = ::operator new (pages* kHugePage, std::align_val_t{kHugePage});
  os::prefer_huge_pages(block, pages * kHugePage);
  claim.commit(block);
  return block;
}

void free_paged(void* block, size_t bytes) noexcept {
  if (bytes < kLeastPaged) return ::operator delete(block);
  if (!keep(block, pages_for(bytes))) ::operator delete (block, std::align_val_t{kHugePage});
}

}  // namespace mind
