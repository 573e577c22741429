#include "cpu/isa.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#include <sys/prctl.h>
#endif

#include "base/error.h"
#include "base/fork.h"
#include "cpu/dispatch.h"

namespace mind::cpu {
namespace {

constexpr std::string_view kNames[] = {"scalar", "sse4", "avx2", "avx512", "neon", "sve", "rvv"};

constexpr std::string_view kDotSuffix = "+dot";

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

std::string_view wanted_isa() {
  const char* const wanted = std::getenv("MIND_ISA");
  return wanted != nullptr ? wanted : "";
}

Isa choose_isa() {
  const std::vector<Isa> supported = supported_isas();
  const std::string_view wanted = wanted_isa();
  if (wanted.empty()) return supported.back();
  std::string choices;
  for (const Isa isa : supported) {
    if (name_of(isa) == wanted) return isa;
    choices += cat(' ', name_of(isa));
    if (!has_dot_product(isa)) continue;
    if (cat(name_of(isa), kDotSuffix) == wanted) return isa;
    choices += cat(' ', name_of(isa), kDotSuffix);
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

bool has_dot_product([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  if (isa != Isa::kAvx2) return isa == Isa::kAvx512 && __builtin_cpu_supports("avx512vnni");
  // Not every compiler knows AVX-VNNI by name. A virtual machine takes long to answer.
  const DelayForks until_made;
  static const bool has_avx_vnni = [] {
    unsigned features = 0, other = 0;
    return __get_cpuid_count(7, 1, &features, &other, &other, &other) != 0 &&
           (features >> 4 & 1) != 0;
  }();
  return has_avx_vnni;
#elif defined(__aarch64__) && defined(__linux__)
  return isa != Isa::kScalar && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

bool default_allows_dot_product() {
  const DelayForks until_made;
  static const bool allows = wanted_isa().empty() || wanted_isa().ends_with(kDotSuffix);
  return allows;
}

// Zen 5 loses a tenth to prefetches of its stores.
bool gains_from_store_prefetch(Isa isa) {
  return isa == Isa::kAvx2 || (isa == Isa::kAvx512 && !is_zen5());
}

// Ice Lake sustains little over one 64-byte load a cycle, for two multiply-adds.
bool loads_keep_up(Isa isa) { return isa == Isa::kAvx2 || (isa == Isa::kAvx512 && is_zen5()); }

}  // namespace mind::cpu
