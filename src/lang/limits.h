// Each is far above real use, and is stated in docs/reference/safety.md.
#pragma once

#include <cstddef>
#include <cstdint>

namespace mind::lang {

inline constexpr size_t kMaxSourceBytes = size_t{16} << 20;
inline constexpr size_t kMaxFiles = 1000;
inline constexpr int kMaxSyntaxNesting = 1000;
inline constexpr int kMaxCallDepth = 2000;
inline constexpr uint32_t kMaxRegionNesting = 256;
inline constexpr uint32_t kMaxValueNesting = 64;
inline constexpr int64_t kMaxValueLeaves = int64_t{1} << 24;
inline constexpr size_t kMaxStringBytes = size_t{1} << 16;
inline constexpr int64_t kMaxValueBytes = int64_t{1} << 30;
inline constexpr int64_t kMaxSteps = 20'000'000;
// Each evaluation goes through all that the value is made of, so the total is bounded.
inline constexpr int64_t kMaxEvaluationWork = 2'000'000;
inline constexpr size_t kMaxDiagnostics = 50;

}  // namespace mind::lang
