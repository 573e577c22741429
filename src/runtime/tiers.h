// The execution tiers, as docs/internals/tiers.md describes them. All give the same bits.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace mind {

// 0: precompiled loops, one op at a time. 1: generated loops. 2: also fused runs of kernels.
inline constexpr int kTopTier = 2;

// An executable enters tier i on its call number kCallsToEnterTier[i].
inline constexpr int kCallsToEnterTier[kTopTier + 1] = {1, 3, 10};

// `asked` if it is set, or else MIND_TIER, or else none. A bad value of either is an error.
std::optional<int> pinned_tier(std::optional<int> asked);

// For the whole process, since it started.
struct TierStatistics {
  std::array<int64_t, kTopTier + 1> executables = {};  // How many have entered each tier.
  int64_t promotions = 0;
  int64_t generated_loops = 0;  // Counting one for each kernel that has any.
  int64_t code_bytes = 0;       // Of generated code that is alive now.
};
TierStatistics tier_statistics();

void record_tier_entered(int tier, bool by_promotion);

}  // namespace mind
