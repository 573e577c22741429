#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace mind::cpu {

enum class Isa : uint8_t { kScalar, kSse4, kAvx2, kAvx512, kNeon, kSve, kRvv, kWasm };

std::string_view name_of(Isa isa);

// Those that this build has and this CPU runs, slowest first.
std::vector<Isa> supported_isas();

// MIND_ISA if it is set, and otherwise the fastest. One that is not supported is an error.
Isa default_isa();

// Whether this CPU multiplies four pairs of bytes into each lane of such a vector, with VNNI or
// Arm's dot product.
bool has_dot_product(Isa isa);
// False if MIND_ISA is set and does not end in "+dot".
bool default_allows_dot_product();

// Whether a stream of stores to memory beyond the core's caches is faster for being prefetched.
bool gains_from_store_prefetch(Isa isa);

// Whether a loop that loads a vector for each multiply-add runs nearly as fast as one that does
// not.
bool loads_keep_up(Isa isa);

}  // namespace mind::cpu
