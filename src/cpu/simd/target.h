// Every file in this folder is compiled once for each instruction set. Keep its code in an unnamed
// namespace or in MIND_SIMD_NAMESPACE, and call no shared inline function that the compiler might
// emit out of line: the linker would keep one copy, perhaps with instructions that the CPU lacks.
#pragma once

#include <hwy/highway.h>

#include "cpu/isa.h"
#ifdef __wasm_relaxed_simd__
#include "cpu/simd/relaxed_fma.h"
#endif

#define MIND_SIMD_NAMESPACE HWY_NAMESPACE

namespace mind::cpu {
inline namespace MIND_SIMD_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET == HWY_SCALAR
inline constexpr Isa kThisIsa = Isa::kScalar;
#elif HWY_TARGET == HWY_SSE4
inline constexpr Isa kThisIsa = Isa::kSse4;
#elif HWY_TARGET == HWY_AVX2
inline constexpr Isa kThisIsa = Isa::kAvx2;
#elif HWY_TARGET == HWY_AVX3
inline constexpr Isa kThisIsa = Isa::kAvx512;
#elif HWY_TARGET == HWY_WASM
inline constexpr Isa kThisIsa = Isa::kWasm;
#elif HWY_TARGET == HWY_RVV
inline constexpr Isa kThisIsa = Isa::kRvv;
#elif HWY_ARCH_ARM && HWY_HAVE_SCALABLE
inline constexpr Isa kThisIsa = Isa::kSve;
#elif HWY_ARCH_ARM
inline constexpr Isa kThisIsa = Isa::kNeon;
#else
#error "Highway chose a target that cmake/InstructionSets.cmake does not name"
#endif

}  // namespace MIND_SIMD_NAMESPACE
}  // namespace mind::cpu
