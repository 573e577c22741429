// Kernels take a bool to be the byte 0 or 1. Callers may hold any other byte for true, as masks
// from image libraries do, so bools are checked where they come in.
#pragma once

#include <cstddef>
#include <span>

namespace mind {

bool are_canonical_bools(std::span<const std::byte> bools);

// Writes each bool as 0 or 1. `to` may be where they lie.
void write_canonical_bools(std::span<const std::byte> bools, std::byte* to);

}  // namespace mind
