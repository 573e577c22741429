// For the compiler's arrays that grow with the program. In a large program, faulting them in a page
// at a time would cost as much as all the compiling.
#pragma once

#include <cstddef>
#include <type_traits>
#include <vector>

namespace mind {

// Like `operator new` and `operator delete`, but a large block lies in huge pages.
void* allocate_paged(size_t bytes);
void free_paged(void* block, size_t bytes) noexcept;

template <class T>
struct PagedAllocator {
  using value_type = T;
  using propagate_on_container_move_assignment = std::true_type;  // Or libc++ assigns elements.

  PagedAllocator() = default;
  template <class Other>
  PagedAllocator(const PagedAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(allocate_paged(count * kSize)); }
  void deallocate(T* block, size_t count) noexcept { free_paged(block, count * kSize); }
  bool operator==(const PagedAllocator&) const = default;

 private:
  static constexpr size_t kSize = sizeof(T);  // NOLINT(bugprone-sizeof-expression)
};

template <class T>
using LargeVector = std::vector<T, PagedAllocator<T>>;

}  // namespace mind
