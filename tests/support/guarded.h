#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <span>

#include "cpu/kernel.h"

namespace mind::cpu {

// Ends at a page that cannot be touched, so that any access past it is a crash.
template <class T>
class Guarded {
 public:
  explicit Guarded(int64_t count) {
    const int64_t page = getpagesize();
    const int64_t size = round_up(count * sizeof(T), page) + 2 * page;
    auto* start =
        static_cast<std::byte*>(mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(start + page, size - 2 * page, PROT_READ | PROT_WRITE);
    owner_.reset(start, [size](std::byte* block) { munmap(block, size); });
    values = {reinterpret_cast<T*>(start + size - page) - count, static_cast<size_t>(count)};
    auto* const first = reinterpret_cast<std::byte*>(values.data());
    constant_ =
        Constant(Tensor({dtype_of<T>(), {count}}, std::shared_ptr<std::byte>(owner_, first)));
  }

  std::byte* bytes() const { return reinterpret_cast<std::byte*>(values.data() + origin); }
  ConstantWeights constant() const { return {&constant_, origin * int64_t{sizeof(T)}}; }
  T operator[](int64_t index) const { return values[origin + index]; }

  std::span<T> values;
  int64_t origin = 0;

 private:
  std::shared_ptr<std::byte> owner_;
  Constant constant_;
};

}  // namespace mind::cpu
