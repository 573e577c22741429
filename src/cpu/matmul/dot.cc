#include <array>

#include "base/memory.h"
#include "base/text.h"
#include "cpu/matmul/schedule.h"
#include "cpu/matmul/strategies.h"
#include "threads/pool.h"

namespace mind::cpu::gemm {
namespace {

// Each lane takes one chain, so fewer would leave most of a vector idle.
constexpr int64_t kFewestChains = 6;
// Two transposes, and a multiply-add that takes about as long as one.
constexpr double kCyclesPerVector = 3 * kTransposeCycles;

class LongDot final : public Kernel {
 public:
  LongDot(const MatMulSpec& spec, const Loops& loops, const Target& target)
      : loops_(loops),
        epilogue_(spec.epilogue),
        k_(spec.k),
        strides_{spec.a_strides.back() * loops.element_size,
                 spec.b_strides[spec.batch.size()] * loops.element_size},
        row_bytes_(loops.lanes * loops.element_size),
        threads_(threads_for(kCyclesPerVector * static_cast<double>(ceil_div(k_, loops.lanes)),
                             target)) {
    for (int64_t step = 0; step < kChainLength; ++step) steps_[step] = step * row_bytes_;
  }

  void run(const KernelCall& call) const override {
    const int64_t size = loops_.element_size;
    const int64_t whole = k_ / kChainLength;
    std::byte* sums = call.scratch + threads_ * worker_scratch();
    threads::parallel_for(threads_, ceil_div(whole, loops_.lanes), [&](int64_t task, int worker) {
      const int64_t first = task * loops_.lanes;
      compute(call, {first, std::min(first + loops_.lanes, whole)}, kChainLength, sums,
              call.scratch + worker * worker_scratch());
    });
    const int64_t rest = k_ % kChainLength;
    if (rest > 0) compute(call, {whole, whole + 1}, rest, sums, call.scratch);
    loops_.add_up(sums, ceil_div(k_, kChainLength), 1, 1, {call.arguments[2], size},
                  {false, epilogue_.add_bias ? call.arguments[3] : nullptr, epilogue_.relu});
  }

  int64_t scratch_bytes() const override {
    return threads_ * worker_scratch() +
           round_up(ceil_div(k_, kChainLength) * loops_.element_size, kAlignment);
  }
  int thread_count() const override { return threads_; }
  std::string strategy() const override { return cat("dot, ", loops_.lanes, " chains at once"); }

 private:
  int64_t worker_scratch() const { return 2 * kChainLength * row_bytes_; }

  void compute(const KernelCall& call, Range chains, int64_t depth, std::byte* sums,
               std::byte* scratch) const {
    std::byte* const operands[] = {scratch, scratch + kChainLength * row_bytes_};
    for (const int side : {0, 1}) {
      const int64_t chain_stride = kChainLength * strides_[side];
      loops_.copy(
          {call.arguments[side] + chains.begin * chain_stride, strides_[side], chain_stride}, depth,
          chains.size(), {operands[side], row_bytes_}, RowEnd::kPadded);
    }
    loops_.multiply({.rows = 1,
                     .columns = chains.size(),
                     .depth = depth,
                     .left = {.data = operands[0], .steps = steps_.data()},
                     .right = {operands[1], 0, row_bytes_, operands[1], row_bytes_},
                     .result = {sums + chains.begin * loops_.element_size}});
  }

  Loops loops_;
  Epilogue epilogue_;
  int64_t k_;
  int64_t strides_[2];
  int64_t row_bytes_;
  int threads_;
  std::array<int64_t, kChainLength> steps_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_long_dot(const MatMulSpec& spec, const Target& target) {
  if (spec.k < kFewestChains * kChainLength || spec.m * spec.n * spec.batch.product() != 1 ||
      !is_float(spec.dtype)) {
    return nullptr;
  }
  return std::make_unique<LongDot>(spec, loops_of(target.isa, spec.dtype, Form::kLanewise), target);
}

}  // namespace mind::cpu::gemm
