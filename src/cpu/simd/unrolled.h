// Loops over the registers of a tile, whose indices must be constants.
#pragma once

#include <utility>

#include "cpu/simd/target.h"

namespace mind::cpu {
inline namespace MIND_SIMD_NAMESPACE {

template <int kCount>
HWY_INLINE void unrolled(const auto& body) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) __attribute__((always_inline)) {
    (body(kIndex), ...);
  }
  (std::make_integer_sequence<int, kCount>());
}
#define MIND_EACH(index, count, ...) \
  unrolled<count>([&](int index) __attribute__((always_inline)) { __VA_ARGS__; })

}  // namespace MIND_SIMD_NAMESPACE
}  // namespace mind::cpu
