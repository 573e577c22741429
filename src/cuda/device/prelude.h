// The files of this folder are the library that generated kernels call. The build embeds them as
// text, with those of src/math, in the order that cmake/Cuda.cmake gives.
//
// NVRTC has no standard library. This is the little of it that the others use.
#pragma once

#define MIND_LANE_FUNCTION __forceinline__

namespace mind {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using f32 = float;
using f64 = double;
using uint32_t = u32;
using uint64_t = u64;

namespace std {

// From the low bytes, if `To` is the shorter.
template <class To, class From>
__forceinline__ To bit_cast(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

#define MIND_BOTH_WIDTHS(name)                             \
  __forceinline__ f32 name(f32 x) { return ::name##f(x); } \
  __forceinline__ f64 name(f64 x) { return ::name(x); }
MIND_BOTH_WIDTHS(fabs)
MIND_BOTH_WIDTHS(rint)
MIND_BOTH_WIDTHS(floor)
MIND_BOTH_WIDTHS(ceil)
MIND_BOTH_WIDTHS(trunc)
MIND_BOTH_WIDTHS(sqrt)
#undef MIND_BOTH_WIDTHS

__forceinline__ f32 fma(f32 a, f32 b, f32 c) { return ::fmaf(a, b, c); }
__forceinline__ f64 fma(f64 a, f64 b, f64 c) { return ::fma(a, b, c); }

}  // namespace std

// A host compiler that runs these kernels brings its own.
#ifdef __CUDACC__
// Before 12.3, NVRTC has no way to write an infinity or a NaN in a constant expression.
template <int kBits>
struct FloatWithBits {
  __forceinline__ operator f32() const { return __int_as_float(kBits); }
};
#define __builtin_inff() FloatWithBits<0x7f800000>()
#define __builtin_nanf(payload) FloatWithBits<0x7fc00000>()

// From global to shared memory. It is sure to be done only when its group has been waited for.
template <int kBytes>
__forceinline__ void copy_async(void* to, const void* from) {
#if __CUDA_ARCH__ >= 800
  const auto place = u32(__cvta_generic_to_shared(to));
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(place), "l"(from) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(place), "l"(from), "n"(kBytes)
                 : "memory");
  }
#else
  struct alignas(kBytes) Words {
    u32 word[kBytes / 4];
  };
  *static_cast<Words*>(to) = *static_cast<const Words*>(from);
#endif
}
__forceinline__ void end_copy_group() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}
// For all but this thread's latest `kPending` groups.
template <int kPending>
__forceinline__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

__forceinline__ f32 widen_half(u16 bits) {
  f32 wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(bits));
  return wide;
}
__forceinline__ u16 narrow_to_half(f32 wide) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(wide));
  return bits;
}
#endif

}  // namespace mind
