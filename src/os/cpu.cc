#include "os/cpu.h"

#include <algorithm>

#if defined(__x86_64__)
#include <cpuid.h>
#endif
#if defined(__linux__)
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <unistd.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#endif

namespace mind::os {

bool cpu_has(CpuFeature feature) {
  switch (feature) {
#if defined(__x86_64__)
    case CpuFeature::kSse4:
      return __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt");
    case CpuFeature::kAvx2:
      return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
             __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
    case CpuFeature::kAvx512:
      return cpu_has(CpuFeature::kAvx2) && __builtin_cpu_supports("avx512f") &&
             __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
             __builtin_cpu_supports("avx512bw");
    case CpuFeature::kAvxVnni: {  // Not every compiler knows it by name.
      unsigned features = 0, other = 0;
      return __get_cpuid_count(7, 1, &features, &other, &other, &other) != 0 &&
             (features >> 4 & 1) != 0;
    }
    case CpuFeature::kAvx512Vnni: return __builtin_cpu_supports("avx512vnni");
#elif defined(__aarch64__) && defined(__linux__)
    case CpuFeature::kArmDotProduct: return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#elif defined(__aarch64__) && defined(__APPLE__)
    case CpuFeature::kArmDotProduct: return true;  // Every Mac with an Arm CPU has it.
#elif defined(__riscv) && defined(__linux__)
    case CpuFeature::kRiscvVectors: return (getauxval(AT_HWCAP) >> ('V' - 'A') & 1) != 0;
#endif
    default: return false;
  }
}

// It is the first AMD core with this extension.
bool cpu_is_zen5() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512vp2intersect");
#else
  return false;
#endif
}

int sve_vector_bytes() {
#if defined(__aarch64__) && defined(__linux__)
  if ((getauxval(AT_HWCAP) & HWCAP_SVE) != 0)
    return std::max(prctl(PR_SVE_GET_VL), 0) & PR_SVE_VL_LEN_MASK;
#endif
  return 0;
}

int64_t level2_cache_bytes() {
#if defined(__linux__) && defined(_SC_LEVEL2_CACHE_SIZE)
  return std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 0);
#elif defined(__APPLE__)
  int64_t bytes = 0;
  size_t size = sizeof bytes;
  sysctlbyname("hw.l2cachesize", &bytes, &size, nullptr, 0);
  return bytes;
#elif defined(__x86_64__)
  unsigned cache = 0, other = 0;
  __get_cpuid(0x80000006, &other, &other, &cache, &other);
  return int64_t{cache >> 16} << 10;
#else
  return 0;
#endif
}

}  // namespace mind::os
