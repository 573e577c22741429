// A long transform runs by itself, with vectors along it. Short ones run side by side, a lane each.
#include "cpu/fft.h"

#include <cstring>
#include <utility>

#include "cpu/dispatch.h"
#include "cpu/simd/fft_loops.h"
#include "cpu/simd/plane_loops.h"
#include "cpu/work_split.h"
#include "threads/interrupt.h"

namespace mind::cpu {
namespace {

using fft::kMostLanes;
using fft::Planes;

template <class T>
const fft::Loops<T>& loops_for(Isa isa) {
  const fft::AllLoops& all =
      *dispatch(with_fixed_vectors(isa), []<Isa kIsa>() -> const fft::AllLoops* {
        if constexpr (kIsa == with_fixed_vectors(kIsa)) return &fft::loops<kIsa>();
        return nullptr;
      });
  if constexpr (sizeof(T) == 4) {
    return all.f32;
  } else {
    return all.f64;
  }
}

template <class T>
class FftKernel final : public Kernel {
 public:
  FftKernel(const FftSpec& spec, const Target& target, bool into_parts)
      : spec_(spec),
        into_parts_(into_parts),
        loops_(loops_for<T>(target.isa)),
        copy_plane_(plane_loops(target.isa).copy(sizeof(T))),
        count_(spec.is_real ? spec.length / 2 : spec.length),
        together_(count_ < kShortestVectorFft ? kMostLanes : 1),
        // An odd number of cache lines, so that the planes fall into different sets.
        plane_bytes_(round_up((count_ * together_ + kMostLanes) * sizeof(T), kAlignment) |
                     kAlignment) {
    for (const FftStage& stage : fft_stages(count_)) {
      stages_.push_back({stage.radix, stage.groups, stage.run * together_, keep(stage.twiddles()),
                         keep(stage.roots())});
    }
    if (spec.is_real) turns_ = keep(real_fft_turns(spec.length));
    constexpr double kNanosecondsPerOperation = 0.03;
    threads_ = threads_for(kNanosecondsPerOperation * spec.operations(),
                           ceil_div(spec.rows, together_), target);
  }

  void run(const KernelCall& call) const override {
    const size_t result = spec_.is_real ? 1 : 2;
    const Planes<T> first_row =
        into_parts_ ? Planes<T>{call.argument<T>(result + 2), call.argument<T>(result + 4)}
                    : Planes<T>{call.argument<T>(result), call.argument<T>(result) + spec_.bins()};
    for_ranges(threads_, spec_.rows, together_, [&](int64_t first, int64_t last, int worker) {
      const auto plane = [&](int index) {
        return reinterpret_cast<T*>(call.scratch + (worker * kPlanes + index) * plane_bytes_);
      };
      Buffers buffers{{plane(0), plane(1)}, {plane(2), plane(3)}};
      for (int64_t row = first; row < last; row += together_) {
        threads::check_interrupt();
        const T* const re = call.argument<T>(0) + row * spec_.real_stride;
        const Planes<T> to{first_row.re + row * result_stride(),
                           first_row.im + row * result_stride()};
        const T* const im =
            spec_.is_real ? re + count_ : call.argument<T>(1) + row * spec_.imaginary_stride;
        const bool looks_ahead = row + 1 < last && together_ == 1 && count_ <= kLongestPrefetched;
        const int64_t next = looks_ahead ? 1 : 0;
        const T* const ahead[] = {
            to.re, to.im, re + next * spec_.real_stride,
            im + next * (spec_.is_real ? spec_.real_stride : spec_.imaginary_stride)};
        buffers.ahead = std::span(ahead).first(looks_ahead ? std::size(ahead) : 0);
        if (spec_.is_real) {
          transform_real(re, to, buffers);
          continue;
        }
        const Planes<const T> from{re, im};
        together_ == 1 ? transform_long(from, to, buffers)
                       : transform_short(from, to, std::min(together_, last - row), buffers);
      }
    });
  }

  int64_t scratch_bytes() const override { return threads_ * kPlanes * plane_bytes_; }
  int thread_count() const override { return threads_; }
  std::string strategy() const override {
    std::string text = "radices";
    for (const fft::Stage<T>& stage : stages_) text += cat(' ', stage.radix);
    return text;
  }

 private:
  static constexpr int64_t kPlanes = 4;
  static constexpr int64_t kLongestPrefetched =
      8192;  // Twice its planes fit the second-level cache.

  struct Buffers {
    Planes<T> present;
    Planes<T> spare;
    // What is needed soon from memory. Each stage prefetches one of these.
    std::span<const T* const> ahead;

    const T* next_ahead() {
      if (ahead.empty()) return nullptr;
      return std::exchange(ahead, ahead.subspan(1)).front();
    }
  };

  int64_t result_stride() const { return spec_.bins() * (into_parts_ ? 1 : 2); }

  const T* keep(const std::vector<double>& table) {
    tables_.push_back(allocate_aligned(std::ssize(table) * int64_t{sizeof(T)}));
    T* const kept = reinterpret_cast<T*>(tables_.back().get());
    std::ranges::transform(table, kept, [](double value) { return static_cast<T>(value); });
    return kept;
  }

  void copy(const T* from, T* to, const Plane& plane) const {
    copy_plane_(reinterpret_cast<const std::byte*>(from), reinterpret_cast<std::byte*>(to), plane);
  }

  void run_stages(std::span<const fft::Stage<T>> stages, Buffers& buffers) const {
    for (const fft::Stage<T>& stage : stages) {
      loops_.stage(stage, {buffers.present.re, buffers.present.im}, buffers.spare,
                   buffers.next_ahead());
      std::swap(buffers.present, buffers.spare);
    }
  }

  // `from` may be the present buffer.
  void run_first_stage(Planes<const T> from, Buffers& buffers) const {
    const fft::Stage<T>& stage = stages_.front();
    loops_.stage(stage, from, buffers.spare, buffers.next_ahead());
    const Plane transposed{stage.groups, stage.radix, 1, stage.groups, stage.radix};
    copy(buffers.spare.re, buffers.present.re, transposed);
    copy(buffers.spare.im, buffers.present.im, transposed);
  }

  void transform_long(Planes<const T> from, Planes<T> to, Buffers buffers) const {
    run_first_stage(from, buffers);
    const bool ends_in_whole_vectors = stages_.back().run >= kMostLanes;
    run_stages({stages_.begin() + 1, stages_.end() - ends_in_whole_vectors}, buffers);
    if (ends_in_whole_vectors)
      return loops_.stage(stages_.back(), {buffers.present.re, buffers.present.im}, to,
                          buffers.next_ahead());
    std::copy_n(buffers.present.re, count_, to.re);
    std::copy_n(buffers.present.im, count_, to.im);
  }

  void transform_real(const T* signal, Planes<T> to, Buffers buffers) const {
    loops_.split(signal, count_, buffers.present);
    run_first_stage({buffers.present.re, buffers.present.im}, buffers);
    run_stages(std::span(stages_).subspan(1), buffers);
    const auto [re, im] = buffers.present;
    re[count_] = re[0];
    im[count_] = im[0];
    loops_.join({re, im}, count_, turns_, to);
  }

  void transform_short(Planes<const T> from, Planes<T> to, int64_t rows, Buffers buffers) const {
    // Idle lanes must hold no subnormals, which are slow.
    if (rows < together_) std::memset(buffers.present.re, 0, 2 * plane_bytes_);
    copy(from.re, buffers.present.re, {count_, rows, 1, spec_.real_stride, together_});
    copy(from.im, buffers.present.im, {count_, rows, 1, spec_.imaginary_stride, together_});
    run_stages(stages_, buffers);
    copy(buffers.present.re, to.re, {rows, count_, 1, together_, result_stride()});
    copy(buffers.present.im, to.im, {rows, count_, 1, together_, result_stride()});
  }

  FftSpec spec_;
  bool into_parts_;
  const fft::Loops<T>& loops_;
  CopyPlane copy_plane_;
  int64_t count_;     // Of complex numbers in one transform.
  int64_t together_;  // How many transforms run side by side.
  int64_t plane_bytes_;
  std::vector<AlignedBytes> tables_;
  std::vector<fft::Stage<T>> stages_;
  const T* turns_ = nullptr;
  int threads_;
};

std::unique_ptr<Kernel> make_kernel(const FftSpec& spec, const Target& target, bool into_parts) {
  if (spec.dtype == DType::kF32)
    return std::make_unique<FftKernel<float>>(spec, target, into_parts);
  return std::make_unique<FftKernel<double>>(spec, target, into_parts);
}

}  // namespace

template <>
std::unique_ptr<Kernel> prepare(const FftSpec& spec, const Target& target,
                                const ConstantWeights& /*weights*/) {
  return make_kernel(spec, target, false);
}

std::unique_ptr<Kernel> prepare_fft_into_parts(const FftSpec& spec, const Target& target) {
  return make_kernel(spec, target, true);
}

}  // namespace mind::cpu
