#include "pool.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/allocation_hook.h"
#include "base/error.h"
#include "base/memory.h"
#include "os/cgroup.h"

namespace mind::python::pool {
namespace {

constexpr int64_t kMostKeptBytes = int64_t{512} << 20;
constexpr int64_t kLargeBytes = 1 << 20;
constexpr int kClassesPerDoubling = 4;
constexpr int kClassCount = 64 * kClassesPerDoubling;

struct SizeClass {
  int index;
  int64_t bytes;
};

SizeClass class_of(int64_t bytes) {
  const auto last = static_cast<uint64_t>(std::max(bytes, kAlignment) - 1);
  const int shift = static_cast<int>(std::bit_width(last)) - 3;
  const auto top_bits = static_cast<int>(last >> shift);
  return {shift * kClassesPerDoubling + top_bits % kClassesPerDoubling,
          int64_t{top_bits + 1} << shift};
}

// A kept block holds the link to the next one.
struct Link {
  Link* next;
};

struct Shelf {
  Link* first = nullptr;
  int64_t block_bytes = 0;
  int64_t last_use = 0;
};

Shelf shelves[kClassCount];
Usage totals;
int64_t most_kept_bytes = kMostKeptBytes;

// Under a memory limit, kept blocks could crowd out what does not come from the pool. The bound is
// settled before the first large block, so that `take` and `give_back` agree on which are kept.
void settle_most_kept_bytes() {
  static bool is_settled = false;
  if (std::exchange(is_settled, true)) return;
  if (const std::optional<os::MemoryLimit> limit = os::cgroup_memory_limit()) {
    most_kept_bytes = std::clamp(limit->bytes / 8, kLargeBytes, kMostKeptBytes);
  }
}

std::byte* pop(Shelf& shelf) {
  Link* const block = shelf.first;
  shelf.first = block->next;
  totals.kept_bytes -= shelf.block_bytes;
  return reinterpret_cast<std::byte*>(block);
}

// Frees the sizes that have gone unused the longest.
void shrink_to(int64_t bytes) {
  while (totals.kept_bytes > bytes) {
    Shelf* oldest = nullptr;
    for (Shelf& shelf : shelves) {
      if (shelf.first == nullptr) continue;
      if (oldest == nullptr || shelf.last_use < oldest->last_use) oldest = &shelf;
    }
    while (oldest != nullptr && oldest->first != nullptr && totals.kept_bytes > bytes) {
      FreeAligned{}(pop(*oldest));
    }
  }
}

std::byte* allocate(int64_t wanted, int64_t class_bytes) {
  if (class_bytes > kLargeBytes) settle_most_kept_bytes();
  const int64_t bytes = class_bytes > most_kept_bytes ? wanted : class_bytes;
  try {
    return allocate_aligned(bytes).release();
  } catch (const Error&) {
    release();
    return allocate_aligned(bytes).release();
  }
}

}  // namespace

std::byte* take(int64_t bytes) {
  const SizeClass size = class_of(bytes);
  Shelf& shelf = shelves[size.index];
  const bool reused = shelf.first != nullptr;
  std::byte* const block = reused ? pop(shelf) : allocate(bytes, size.bytes);
  if (reused) note_allocation(block, size.bytes);
  shelf.last_use = ++totals.allocations;
  totals.reuses += static_cast<int>(reused);
  totals.live_bytes += bytes;
  totals.peak_bytes = std::max(totals.peak_bytes, totals.live_bytes);
  return block;
}

void give_back(std::byte* block, int64_t bytes) noexcept {
  const SizeClass size = class_of(bytes);
  totals.live_bytes -= bytes;
  if (size.bytes > most_kept_bytes) return FreeAligned{}(block);
  if (totals.kept_bytes + size.bytes > most_kept_bytes) shrink_to(most_kept_bytes - size.bytes);
  Shelf& shelf = shelves[size.index];
  note_allocation(block, kFreed);
  shelf.first = new (block) Link{shelf.first};
  shelf.block_bytes = size.bytes;
  totals.kept_bytes += size.bytes;
}

void release() { shrink_to(0); }

Usage& usage() { return totals; }

}  // namespace mind::python::pool
