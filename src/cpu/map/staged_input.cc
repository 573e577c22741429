#include "cpu/map/staged_input.h"

#include <cstdlib>
#include <cstring>

#include "cpu/work_split.h"

namespace mind::cpu {
namespace {

constexpr int64_t kLongestPeriod = 2048;
constexpr int64_t kLargestPanelBytes = int64_t{256} * 1024;
constexpr int64_t kPanelDepthBytes = 256;  // Consecutive in the source, so that prefetching helps.

// The flat positions that the buffer holds. It has the buffer's first cache line to itself.
struct Window {
  int64_t first;
  int64_t last;
};

}  // namespace

bool StagedInput::is_pattern(const Layout& layout) {
  return layout.strides[0] == 0 && layout.shape.product(1, layout.shape.size()) <= kLongestPeriod;
}

StagedInput::StagedInput(const MapSpec::Input& input, int64_t block, Isa isa)
    : copy_(isa, size_of(input.dtype), input.layout),
      element_size_(size_of(input.dtype)),
      capacity_(block) {
  const auto axes = copy_.axes();
  const int64_t count = axes[0].extent * axes[0].destination_stride;
  const bool is_scattered = std::abs(axes.back().source_stride) > 1;
  constexpr double kNanosecondsPerRow = 0.5;
  nanoseconds_ =
      is_scattered ? kNanosecondsPerStridedElement
                   : kNanosecondsPerByte * element_size_ + kNanosecondsPerRow / axes.back().extent;
  if (is_pattern(input.layout)) {
    mode_ = Mode::kRepeating;
    period_ = axes[0].destination_stride;
    capacity_ = std::min(count, round_up(block + period_ - 1, period_));
    nanoseconds_ = 0;
    return;
  }
  if (!is_scattered) return;
  for (const StridedCopy::Axis& axis : axes) {
    if (axis.source_stride != 1) continue;
    const int64_t row = axis.destination_stride;
    const int64_t rows = std::min({axis.extent, kPanelDepthBytes / element_size_,
                                   kLargestPanelBytes / (row * element_size_)});
    if (rows < 2) continue;
    mode_ = Mode::kPanels;
    panel_ = rows * row;
    capacity_ = std::min(count, round_up(2 * block, panel_) + block);
  }
}

int64_t StagedInput::buffer_bytes() const { return kAlignment + capacity_ * element_size_; }

void StagedInput::start(const std::byte* source, std::byte* buffer) const {
  *reinterpret_cast<Window*>(buffer) = {0, 0};
  if (mode_ == Mode::kRepeating) copy_.copy_range(source, buffer + kAlignment, 0, capacity_);
}

const std::byte* StagedInput::stage(const std::byte* source, std::byte* buffer, int64_t first,
                                    int64_t count, int64_t horizon) const {
  std::byte* elements = buffer + kAlignment;
  if (mode_ == Mode::kRepeating) return elements + first % period_ * element_size_;
  if (mode_ == Mode::kBlocks) return copy_.dense_range(source, first, count, elements);
  Window& window = *reinterpret_cast<Window*>(buffer);
  if (first < window.first || first + count > window.last) {
    // What is left of the old window moves to the front, so that whole panels follow it.
    const int64_t left = first >= window.first ? std::max<int64_t>(window.last - first, 0) : 0;
    if (left != 0) {
      std::memmove(elements, elements + (first - window.first) * element_size_,
                   left * element_size_);
    }
    const int64_t end_of_panels = (first + capacity_) / panel_ * panel_;
    window = {first, std::max(first + count, std::min(horizon, end_of_panels))};
    copy_.copy_range(source, elements + left * element_size_, first + left,
                     window.last - first - left);
  }
  return elements + (first - window.first) * element_size_;
}

}  // namespace mind::cpu
