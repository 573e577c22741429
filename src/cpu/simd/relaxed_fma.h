// Gives Highway WebAssembly's relaxed multiply-add, which it lacks. An engine may round that once
// or twice, so web/mind.js takes this build only after it has seen it round once.
#pragma once

#include <hwy/highway.h>

#if HWY_ARCH_WASM
#undef HWY_NATIVE_FMA
#define HWY_NATIVE_FMA 1

namespace hwy::HWY_NAMESPACE {

// These are more specialised than Highway's own.
template <size_t kLanes>
HWY_API Vec128<float, kLanes> MulAdd(Vec128<float, kLanes> a, Vec128<float, kLanes> b,
                                     Vec128<float, kLanes> c) {
  return {wasm_f32x4_relaxed_madd(a.raw, b.raw, c.raw)};
}

template <size_t kLanes>
HWY_API Vec128<double, kLanes> MulAdd(Vec128<double, kLanes> a, Vec128<double, kLanes> b,
                                      Vec128<double, kLanes> c) {
  return {wasm_f64x2_relaxed_madd(a.raw, b.raw, c.raw)};
}

}  // namespace hwy::HWY_NAMESPACE
#endif
