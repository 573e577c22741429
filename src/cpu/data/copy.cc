#include <cstdlib>

#include "cpu/data/strided_copy.h"
#include "cpu/work_split.h"

namespace mind::cpu {
namespace {

using Axis = StridedCopy::Axis;

// Orders the axes as the destination does, and merges those that both sides walk as one.
StridedCopy simplify(const CopySpec& spec, Isa isa) {
  Axis axes[kMaxRank];
  size_t count = 0;
  for (int i = 0; i < spec.shape.size(); ++i) {
    if (spec.shape[i] == 1) continue;
    const Axis axis = {spec.shape[i], spec.source_strides[i], spec.destination_strides[i]};
    size_t place = count++;
    for (; place > 0; --place) {
      if (std::abs(axes[place - 1].destination_stride) >= std::abs(axis.destination_stride)) break;
      axes[place] = axes[place - 1];
    }
    axes[place] = axis;
  }
  size_t rank = 0;
  for (Axis axis : std::span(axes, count)) {
    if (rank > 0 && axes[rank - 1].source_stride == axis.extent * axis.source_stride &&
        axes[rank - 1].destination_stride == axis.extent * axis.destination_stride) {
      axis.extent *= axes[--rank].extent;
    }
    axes[rank++] = axis;
  }
  return {isa, spec.element_size, std::span(axes, rank)};
}

class CopyKernel final : public Kernel {
 public:
  CopyKernel(const CopySpec& spec, const Target& target) : copy_(simplify(spec, target.isa)) {
    const auto axes = copy_.axes();
    // The outermost axis that has a task for everyone, or else the one that has the most.
    int64_t most_grains = 0;
    for (size_t i = 0; i < axes.size() && most_grains < target.threads * kTasksPerThread; ++i) {
      const bool is_dense = axes[i].source_stride == 1 || axes[i].destination_stride == 1;
      const int64_t grain = is_dense ? kAlignment / spec.element_size : 1;
      if (ceil_div(axes[i].extent, grain) <= most_grains) continue;
      most_grains = ceil_div(axes[i].extent, grain);
      split_axis_ = static_cast<int>(i);
      grain_ = grain;
    }
    const bool is_scattered =
        std::abs(axes.back().source_stride) > 1 || axes.back().destination_stride != 1;
    const double per_element =
        is_scattered ? kNanosecondsPerStridedElement : 2 * spec.element_size * kNanosecondsPerByte;
    threads_ = threads_for(per_element * spec.shape.product(), most_grains, target);
  }

  void run(const KernelCall& call) const override {
    for_ranges(threads_, copy_.axes()[split_axis_].extent, grain_,
               [&](int64_t first, int64_t last, int) {
                 copy_.copy_slice(call.arguments[0], call.arguments[1], split_axis_, first, last);
               });
  }

  int thread_count() const override { return threads_; }

 private:
  StridedCopy copy_;
  int split_axis_ = 0;
  int64_t grain_ = 1;
  int threads_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> prepare(const CopySpec& spec, const Target& target,
                                const ConstantWeights& /*weights*/) {
  return std::make_unique<CopyKernel>(spec, target);
}

}  // namespace mind::cpu
