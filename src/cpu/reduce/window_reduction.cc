// Pooling: a reduction over a few taps of a view. It combines the taps where they lie, a line of
// windows at a time, in the order of a sum of at most kReduceLanes values.
#include <bit>

#include "base/text.h"
#include "cpu/offset_of.h"
#include "cpu/reduce/reduction.h"

namespace mind::cpu {
namespace {

class WindowReduction final : public Kernel {
 public:
  WindowReduction(const ReduceSpec& spec, const Layout& windows, const Layout& taps,
                  const Target& target)
      : windows_(windows),
        tap_count_(spec.split.extent),
        channels_(spec.split.inner),
        size_(size_of(spec.producer.inputs[0].dtype)),
        loops_(reduce_loops(target.isa, spec.kind, spec.producer.inputs[0].dtype)),
        batch_(std::clamp<int64_t>(kBatchBytes / (channels_ * size_), 1, windows.shape.back())),
        slot_bytes_(round_up(batch_ * channels_ * size_, kAlignment)),
        lines_(spec.split.outer / windows.shape.back()),
        threads_(
            threads_for(2 * kNanosecondsPerByte * size_ * spec.producer.count, lines_, target)) {
    for (int64_t tap = 0; tap < tap_count_; ++tap)
      tap_offsets_[tap] = offset_of(taps.shape, taps.strides, tap) * size_;
  }

  void run(const KernelCall& call) const override {
    const int64_t length = windows_.shape.back();
    for_ranges(threads_, lines_, 1, [&](int64_t first, int64_t last, int worker) {
      std::byte* spare = call.scratch + worker * kFoldDepth * slot_bytes_;
      for (int64_t window = first * length, count = 0; window < last * length; window += count) {
        count = std::min(batch_, length - window % length);
        fold(call.arguments[0] + offset_of(windows_.shape, windows_.strides, window) * size_, count,
             0, 1, call.arguments[1] + window * channels_ * size_, spare);
      }
    });
  }

  int64_t scratch_bytes() const override { return threads_ * kFoldDepth * slot_bytes_; }
  int thread_count() const override { return threads_; }
  std::string strategy() const override {
    return cat(batch_, " windows of ", tap_count_, " taps at a time");
  }

  static constexpr int64_t kBatchBytes = 4096;

 private:
  static constexpr int64_t kFoldDepth = std::countr_zero(uint64_t{kReduceLanes});

  // The taps that equal `tap` modulo `step`. The answer is in `result`, unless it is a single tap.
  SourceRows fold(const std::byte* source, int64_t count, int64_t tap, int64_t step,
                  std::byte* result, std::byte* spare) const {
    const auto taps = [&](int64_t steps) {
      return SourceRows{source + tap_offsets_[tap + steps * step], windows_.strides.back()};
    };
    const int64_t tap_count = ceil_div(tap_count_ - tap, step);
    if (tap_count == 1) return taps(0);
    if (tap_count == 4 && loops_.combine_four != nullptr) {
      const SourceRows four[] = {taps(0), taps(2), taps(1), taps(3)};
      loops_.combine_four(four, {result, channels_}, count, channels_);
      return {result, channels_};
    }
    const SourceRows lower = fold(source, count, tap, 2 * step, result, spare);
    const SourceRows upper = fold(source, count, tap + step, 2 * step, spare, spare + slot_bytes_);
    loops_.combine(lower, upper, {result, channels_}, count, channels_);
    return {result, channels_};
  }

  Layout windows_;  // Where each one starts. The last axis is a line.
  int64_t tap_count_;
  int64_t channels_;
  int64_t size_;
  ReduceLoops loops_;
  int64_t batch_;
  int64_t slot_bytes_;
  int64_t lines_;
  int threads_;
  int64_t tap_offsets_[kReduceLanes] = {};
};

}  // namespace

std::unique_ptr<Kernel> prepare_window_reduction(const ReduceSpec& spec, const Target& target) {
  constexpr int64_t kShortestLine = 32;
  const MapSpec& map = spec.producer;
  const auto [outer, extent, inner] = spec.split;
  if (!is_lone_load(map) || map.inputs[0].layout.is_dense() || outer == 1 || extent == 1 ||
      extent > kReduceLanes || inner == 1 ||
      inner * size_of(map.inputs[0].dtype) > WindowReduction::kBatchBytes) {
    return nullptr;
  }
  Layout windows = map.inputs[0].layout;
  const std::optional<Layout> channels = split_off(windows, inner);
  if (!channels || !channels->is_dense()) return nullptr;
  const std::optional<Layout> taps = split_off(windows, extent);
  if (!taps || windows.shape.back() * inner < kShortestLine) return nullptr;
  return std::make_unique<WindowReduction>(spec, windows, *taps, target);
}

}  // namespace mind::cpu
