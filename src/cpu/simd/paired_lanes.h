// Two vectors as one lane type. A maths function is one long chain of dependent steps, and a CPU
// stays busier when two such chains alternate. Not for sizeless vectors.
#pragma once

#include "cpu/simd/vector_lanes.h"

namespace mind::cpu {
inline namespace MIND_SIMD_NAMESPACE {

template <class Lanes>
struct Pair {
  Lanes first;
  Lanes second;
};

template <class L>
struct PairedLanes {
  using T = typename L::T;
  using V = Pair<typename L::V>;
  using U = Pair<typename L::U>;
  using M = Pair<typename L::M>;
  static constexpr bool kHasScale = L::kHasScale;

  HWY_INLINE V operator()(T constant) const { return {L()(constant), L()(constant)}; }
  HWY_INLINE U integer(uint64_t constant) const {
    return {L().integer(constant), L().integer(constant)};
  }
  HWY_INLINE bool any(M mask) const { return L().any(L().either(mask.first, mask.second)); }
  HWY_INLINE bool all(M mask) const { return L().all(L().both(mask.first, mask.second)); }

  template <class Places>
  HWY_INLINE U shift_left(U a, Places places) const {
    return {L().shift_left(a.first, places), L().shift_left(a.second, places)};
  }
  template <class Places>
  HWY_INLINE U shift_right(U a, Places places) const {
    return {L().shift_right(a.first, places), L().shift_right(a.second, places)};
  }

#define MIND_ON_BOTH(name)                                                    \
  template <class... Pairs>                                                   \
  HWY_INLINE auto name(Pairs... operands) const {                             \
    using Result = Pair<decltype(L().name(operands.first...))>;               \
    return Result{L().name(operands.first...), L().name(operands.second...)}; \
  }
  // clang-format off
  MIND_ON_BOTH(bits) MIND_ON_BOTH(from_bits) MIND_ON_BOTH(add) MIND_ON_BOTH(sub) MIND_ON_BOTH(mul)
  MIND_ON_BOTH(div) MIND_ON_BOTH(fma) MIND_ON_BOTH(fms) MIND_ON_BOTH(fnma) MIND_ON_BOTH(abs)
  MIND_ON_BOTH(round) MIND_ON_BOTH(scale) MIND_ON_BOTH(lesser) MIND_ON_BOTH(greater)
  MIND_ON_BOTH(select) MIND_ON_BOTH(bit_and) MIND_ON_BOTH(bit_or) MIND_ON_BOTH(bit_xor)
  MIND_ON_BOTH(less) MIND_ON_BOTH(less_equal) MIND_ON_BOTH(equal) MIND_ON_BOTH(is_odd)
  MIND_ON_BOTH(both) MIND_ON_BOTH(either) MIND_ON_BOTH(scale_unless_less)
  // clang-format on
#undef MIND_ON_BOTH
};

// Consecutive vectors in memory, a power of two of them, as one lane type.
template <class D, int kVectors>
struct VectorGroup {
  using Half = VectorGroup<D, kVectors / 2>;
  using Lanes = PairedLanes<typename Half::Lanes>;

  static HWY_INLINE size_t size() { return 2 * Half::size(); }
  static HWY_INLINE typename Lanes::V load(const hn::TFromD<D>* from) {
    return {Half::load(from), Half::load(from + Half::size())};
  }
  static HWY_INLINE void store(typename Lanes::V values, hn::TFromD<D>* to) {
    Half::store(values.first, to);
    Half::store(values.second, to + Half::size());
  }
};

template <class D>
struct VectorGroup<D, 1> {
  using Lanes = VectorLanes<D>;

  static HWY_INLINE size_t size() { return hn::Lanes(D()); }
  static HWY_INLINE hn::Vec<D> load(const hn::TFromD<D>* from) { return hn::LoadU(D(), from); }
  static HWY_INLINE void store(hn::Vec<D> values, hn::TFromD<D>* to) {
    hn::StoreU(values, D(), to);
  }
};

}  // namespace MIND_SIMD_NAMESPACE
}  // namespace mind::cpu
