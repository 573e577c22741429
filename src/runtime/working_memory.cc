#include "runtime/working_memory.h"

#include <vector>

#include "base/fork.h"

namespace mind {
namespace {

// One huge run does not leave its memory to all the small ones after it.
constexpr int64_t kMostUnusedBytes = int64_t{256} << 20;

Mutex shared_mutex;

// Each lives as long as some runner remembers it. The caller holds the mutex.
std::vector<std::weak_ptr<WorkingMemory>>& shared_memories() {
  static auto& memories = *new std::vector<std::weak_ptr<WorkingMemory>>;
  return memories;
}

void fit(AlignedBytes& block, int64_t& bytes, int64_t wanted) {
  if (block != nullptr && wanted <= bytes && bytes - wanted <= kMostUnusedBytes) return;
  block.reset();
  block = allocate_aligned(wanted);
  bytes = wanted;
}

}  // namespace

WorkingMemory::Loan::Loan(std::shared_ptr<WorkingMemory>& latest) : memory_(latest.get()) {
  if (memory_ != nullptr && memory_->try_lend()) return;
  const std::lock_guard lock(shared_mutex);
  auto& memories = shared_memories();
  std::erase_if(memories, [](const auto& known) { return known.expired(); });
  for (size_t i = 0;; ++i) {
    latest = i < memories.size() ? memories[i].lock() : std::make_shared<WorkingMemory>();
    if (i == memories.size()) memories.push_back(latest);
    memory_ = latest.get();
    if (memory_ != nullptr && memory_->try_lend()) return;
  }
}

void WorkingMemory::reserve(Size size) {
  fit(arena_, size_.arena, size.arena);
  fit(scratch_, size_.scratch, size.scratch);
}

void WorkingMemory::forget(Size size) {
  if (!try_lend()) return;
  if (size.arena == size_.arena) arena_.reset();
  if (size.scratch == size_.scratch) scratch_.reset();
  is_lent_.store(false, std::memory_order_release);
}

void WorkingMemory::release_idle() {
  const std::lock_guard lock(shared_mutex);
  for (const auto& known : shared_memories()) {
    const std::shared_ptr<WorkingMemory> memory = known.lock();
    if (memory == nullptr || !memory->try_lend()) continue;
    memory->arena_.reset();
    memory->scratch_.reset();
    memory->is_lent_.store(false, std::memory_order_release);
  }
}

}  // namespace mind
