// What this CPU and its system let a program use.
#pragma once

#include <cstdint>

namespace mind::os {

// Each of the first four is all that cmake/InstructionSets.cmake lets the compiler use for it.
enum class CpuFeature : uint8_t {
  kSse4,
  kAvx2,
  kAvx512,
  kRiscvVectors,
  kAvxVnni,  // A virtual machine takes long to answer for this one.
  kAvx512Vnni,
  kArmDotProduct,
};
bool cpu_has(CpuFeature feature);
bool cpu_is_zen5();

// Zero where there is no SVE.
int sve_vector_bytes();
// Zero if it is not known.
int64_t level2_cache_bytes();

}  // namespace mind::os
