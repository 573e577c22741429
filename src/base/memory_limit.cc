#include "base/memory_limit.h"

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "os/cgroup.h"
#include "os/memory.h"

namespace mind {
namespace {

// Reading the cgroup's files takes 0.1 ms, so each reading grants credit for later claims. A small
// program never needs more than the first.
constexpr int64_t kFirstCredit = 8 << 20;
constexpr int64_t kMostCredit = 1 << 30;
constinit std::atomic<int64_t> credit = kFirstCredit;
constinit std::atomic<bool> is_limited = false;
constinit std::atomic<int64_t> uncommitted_bytes = 0;

// What is left after all open claims, less a reserve for page tables and for reporting the failure.
int64_t room_under(const os::MemoryLimit& limit) {
  const int64_t reserve = limit.bytes / 128 + (4 << 20);
  return limit.free_bytes - reserve - uncommitted_bytes;
}

void renew_credit(int64_t claimed) {
  std::optional<os::MemoryLimit> limit = os::cgroup_memory_limit();
  if (limit && room_under(*limit) < 0) {
    os::trim_heap();  // What the allocator keeps counts as used.
    limit = os::cgroup_memory_limit();
  }
  is_limited = limit.has_value();
  const int64_t room = limit ? room_under(*limit) : INT64_MAX;
  // Others in the group take memory too.
  credit = std::clamp<int64_t>(room / 8, 0, kMostCredit);
  if (room >= 0) return;
  fail(Code::kAllocationFailed, "cannot allocate ", claimed, " bytes: the cgroup limits memory to ",
       limit->bytes >> 20, " MiB, of which ", std::max<int64_t>(room + claimed, 0) >> 20,
       " MiB are left");
}

}  // namespace

MemoryClaim::MemoryClaim(int64_t bytes) : bytes_(std::min(bytes, int64_t{1} << 52)) {
  uncommitted_bytes += bytes_;
  try {
    if (credit.fetch_sub(bytes_) < bytes_) renew_credit(bytes_);
  } catch (const std::exception&) {
    uncommitted_bytes -= bytes_;
    throw;
  }
}

MemoryClaim::~MemoryClaim() { uncommitted_bytes -= bytes_; }

void MemoryClaim::commit(void* block) const {
  if (!is_limited) return;
  constexpr int64_t kSmallestPage = 4096;
  auto* const bytes = static_cast<volatile char*>(block);
  for (int64_t offset = 0; offset < bytes_; offset += kSmallestPage) bytes[offset] = 0;
}

}  // namespace mind
