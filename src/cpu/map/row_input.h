#pragma once

#include <algorithm>

#include "cpu/jit/generated_code.h"
#include "cpu/offset_of.h"
#include "kernel/map_spec.h"

namespace mind::cpu {

// An input with long rows, each of which is dense or repeats one element, such as a bias or a
// row's mean. It is read where it lies, if no block crosses the end of a row.
class RowInput {
 public:
  static bool suits(const Layout& layout, Isa isa) {
    if (layout.shape.size() < 2 || layout.strides.back() < 0 || layout.strides.back() > 1)
      return false;
    // Each element of a row's tail takes a trip of its own, which a longer row must make up for.
    constexpr int64_t kElementsPerTrip = 16;
    return layout.shape.back() >=
           kShortestRow + kElementsPerTrip * jit::single_trips(layout.shape.back(), isa);
  }
  static bool repeats(const Layout& layout) { return layout.strides.back() == 0; }

  explicit RowInput(const MapSpec::Input& input)
      : layout_(input.layout), element_size_(size_of(input.dtype)) {}

  // The element at this position. `count` shrinks to what is left of its row.
  std::byte* find(std::byte* source, int64_t position, int64_t& count) const {
    count = std::min(count, layout_.shape.back() - position % layout_.shape.back());
    return source + offset_of(layout_.shape, layout_.strides, position) * element_size_;
  }

 private:
  static constexpr int64_t kShortestRow = 256;

  Layout layout_;
  int64_t element_size_;
};

}  // namespace mind::cpu
