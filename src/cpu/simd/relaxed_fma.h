// Gives Highway WebAssembly's relaxed multiply-add, which it lacks. An engine may round that once
// or twice, so web/mind.js takes this build only after it has seen it round once.
#pragma once

#include <hwy/highway.h>

#if HWY_ARCH_WASM
#undef HWY_NATIVE_FMA
#define HWY_NATIVE_FMA 1

namespace hwy::HWY_NAMESPACE {

// These are more specialised than Highway's own, all of which round twice.
#define MIND_FUSED(T, name, lanes, factor, term)                                                  \
  template <size_t kLanes>                                                                        \
  HWY_API Vec128<T, kLanes> name(Vec128<T, kLanes> a, Vec128<T, kLanes> b, Vec128<T, kLanes> c) { \
    return {wasm_##lanes##_relaxed_madd((factor).raw, b.raw, (term).raw)};                        \
  }
#define MIND_ALL_FUSED(T, lanes)             \
  MIND_FUSED(T, MulAdd, lanes, a, c)         \
  MIND_FUSED(T, MulSub, lanes, a, Neg(c))    \
  MIND_FUSED(T, NegMulAdd, lanes, Neg(a), c) \
  MIND_FUSED(T, NegMulSub, lanes, Neg(a), Neg(c))

MIND_ALL_FUSED(float, f32x4)
MIND_ALL_FUSED(double, f64x2)
#undef MIND_ALL_FUSED
#undef MIND_FUSED

}  // namespace hwy::HWY_NAMESPACE
#endif
