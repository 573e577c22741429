#include <utility>

#include "base/error.h"
#include "cpu/map/block_program.h"
#include "cpu/map/formula_map.h"
#include "cpu/work_split.h"
#include "threads/interrupt.h"

namespace mind::cpu {
namespace {

constexpr int64_t kElementsBetweenChecks = 1 << 20;

class MapKernel final : public Kernel {
 public:
  MapKernel(const MapSpec& spec, const Target& target)
      : program_(spec, std::nullopt, target),
        count_(spec.count),
        threads_(threads_for(program_.nanoseconds() * count_, ceil_div(count_, program_.grain()),
                             target)) {}

  void run(const KernelCall& call) const override {
    for_ranges(threads_, count_, program_.grain(), [&](int64_t first, int64_t last, int worker) {
      std::byte* scratch = call.scratch + worker * program_.scratch_bytes();
      program_.start(call.arguments, scratch);
      while (last - first > kElementsBetweenChecks + program_.grain()) {
        const int64_t end = first + round_up(kElementsBetweenChecks, program_.grain());
        program_.run(call.arguments, scratch, std::exchange(first, end), end, last);
        threads::check_interrupt();
      }
      program_.run(call.arguments, scratch, first, last, last);
    });
  }

  int64_t scratch_bytes() const override { return threads_ * program_.scratch_bytes(); }
  int thread_count() const override { return threads_; }
  std::string strategy() const override { return program_.strategy(); }

 private:
  BlockProgram program_;
  int64_t count_;
  int threads_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> prepare(const MapSpec& spec, const Target& target,
                                const ConstantWeights& /*weights*/) {
  MIND_CHECK(spec.count > 0);
  if (spec.code.size() == 1 && spec.inputs.size() == 1 && spec.outputs.size() == 1 &&
      spec.code[0].kind == Instruction::Kind::kLoad && !spec.inputs[0].layout.is_dense()) {
    const auto& [dtype, layout] = spec.inputs[0];
    return prepare(
        CopySpec{size_of(dtype), layout.shape, layout.strides, dense_strides(layout.shape)},
        target);
  }
  if (target.tier >= 2 && target.prebuilt_loops == nullptr) {
    if (auto formula = prepare_formula(spec, target)) return formula;
  }
  return std::make_unique<MapKernel>(spec, target);
}

}  // namespace mind::cpu
