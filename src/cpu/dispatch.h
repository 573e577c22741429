// Picks among the builds of a file in cpu/simd. The file's header declares
//   template <Isa> const Loops& loops();
// each build defines `loops<kThisIsa>`, and a caller writes
//   dispatch(isa, []<Isa kIsa> { return &loops<kIsa>(); })
#pragma once

#include <cstddef>
#include <iterator>

#include "base/error.h"
#include "cpu/isa.h"

namespace mind::cpu {

inline constexpr Isa kBuiltIsas[] = {
#ifdef MIND_HAS_SCALAR
    Isa::kScalar,
#endif
#ifdef MIND_HAS_SSE4
    Isa::kSse4,
#endif
#ifdef MIND_HAS_AVX2
    Isa::kAvx2,
#endif
#ifdef MIND_HAS_AVX512
    Isa::kAvx512,
#endif
#ifdef MIND_HAS_NEON
    Isa::kNeon,
#endif
#ifdef MIND_HAS_SVE
    Isa::kSve,
#endif
#ifdef MIND_HAS_RVV
    Isa::kRvv,
#endif
#ifdef MIND_HAS_WASM
    Isa::kWasm,
#endif
};

// Loops that keep arrays of vectors are built only where a vector's size is known.
constexpr Isa with_fixed_vectors(Isa isa) {
  return isa == Isa::kSve ? Isa::kNeon : isa == Isa::kRvv ? Isa::kScalar : isa;
}

template <size_t kIndex = 0, class Pick>
auto dispatch(Isa isa, const Pick& pick) {
  if constexpr (kIndex + 1 < std::size(kBuiltIsas)) {
    if (isa != kBuiltIsas[kIndex]) return dispatch<kIndex + 1>(isa, pick);
  }
  MIND_CHECK(isa == kBuiltIsas[kIndex]);
  return pick.template operator()<kBuiltIsas[kIndex]>();
}

}  // namespace mind::cpu
