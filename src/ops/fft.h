// Fast Fourier transforms of any length. docs/reference/numerics.md gives their order. A complex
// number is a last axis of two, and the length is the axis before it.
#pragma once

#include "ir/builder.h"

namespace mind::ops {

// [..., n, 2] to the same. The inverse is not divided by n.
Value fft(Value x, bool inverse = false);
// Real [..., n] to the first n / 2 + 1 bins.
Value real_fft(Value x);
// All n bins of a real signal, from those.
Value with_mirrored_bins(Value bins, int64_t n);

}  // namespace mind::ops
