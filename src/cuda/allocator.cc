#include "cuda/allocator.h"

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>

#include "base/dims.h"
#include "base/units.h"
#include "cuda/counters.h"
#include "cuda/driver.h"

namespace mind::cuda {
namespace {

// Other programs may want the GPU's memory too.
constexpr int64_t kMostIdleBytes = int64_t{1} << 30;

// Eight sizes to each doubling, so that near sizes share blocks and under an eighth is wasted.
int64_t rounded_size(int64_t bytes) {
  constexpr int64_t kSmallest = 256;
  const auto binade = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)));
  return round_up(bytes, std::max(binade / 8, kSmallest));
}

class Pool {
 public:
  static Pool& shared() {
    static Pool& pool = *new Pool;
    return pool;
  }

  Address take(int64_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto found = free_.find(bytes);
    if (found == free_.end() || found->second.empty()) return 0;
    const Address address = found->second.back();
    found->second.pop_back();
    counters.kept_bytes -= bytes;
    return address;
  }

  // Says whether too much is idle now.
  bool keep(Address address, int64_t bytes) {
    const std::lock_guard lock(mutex_);
    free_[bytes].push_back(address);
    return (counters.kept_bytes += bytes) > kMostIdleBytes;
  }

  std::map<int64_t, std::vector<Address>> take_all() {
    const std::lock_guard lock(mutex_);
    counters.kept_bytes = 0;
    return std::exchange(free_, {});
  }

 private:
  std::mutex mutex_;
  std::map<int64_t, std::vector<Address>> free_;  // By size.
};

}  // namespace

DeviceBlock::DeviceBlock(int64_t bytes) : bytes_(rounded_size(bytes)) {
  if (bytes == 0) return;
  address_ = Pool::shared().take(bytes_);
  int status = address_ != 0 ? 0 : driver().allocate.unchecked(&address_, bytes_);
  if (status == kOutOfMemory) {
    release_idle_blocks();
    bytes_ = bytes;
    status = driver().allocate.unchecked(&address_, bytes_);
  }
  if (status == kOutOfMemory) {
    fail(Code::kAllocationFailed, "cannot allocate ", format_bytes(bytes), " on the GPU");
  }
  if (status != 0) Driver::fail(driver().allocate.symbol, status);
  counters.live_bytes += bytes_;
}

DeviceBlock::~DeviceBlock() {
  if (address_ == 0) return;
  counters.live_bytes -= bytes_;
  if (Pool::shared().keep(address_, bytes_)) try_in_context(release_idle_blocks);
}

void release_idle_blocks() {
  const auto blocks = Pool::shared().take_all();
  // Work that fails is over too.
  driver().synchronize.unchecked(main_stream());
  for (const auto& [bytes, addresses] : blocks) {
    for (const Address address : addresses) driver().deallocate(address);
  }
}

}  // namespace mind::cuda
