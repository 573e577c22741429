// Shares a stack of matrices among lanes and threads.
#include "cpu/dispatch.h"
#include "cpu/linalg/matrix_work.h"
#include "threads/interrupt.h"

namespace mind::cpu {
namespace {

using namespace linalg;

const Loops* loops_for(Isa isa) {
  return dispatch(with_fixed_vectors(isa), []<Isa kIsa>() -> const Loops* {
    if constexpr (kIsa == with_fixed_vectors(kIsa)) return &loops<kIsa>();
    return nullptr;
  });
}

Stack stack_from(const double* data, const Dims& strides, int64_t first) {
  return {{data + first * strides[0], strides[1], strides[2]}, strides[0]};
}

class StackKernel : public Kernel {
 public:
  int64_t scratch_bytes() const override { return outer_threads_ * matrix_scratch_bytes_; }
  int thread_count() const override { return std::max(outer_threads_, work_.threads); }
  std::string strategy() const override { return in_lanes_ ? "a lane each" : "blocked"; }

 protected:
  // `operations` and `scratch_count` are for one matrix.
  StackKernel(const Target& target, int64_t batch, double operations, int64_t scratch_count,
              bool fits_lane)
      : work_{loops_for(target.isa), plane_loops(target.isa).copy(sizeof(double)), 1, nullptr},
        in_lanes_(fits_lane && 4 * batch >= work_.loops->lanes),
        batch_(batch),
        matrix_scratch_bytes_(
            in_lanes_ ? 0 : round_up(scratch_count * int64_t{sizeof(double)}, kAlignment)) {
    constexpr double kNanosecondsPerOperation = 0.05, kNanosecondsPerMatrix = 10;
    const double nanoseconds = kNanosecondsPerOperation * operations + kNanosecondsPerMatrix;
    outer_threads_ = threads_for(nanoseconds * static_cast<double>(batch), batch, target);
    if (batch > 1) return;
    work_.threads = target.threads;
    work_.threads = work_.threads_for_operations(operations);
  }

  // Calls `in_lanes(first, count)` on runs of the matrices, or else `alone(work, index)` on each.
  void share(const KernelCall& call, const auto& in_lanes, const auto& alone) const {
    for_ranges(outer_threads_, batch_, in_lanes_ ? work_.loops->lanes : 1,
               [&](int64_t first, int64_t last, int worker) {
                 if (in_lanes_) return in_lanes(first, last - first);
                 MatrixWork work = work_;
                 work.scratch =
                     reinterpret_cast<double*>(call.scratch + worker * matrix_scratch_bytes_);
                 for (int64_t index = first; index < last; ++index) {
                   threads::check_interrupt();
                   alone(work, index);
                 }
               });
  }

  MatrixWork work_;

 private:
  bool in_lanes_;
  int64_t batch_;
  int64_t matrix_scratch_bytes_;
  int outer_threads_;
};

const FactorMethod& method_of(const FactorSpec& spec) {
  constexpr const FactorMethod* kMethods[] = {&kLu, &kCholesky, &kQr, &kEigh, &kJacobi};
  return *kMethods[static_cast<int>(spec.method)];
}

class FactorKernel final : public StackKernel {
 public:
  using enum FactorSpec::Method;

  FactorKernel(const FactorSpec& spec, const Target& target)
      : StackKernel(
            target, spec.batch, spec.operations(), method_of(spec).scratch_count(spec),
            (spec.method == kLu || spec.method == kCholesky) && spec.rows <= kLargestInLane),
        spec_(spec) {}

  void run(const KernelCall& call) const override {
    const auto operand = [&](int64_t index) {
      return stack_from(call.argument<double>(0), spec_.strides, index);
    };
    const auto result = [&](int64_t index) {
      return call.argument<double>(1) + index * spec_.result_count;
    };
    share(
        call,
        [&](int64_t first, int64_t count) {
          const Loops& loops = *work_.loops;
          (spec_.method == kLu ? loops.lu_in_lanes : loops.cholesky_in_lanes)(
              operand(first), count, spec_.rows, result(first));
        },
        [&](const MatrixWork& work, int64_t index) {
          method_of(spec_).run(work, spec_, operand(index).first, result(index));
        });
  }

 private:
  FactorSpec spec_;
};

class SolveLowerKernel final : public StackKernel {
 public:
  SolveLowerKernel(const SolveLowerSpec& spec, const Target& target)
      : StackKernel(target, spec.batch, spec.operations(), 0,
                    std::max(spec.rows, spec.columns) <= kLargestInLane),
        spec_(spec) {}

  void run(const KernelCall& call) const override {
    const int64_t rows = spec_.rows, columns = spec_.columns;
    const auto a = [&](int64_t index) {
      return stack_from(call.argument<double>(0), spec_.a_strides, index);
    };
    const auto b = [&](int64_t index) {
      return stack_from(call.argument<double>(1), spec_.b_strides, index);
    };
    const auto result = [&](int64_t index) {
      return call.argument<double>(2) + index * rows * columns;
    };
    share(
        call,
        [&](int64_t first, int64_t count) {
          work_.loops->solve_in_lanes(a(first), b(first), count, rows, columns, spec_.unit_diagonal,
                                      result(first));
        },
        [&](const MatrixWork& work, int64_t index) {
          const Rows x{result(index), columns};
          work.copy(b(index).first, x, rows, columns);
          solve_lower(work, a(index).first, x, rows, columns, spec_.unit_diagonal);
        });
  }

 private:
  SolveLowerSpec spec_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> prepare(const FactorSpec& spec, const Target& target,
                                const ConstantWeights& /*weights*/) {
  return std::make_unique<FactorKernel>(spec, target);
}

template <>
std::unique_ptr<Kernel> prepare(const SolveLowerSpec& spec, const Target& target,
                                const ConstantWeights& /*weights*/) {
  return std::make_unique<SolveLowerKernel>(spec, target);
}

}  // namespace mind::cpu
