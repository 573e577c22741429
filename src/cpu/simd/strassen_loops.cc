#include "cpu/simd/strassen_loops.h"

#include <utility>

#include "cpu/simd/gemm_vector.h"

namespace mind::cpu::strassen {
namespace {

using namespace gemm;

constexpr int kPanelVectors = HWY_ARCH_X86 && kThisIsa != Isa::kAvx512 ? 2 : 4;
// A step of a narrow tile is too short to bear the cost of a loop that also prefetches.
constexpr int64_t kSteps = kThisIsa == Isa::kAvx2 ? kRunLength : 1;

template <class T, class Each>
struct Tile;

// The sums are a pack of parameters, because SVE and RISC-V vectors cannot form arrays.
template <class T, int... kSum>
struct Tile<T, std::integer_sequence<int, kSum...>> {
  using D = hn::ScalableTag<T>;

  static void multiply_strip(const Strip& strip, Wanted wanted) {
    Span ahead = *wanted.spans;
    if (kSteps > 1) wanted.pace = HWY_MIN(2 * wanted.pace, kCacheLine);  // For every other step.
    for (int64_t panel = 0; panel < strip.panels; ++panel) {
      compute(strip, panel, wanted, ahead, (static_cast<void>(kSum), hn::Zero(D()))...);
    }
  }

  template <class... Sums>
  static HWY_INLINE void take_step(const T* const* rows, int64_t step, const std::byte*& right,
                                   Sums&... sum) {
    const D d;
    ((sum = multiply_add_in_order(d, hn::Set(d, rows[kSum / kPanelVectors][step]),
                                  load(d, right + kSum % kPanelVectors * vector_bytes(d)), sum)),
     ...);
    right += kPanelVectors * vector_bytes(d);
  }

  template <class... Sums>
  static HWY_INLINE void compute(const Strip& strip, int64_t panel, Wanted& wanted, Span& ahead,
                                 Sums... sum) {
    const D d;
    const T* rows[kStripRows];
    ((rows[kSum / kPanelVectors] =
          reinterpret_cast<const T*>(strip.left.data + kSum / kPanelVectors * strip.left.stride)),
     ...);
    const std::byte* right = strip.right.data + panel * strip.right.stride;
    const int64_t whole = strip.depth & -kSteps;
    for (int64_t step = 0; step < whole; step += kSteps) {
      if (kSteps > 1) asm("" : "+r"(step));  // Or the compiler gives each address a register.
#pragma GCC unroll 4
      for (int64_t index = 0; index < kSteps; ++index) {
        take_step(rows, step + index, right, sum...);
        if (index % 2 != 0) continue;
        __builtin_prefetch(ahead.begin, 0, 2);
        ahead.begin += wanted.pace;
      }
      if (ahead.begin < ahead.end) [[likely]]
        continue;
      if (wanted.spans + 1 < wanted.end) ++wanted.spans;
      ahead = *wanted.spans;
    }
    for (int64_t step = whole; step < strip.depth; ++step) take_step(rows, step, right, sum...);
    std::byte* result = strip.result.data + panel * kPanelVectors * vector_bytes(d);
    const int64_t stride = strip.result.stride;
    (store(d, sum, result + kSum / kPanelVectors * stride + kSum % kPanelVectors * vector_bytes(d)),
     ...);
  }
};

template <class T, Update kUpdate>
HWY_INLINE void update_patch(Patch to, StridedRows from, int sign) {
  const hn::ScalableTag<T> d;
  const auto updated = [&](auto old, auto term) {
    const auto factor = hn::Set(d, static_cast<T>(sign));
    if constexpr (kUpdate == Update::kSet) return hn::Mul(factor, term);
    const auto sum = hn::MulAdd(factor, term, old);
    return kUpdate == Update::kAddThenRelu ? relu(d, sum) : sum;
  };
  const int64_t rest = to.columns & (lanes_of(d) - 1);
  const int64_t end = (to.columns - rest) * static_cast<int64_t>(sizeof(T));
  for (; to.rows > 0; --to.rows, to.data += to.stride, from.data += from.stride) {
    for (int64_t at = 0; at < end; at += vector_bytes(d)) {
      store(d, updated(load(d, to.data + at), load(d, from.data + at)), to.data + at);
    }
    if (rest == 0) continue;
    const auto last =
        updated(load_first(d, to.data + end, rest), load_first(d, from.data + end, rest));
    store_first(d, last, to.data + end, rest);
  }
}

template <class T>
void accumulate_patch(const Patch& to, StridedRows from, int sign, Update update) {
  if (update == Update::kSet) return update_patch<T, Update::kSet>(to, from, sign);
  if (update == Update::kAdd) return update_patch<T, Update::kAdd>(to, from, sign);
  update_patch<T, Update::kAddThenRelu>(to, from, sign);
}

template <class T>
StripLoops loops_for() {
  using Tiles = Tile<T, std::make_integer_sequence<int, kStripRows * kPanelVectors>>;
  return {kPanelVectors * lanes_of(hn::ScalableTag<T>()), Tiles::multiply_strip,
          accumulate_patch<T>};
}

}  // namespace

template <>
StripLoops strip_loops<kThisIsa>(DType dtype) {
  return dtype == DType::kF32 ? loops_for<float>() : loops_for<double>();
}

}  // namespace mind::cpu::strassen
