// The Fourier transforms of ONNX's operators, whose order docs/reference/numerics.md fixes. Those
// of the table of ops are in fourier.cc. A complex number is a last axis of two, and the length is
// the axis before it.
#pragma once

#include "ir/builder.h"

namespace mind::ops {

// A table that is worked out now, since the optimiser does not fold what grows.
Value precomputed(Value x, DType dtype);
// exp(-2 pi i k / n) in f64, or its conjugate. Quarter turns are exact.
Value roots_of_unity(Value k, int64_t n, bool inverse);

// [..., n, 2] to the same. The inverse is not divided by n.
Value fft(Value x, bool inverse = false);
// Real [..., n] to the first n / 2 + 1 bins.
Value real_fft(Value x);
// All n bins of a real signal, from those.
Value with_mirrored_bins(Value bins, int64_t n);

}  // namespace mind::ops
