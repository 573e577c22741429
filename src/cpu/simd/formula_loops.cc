#include "cpu/simd/formula_loops.h"

#include "cpu/simd/paired_lanes.h"
#include "cpu/simd/partial_vector.h"
#include "math/functions.h"

namespace mind::cpu::formulas {

#if HWY_NATIVE_FMA && !HWY_HAVE_SCALABLE && HWY_TARGET != HWY_SCALAR
namespace {

using D = hn::ScalableTag<float>;
constexpr int64_t kLanes = hn::MaxLanes(D());

// Works out terms for some vectors at once. The compiler shares what two terms have in common.
template <int kVectors>
struct Evaluator {
  using Group = VectorGroup<D, kVectors>;
  using Lanes = typename Group::Lanes;
  using V = typename Lanes::V;

  template <int kIndex>
  HWY_INLINE V operator()(Input<kIndex> /*term*/) const {
    return Group::load(places[kIndex] + at);
  }

  template <ScalarOp kOp, class A>
  HWY_INLINE V operator()(Apply<kOp, A> /*term*/) const {
    const V a = (*this)(A());
    return math::evaluate<kOp>(Lanes(), a, a);
  }

  template <ScalarOp kOp, class A, class B>
  HWY_INLINE V operator()(Apply<kOp, A, B> /*term*/) const {
    const V a = (*this)(A());
    const V b = (*this)(B());
    if constexpr (kOp == ScalarOp::kAdd) return Lanes().add(a, b);
    if constexpr (kOp == ScalarOp::kSub) return Lanes().sub(a, b);
    if constexpr (kOp == ScalarOp::kMul) return Lanes().mul(a, b);
  }

  template <int kInputs, class... Outputs>
  HWY_INLINE void store(Formula<kInputs, Outputs...> /*formula*/) const {
    const V results[] = {(*this)(Outputs())...};
#pragma GCC unroll 2
    for (size_t i = 0; i < sizeof...(Outputs); ++i)
      Group::store(results[i], places[kInputs + i] + at);
  }

  float* const* places;
  int64_t at;
};

// Pads the tail to a vector and calls the loop again, so that it is not compiled once more.
HWY_NOINLINE void run_padded(Loop loop, int inputs, int outputs, float* const* places, int64_t at,
                             int64_t count) {
  HWY_ALIGN float padded[kMostPlaces][kLanes];
  float* own[kMostPlaces];
  for (int i = 0; i < inputs + outputs; ++i) {
    own[i] = padded[i];
    if (i < inputs) hn::Store(load_partial(D(), places[i] + at, count), D(), own[i]);
  }
  loop(own, kLanes);
  for (int i = inputs; i < inputs + outputs; ++i) {
    store_partial(hn::Load(D(), own[i]), D(), places[i] + at, count);
  }
}

// Within a loop, the compiler would first copy every constant to the stack.
template <int kVectors, class Whole>
[[gnu::flatten]] HWY_NOINLINE void run_trip(float* const* places, int64_t at) {
  Evaluator<kVectors>{places, at}.store(Whole());
}

template <int kInputs, class... Outputs>
HWY_NOINLINE void run(float* const* places, int64_t count) {
  using Whole = Formula<kInputs, Outputs...>;
  constexpr int kWidest = 32 / kLanes > 4 ? 4 : 32 / kLanes;
  if (count == kWidest * kLanes) return run_trip<kWidest, Whole>(places, 0);
  int64_t at = 0;
  for (; at + kWidest * kLanes <= count; at += kWidest * kLanes) {
    run_trip<kWidest, Whole>(places, at);
  }
  for (; at + kLanes <= count; at += kLanes) run_trip<1, Whole>(places, at);
  if (at == count) return;
  run_padded(run<kInputs, Outputs...>, kInputs, sizeof...(Outputs), places, at, count - at);
}

template <int kInputs, class... Outputs>
Loop loop_for(Formula<kInputs, Outputs...> /*formula*/) {
  static_assert(kInputs + sizeof...(Outputs) <= kMostPlaces);
  return run<kInputs, Outputs...>;
}

}  // namespace

template <>
Loops loops<kThisIsa>() {
  return {loop_for(Lstm()), loop_for(Gru())};
}

#else

template <>
Loops loops<kThisIsa>() {
  return {};
}

#endif

}  // namespace mind::cpu::formulas
