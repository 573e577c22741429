#include "cpu/isa.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "base/error.h"
#include "base/fork.h"
#include "cpu/dispatch.h"
#include "os/cpu.h"

namespace mind::cpu {
namespace {

constexpr std::string_view kNames[] = {"scalar", "sse4", "avx2", "avx512",
                                       "neon",   "sve",  "rvv",  "wasm"};

constexpr std::string_view kDotSuffix = "+dot";

bool cpu_runs(Isa isa) {
  switch (isa) {
    case Isa::kSse4: return os::cpu_has(os::CpuFeature::kSse4);
    case Isa::kAvx2: return os::cpu_has(os::CpuFeature::kAvx2);
    case Isa::kAvx512: return os::cpu_has(os::CpuFeature::kAvx512);
    case Isa::kSve: return std::has_single_bit(static_cast<unsigned>(os::sve_vector_bytes()));
    case Isa::kRvv: return os::cpu_has(os::CpuFeature::kRiscvVectors);
    case Isa::kScalar:
    case Isa::kNeon:
    case Isa::kWasm: break;
  }
  return true;
}

std::string_view wanted_isa() {
  const char* const wanted = std::getenv("MIND_ISA");
  return wanted != nullptr ? wanted : "";
}

Isa choose_isa() {
  const std::vector<Isa> supported = supported_isas();
  if (supported.empty()) {
    fail(Code::kBackendUnavailable, "this build needs a CPU with ", name_of(kBuiltIsas[0]));
  }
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
  if (supported.size() > 1 && supported.back() == Isa::kSve && os::sve_vector_bytes() == 16) {
    std::swap(supported.back(), supported[supported.size() - 2]);
  }
  return supported;
}

Isa default_isa() {
  const DelayForks until_made;
  static const Isa isa = choose_isa();
  return isa;
}

bool has_dot_product(Isa isa) {
  if (isa == Isa::kAvx512) return os::cpu_has(os::CpuFeature::kAvx512Vnni);
  if (isa == Isa::kNeon || isa == Isa::kSve) return os::cpu_has(os::CpuFeature::kArmDotProduct);
  if (isa != Isa::kAvx2) return false;
  const DelayForks until_made;
  static const bool has_avx_vnni = os::cpu_has(os::CpuFeature::kAvxVnni);
  return has_avx_vnni;
}

bool default_allows_dot_product() {
  const DelayForks until_made;
  static const bool allows = wanted_isa().empty() || wanted_isa().ends_with(kDotSuffix);
  return allows;
}

// Zen 5 loses a tenth to prefetches of its stores.
bool gains_from_store_prefetch(Isa isa) {
  return isa == Isa::kAvx2 || (isa == Isa::kAvx512 && !os::cpu_is_zen5());
}

// Ice Lake sustains little over one 64-byte load a cycle, for two multiply-adds.
bool loads_keep_up(Isa isa) {
  return isa == Isa::kAvx2 || (isa == Isa::kAvx512 && os::cpu_is_zen5());
}

}  // namespace mind::cpu
