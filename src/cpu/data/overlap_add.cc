#include <cstring>

#include "base/error.h"
#include "cpu/simd/reduce_loops.h"
#include "cpu/work_split.h"

namespace mind::cpu {
namespace {

class OverlapAddKernel final : public Kernel {
 public:
  OverlapAddKernel(const OverlapAddSpec& spec, const Target& target)
      : spec_(spec),
        loops_(reduce_loops(target.isa, ReduceKind::kSum, spec.dtype)),
        row_bytes_(spec.split.inner * size_of(spec.dtype)) {
    const auto [outer, extent, inner] = spec.split;
    MIND_CHECK(spec.stride >= 1 && spec.dilation >= 1);
    constexpr int64_t kBandBytes = 8192;
    band_ = std::max<int64_t>(kBandBytes / row_bytes_, 1);
    constexpr double kNanosecondsPerRow = 0.3;
    const auto rows = static_cast<double>(outer * (spec.positions * spec.taps + extent));
    threads_ = threads_for(rows * (kNanosecondsPerRow + 2 * kNanosecondsPerByte * row_bytes_),
                           outer * extent, target);
  }

  void run(const KernelCall& call) const override {
    const int64_t extent = spec_.split.extent;
    const int64_t window_bytes = spec_.positions * spec_.taps * row_bytes_;
    for_ranges(threads_, spec_.split.outer * extent, 1, [&](int64_t first, int64_t last, int) {
      for (int64_t slab = first / extent; slab * extent < last; ++slab) {
        const int64_t end = std::min(last - slab * extent, extent);
        for (int64_t top = std::max<int64_t>(first - slab * extent, 0); top < end; top += band_) {
          sum_band(call.arguments[0] + slab * window_bytes,
                   call.arguments[1] + slab * extent * row_bytes_, top, std::min(top + band_, end));
        }
      }
    });
  }

  int thread_count() const override { return threads_; }

 private:
  // Rows [top, bottom) of one outer position's result, which stay in cache through all the taps.
  void sum_band(const std::byte* windows, std::byte* result, int64_t top, int64_t bottom) const {
    const int64_t inner = spec_.split.inner;
    std::memset(result + top * row_bytes_, 0, (bottom - top) * row_bytes_);
    for (int64_t tap = 0; tap < spec_.taps; ++tap) {
      const int64_t shift = tap * spec_.dilation;
      const auto first_position_from = [&](int64_t row) {
        return std::min(ceil_div(std::max<int64_t>(row - shift, 0), spec_.stride), spec_.positions);
      };
      const int64_t first = first_position_from(top);
      const int64_t last = first_position_from(bottom);
      if (first == last) continue;
      std::byte* totals = result + (first * spec_.stride + shift) * row_bytes_;
      const int64_t step = spec_.stride * inner;
      loops_.combine({totals, step},
                     {windows + (first * spec_.taps + tap) * row_bytes_, spec_.taps * inner},
                     {totals, step}, last - first, inner);
    }
  }

  OverlapAddSpec spec_;
  ReduceLoops loops_;
  int64_t row_bytes_;
  int64_t band_;
  int threads_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> prepare(const OverlapAddSpec& spec, const Target& target,
                                const ConstantWeights& /*weights*/) {
  return std::make_unique<OverlapAddKernel>(spec, target);
}

}  // namespace mind::cpu
