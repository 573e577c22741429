#include "cpu/simd/block_ops_tables.h"
#include "cpu/simd/paired_lanes.h"
#include "cpu/simd/partial_vector.h"
#include "math/functions.h"

namespace mind::cpu {
namespace {

// Pads the tail to a vector and calls the loop again, so that each function is compiled only once.
template <class T>
HWY_NOINLINE void run_padded(BlockOp loop, const T* a, const T* b, T* result, size_t count) {
  const hn::ScalableTag<T> d;
  HWY_ALIGN T padded[2][hn::MaxLanes(decltype(d)())];
  const auto pad = [&](const T* from, T* to) {
    // Ones, because zeros would take the slow path of log and pow.
    hn::Store(hn::IfThenElse(hn::FirstN(d, count), load_partial(d, from, count), hn::Set(d, 1)), d,
              to);
  };
  pad(a, padded[0]);
  pad(b, padded[1]);
  loop(padded[0], padded[1], nullptr, padded[0], hn::Lanes(d));
  store_partial(hn::Load(d, padded[0]), d, result, count);
}

// How many vectors a step takes. More cost compile time, so only the hottest functions get them.
template <class T>
constexpr int vectors_per_step(ScalarOp op) {
  using enum ScalarOp;
  if (kThisIsa < Isa::kAvx2 || kThisIsa > Isa::kNeon || sizeof(T) == 8) return 1;
  if (op == kGelu) return kThisIsa == Isa::kAvx2 ? 2 : 4;
  if (op == kExp || op == kSigmoid || op == kSilu || op == kTanh) return 4;
  return op == kErf || op == kLog || op == kSoftplus || op == kPow ? 2 : 1;
}

// A block this long is a tensor's own memory, which is seldom in the cache.
constexpr size_t kLeastStreamed = size_t{1} << 15;

// A function fills the CPU's window, so the loads and stores of later steps would start too late.
template <int kVectors, class T>
HWY_INLINE void prefetch_ahead(const T* x, const T* result) {
  constexpr size_t kAhead = 2048 / sizeof(T);
  constexpr size_t kStep = kVectors * hn::MaxLanes(hn::ScalableTag<T>());
#pragma GCC unroll 4
  for (size_t i = 0; i < kStep; i += 64 / sizeof(T)) {
    __builtin_prefetch(x + kAhead + i);
    __builtin_prefetch(result + kAhead + i);
  }
}

// Runs whole steps from element `start` on, and returns where they end.
template <ScalarOp kOp, int kVectors, class T>
HWY_INLINE size_t run_steps(const T* x, const T* y, T* result, size_t start, size_t count) {
  using Group = VectorGroup<hn::ScalableTag<T>, kVectors>;
  for (; start + Group::size() <= count; start += Group::size()) {
    if constexpr (kVectors == 4) {
      if (count >= kLeastStreamed) prefetch_ahead<kVectors>(x + start, result + start);
    }
    const typename Group::Lanes lanes;
    Group::store(math::evaluate<kOp>(lanes, Group::load(x + start), Group::load(y + start)),
                 result + start);
  }
  return start;
}

// All of gelu is too long a chain for the CPU's window, and has too many constants for its
// registers. So it takes three passes over a strip.
template <int kVectors, class T>
HWY_INLINE size_t run_gelu_strips(const T* x, T* result, size_t count) {
  using Group = VectorGroup<hn::ScalableTag<T>, kVectors>;
  const typename Group::Lanes lanes;
  constexpr size_t kStrip = 512;
  HWY_ALIGN T ratios[kStrip];
  HWY_ALIGN T lows[kStrip];
  HWY_ALIGN T exponents[kStrip];
  HWY_ALIGN T rests[kStrip];  // The distances, until the second pass.
  typename Group::Lanes::V second_result;
  const size_t whole = count - count % Group::size();
  for (size_t start = 0; start < whole; start += kStrip, x += kStrip, result += kStrip) {
    const size_t length = HWY_MIN(kStrip, whole - start);
    for (size_t i = 0; i < length; i += Group::size()) {
      const auto a = math::gelu_distance(lanes, Group::load(x + i));
      Group::store(a, rests + i);
      Group::store(math::gelu_ratio(lanes, a, second_result), ratios + i);
      Group::store(second_result, lows + i);
    }
    for (size_t i = 0; i < length; i += Group::size()) {
      if (count >= kLeastStreamed) prefetch_ahead<kVectors>(x + i, result + i);
      const auto a = Group::load(rests + i);
      Group::store(math::gelu_exponent(lanes, a, Group::load(ratios + i), second_result),
                   exponents + i);
      Group::store(second_result, rests + i);
    }
    for (size_t i = 0; i < length; i += Group::size()) {
      Group::store(math::gelu_from_parts(lanes, Group::load(x + i), Group::load(ratios + i),
                                         Group::load(lows + i), Group::load(rests + i),
                                         Group::load(exponents + i)),
                   result + i);
    }
  }
  return whole;
}

template <ScalarOp kOp, class T>
void run_function(const void* a, const void* b, const void*, void* result, int64_t count) {
  constexpr bool kIsBinary = info(kOp).arity == 2;
  constexpr int kVectors = vectors_per_step<T>(kOp);
  const auto* x = static_cast<const T*>(a);
  const auto* y = static_cast<const T*>(kIsBinary ? b : a);
  auto* out = static_cast<T*>(result);
  size_t done = 0;
  if constexpr (kOp == ScalarOp::kGelu && kVectors > 1) {
    done = run_gelu_strips<kVectors>(x, out, count);
  } else {
    done = run_steps<kOp, kVectors>(x, y, out, 0, count);
  }
  if constexpr (kVectors > 1) done = run_steps<kOp, 1>(x, y, out, done, count);
  const size_t rest = count - done;
  if (rest != 0) run_padded(run_function<kOp, T>, x + done, y + done, out + done, rest);
}

template <class T>
BlockOp loop_for(ScalarOp op) {
  switch (op) {
#define MIND_CASE(op, name) \
  case ScalarOp::op: return run_function<ScalarOp::op, T>;
    MIND_UNARY_FUNCTIONS(MIND_CASE)
    MIND_BINARY_FUNCTIONS(MIND_CASE)
#undef MIND_CASE
    default: return nullptr;
  }
}

}  // namespace

template <>
BlockOp vector_function<kThisIsa>(ScalarOp op, DType dtype) {
  if (dtype == DType::kF32) return loop_for<float>(op);
  return dtype == DType::kF64 ? loop_for<double>(op) : nullptr;
}

}  // namespace mind::cpu
