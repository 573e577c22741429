#include "base/bool_bytes.h"

#include <algorithm>

namespace mind {

bool are_canonical_bools(std::span<const std::byte> bools) {
  // At -O2, GCC vectorizes only loops whose length it knows.
  constexpr size_t kBlock = 256;
  std::byte seen{};
  for (; bools.size() >= kBlock; bools = bools.subspan(kBlock)) {
#pragma GCC unroll 16
    for (size_t i = 0; i < kBlock; ++i) seen |= bools[i];
  }
  for (const std::byte value : bools) seen |= value;
  return seen <= std::byte{1};
}

void write_canonical_bools(std::span<const std::byte> bools, std::byte* to) {
  std::ranges::transform(bools, to, [](std::byte value) { return std::min(value, std::byte{1}); });
}

}  // namespace mind
