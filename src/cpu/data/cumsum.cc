#include <cstring>

#include "cpu/block_ops.h"
#include "cpu/data/addition.h"
#include "cpu/work_split.h"

namespace mind::cpu {
namespace {

// One chain of additions waits on itself, so several run side by side. `gap` separates the chains
// and `step` the elements of one.
template <int kChains, class T>
void run_chains(const T* source, T* result, int64_t gap, int64_t step, int64_t extent) {
  T totals[kChains];
  for (int chain = 0; chain < kChains; ++chain) {
    result[chain * gap] = totals[chain] = source[chain * gap];
  }
  for (int64_t i = 1; i < extent; ++i) {
#pragma GCC unroll 4
    for (int chain = 0; chain < kChains; ++chain) {
      totals[chain] += source[i * step + chain * gap];
      result[i * step + chain * gap] = totals[chain];
    }
  }
}

template <class T>
void run_all_chains(const T* source, T* result, int64_t chains, int64_t gap, int64_t step,
                    int64_t extent) {
  int64_t done = 0;
  for (; done + 4 <= chains; done += 4) {
    run_chains<4>(source + done * gap, result + done * gap, gap, step, extent);
  }
  if (done + 2 <= chains) {
    run_chains<2>(source + done * gap, result + done * gap, gap, step, extent);
    done += 2;
  }
  if (done < chains) run_chains<1>(source + done * gap, result + done * gap, gap, step, extent);
}

class CumSumKernel final : public Kernel {
 public:
  CumSumKernel(const CumSumSpec& spec, const Target& target)
      : spec_(spec), add_(block_op(target.isa, ScalarOp::kAdd, spec.dtype)) {
    const auto [outer, extent, inner] = spec.split;
    // Threads share the columns of one outer position only in long stretches.
    constexpr int64_t kShortestStretch = 256;
    grain_ = std::min(inner, round_up(ceil_div(inner, target.threads), kShortestStretch));
    constexpr double kScalarNanoseconds = 0.4;
    constexpr double kVectorNanoseconds = 0.1;
    const double per_element = inner < kShortestVectorRow ? kScalarNanoseconds : kVectorNanoseconds;
    threads_ =
        threads_for(per_element * outer * extent * inner, ceil_div(outer * inner, grain_), target);
  }

  void run(const KernelCall& call) const override {
    for_ranges(threads_, spec_.split.outer * spec_.split.inner, grain_,
               [&](int64_t first, int64_t last, int) {
                 visit_addend(spec_.dtype, [&]<class T>(T) {
                   sum_columns(call.argument<T>(0), call.argument<T>(1), first, last);
                 });
               });
  }

  int thread_count() const override { return threads_; }

 private:
  // Columns [first, last), counted through all the outer positions.
  template <class T>
  void sum_columns(const T* source, T* result, int64_t first, int64_t last) const {
    const int64_t extent = spec_.split.extent;
    const int64_t inner = spec_.split.inner;
    const int64_t step = spec_.reverse ? -inner : inner;
    const int64_t start = spec_.reverse ? (extent - 1) * inner : 0;
    if (inner == 1) {
      const int64_t at = first * extent + start;
      return run_all_chains(source + at, result + at, last - first, extent, step, extent);
    }
    for (int64_t slab = first / inner; slab * inner < last; ++slab) {
      const int64_t left = std::max<int64_t>(first - slab * inner, 0);
      const int64_t width = std::min(last - slab * inner, inner) - left;
      int64_t at = slab * extent * inner + start + left;
      if (width < kShortestVectorRow) {
        run_all_chains(source + at, result + at, width, 1, step, extent);
        continue;
      }
      std::memmove(result + at, source + at, width * sizeof(T));
      for (int64_t i = 1; i < extent; ++i, at += step) {
        add_(result + at, source + at + step, nullptr, result + at + step, width);
      }
    }
  }

  CumSumSpec spec_;
  BlockOp add_;
  int64_t grain_;
  int threads_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> prepare(const CumSumSpec& spec, const Target& target,
                                const ConstantWeights& /*weights*/) {
  return std::make_unique<CumSumKernel>(spec, target);
}

}  // namespace mind::cpu
