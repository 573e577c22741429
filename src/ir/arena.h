#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "base/large_vector.h"

namespace mind {

// Bump allocation for small, trivially destructible things. They never move.
class Arena {
 public:
  template <class T>
  T* allocate(size_t count) {
    static_assert(alignof(T) <= kGrain && std::is_trivially_destructible_v<T>);
    const size_t bytes = (count * sizeof(T) + kGrain - 1) / kGrain * kGrain;  // NOLINT(*-sizeof-*)
    if (bytes > room_) grow(bytes);
    room_ -= bytes;
    return reinterpret_cast<T*>(chunk_ + room_);
  }

  template <class T>
  std::span<T> copy(std::span<const T> items) {
    T* stored = allocate<T>(items.size());
    std::uninitialized_copy(items.begin(), items.end(), stored);
    return {stored, items.size()};
  }

 private:
  static constexpr size_t kGrain = 8;

  struct Free {
    size_t bytes;
    void operator()(std::byte* chunk) const { free_paged(chunk, bytes); }
  };
  using Chunk = std::unique_ptr<std::byte, Free>;

  // Chunks start small, because each branch has an arena. They end large, because aligning one to a
  // huge page takes 2 MiB more of the address space.
  void grow(size_t bytes) {
    const size_t size = std::max(bytes, size_t{1024} << std::min<size_t>(chunks_.size(), 14));
    chunks_.push_back(Chunk(static_cast<std::byte*>(allocate_paged(size)), {size}));
    chunk_ = chunks_.back().get();
    room_ = size;
  }

  std::vector<Chunk> chunks_;
  std::byte* chunk_ = nullptr;
  size_t room_ = 0;
};

}  // namespace mind
