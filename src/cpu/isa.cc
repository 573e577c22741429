#include "cpu/isa.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#if defined(__linux__) && !defined(__x86_64__)
#include <sys/auxv.h>
#include <sys/prctl.h>
#endif

#include "base/error.h"
#include "base/fork.h"
#include "cpu/dispatch.h"

namespace mind::cpu {
namespace {

constexpr std::string_view kNames[] = {"scalar", "sse4", "avx2", "avx512", "neon", "sve", "rvv"};

// It is the first AMD core with this extension.
bool is_zen5() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512vp2intersect");
#else
  return false;
#endif
}

// Zero where there is no SVE.
int sve_vector_bytes() {
#if defined(__aarch64__) && defined(__linux__)
  if ((getauxval(AT_HWCAP) & HWCAP_SVE) != 0) {
    return std::max(prctl(PR_SVE_GET_VL), 0) & PR_SVE_VL_LEN_MASK;
  }
#endif
  return 0;
}

// Each case asks for all that cmake/InstructionSets.cmake lets the compiler use.
bool cpu_runs(Isa isa) {
  switch (isa) {
    case Isa::kScalar: return true;
#if defined(__x86_64__)
    case Isa::kSse4: return __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt");
    case Isa::kAvx2:
      return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
             __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
    case Isa::kAvx512:
      return cpu_runs(Isa::kAvx2) && __builtin_cpu_supports("avx512f") &&
             __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
             __builtin_cpu_supports("avx512bw");
#elif defined(__aarch64__)
    case Isa::kNeon: return true;
    case Isa::kSve: return std::has_single_bit(static_cast<unsigned>(sve_vector_bytes()));
#elif defined(__riscv) && defined(__linux__)
    case Isa::kRvv: return (getauxval(AT_HWCAP) >> ('V' - 'A') & 1) != 0;
#endif
    default: return false;
  }
}

Isa choose_isa() {
  const std::vector<Isa> supported = supported_isas();
  const char* wanted = std::getenv("MIND_ISA");
  if (wanted == nullptr || *wanted == '\0') return supported.back();
  std::string choices;
  for (const Isa isa : supported) {
    if (name_of(isa) == wanted) return isa;
    choices += cat(' ', name_of(isa));
  }
  throw_error(Code::kBackendUnavailable,
              cat("MIND_ISA is ", quote(wanted), ", which is not an instruction set of this CPU"),
              "choose one of:" + choices);
}

}  // namespace

std::string_view name_of(Isa isa) { return kNames[static_cast<int>(isa)]; }

std::vector<Isa> supported_isas() {
  std::vector<Isa> supported;
  for (const Isa isa : kBuiltIsas) {
    if (cpu_runs(isa)) supported.push_back(isa);
  }
  // At NEON's own width SVE gains nothing, and lacks the kernels that need vectors of known size.
  if (supported.size() > 1 && supported.back() == Isa::kSve && sve_vector_bytes() == 16) {
    std::swap(supported.back(), supported[supported.size() - 2]);
  }
  return supported;
}

Isa default_isa() {
  const DelayForks until_made;
  static const Isa isa = choose_isa();
  return isa;
}

// Zen 5 loses a tenth to prefetches of its stores.
bool gains_from_store_prefetch(Isa isa) {
  return isa == Isa::kAvx2 || (isa == Isa::kAvx512 && !is_zen5());
}

// Ice Lake sustains little over one 64-byte load a cycle, for two multiply-adds.
bool loads_keep_up(Isa isa) { return isa == Isa::kAvx2 || (isa == Isa::kAvx512 && is_zen5()); }

}  // namespace mind::cpu
