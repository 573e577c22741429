// A negative index counts from the end, but a negative class label is a mistake. A loss moves such
// a label far out of range, so the bounds check of its gather finds it at no further cost.
#pragma once

#include <cstdint>

#include "base/error.h"

namespace mind {

inline constexpr int64_t kLowestReportedLabel = -(int64_t{1} << 40);
inline constexpr int64_t kNegativeLabelShift = -(int64_t{1} << 62);

// Reports an index that failed its bounds check.
[[noreturn]] inline void fail_out_of_bounds(int64_t index, int64_t extent) {
  if (index < kNegativeLabelShift && index >= kNegativeLabelShift + kLowestReportedLabel) {
    fail(Code::kIndexOutOfBounds, "the label ", index - kNegativeLabelShift,
         " is neither one of the ", extent, " classes nor the label to ignore");
  }
  fail(Code::kIndexOutOfBounds, "index ", index, " is out of bounds for an axis of extent ",
       extent);
}

}  // namespace mind
