#pragma once

#include "base/dim.h"

namespace mind {

// How a window moves along one spatial axis.
struct WindowAxis {
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  // The number of places at which `taps` taps fit along `extent` elements; it may be 0.
  Dim positions(Dim extent, int64_t taps) const {
    const Dim room = extent + pad_before + pad_after - ((taps - 1) * dilation + 1);
    return max_of(floor_quotient(room, stride) + 1, 0);
  }
  bool operator==(const WindowAxis&) const = default;
};

struct ConvGeometry {
  WindowAxis height;
  WindowAxis width;
  int64_t groups = 1;
};

}  // namespace mind
