// Device memory, from a cache. All work is on one stream, so a freed block goes at once to later
// work. That does not call the driver, whose own allocations are slow and whose frees stop the GPU.
#pragma once

#include <utility>

#include "cuda/api.h"

namespace mind::cuda {

class DeviceBlock {
 public:
  DeviceBlock() = default;
  // Uninitialised, and aligned to 256 bytes. The context is current. Fails with E6004.
  explicit DeviceBlock(int64_t bytes);
  DeviceBlock(DeviceBlock&& other) noexcept { *this = std::move(other); }
  DeviceBlock& operator=(DeviceBlock&& other) noexcept {
    std::swap(address_, other.address_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~DeviceBlock();

  // 0 for an empty block.
  Address address() const { return address_; }
  int64_t bytes() const { return bytes_; }

 private:
  Address address_ = 0;
  int64_t bytes_ = 0;
};

// Gives the driver the blocks that are free. The context is current.
void release_idle_blocks();

}  // namespace mind::cuda
