// Convolution and pooling. Images are [batch, spatial..., channels], and filters are
// [taps..., in / groups, out].
#pragma once

#include <optional>

#include "ops/schema.h"

namespace mind::ops {

// A window along one spatial axis.
struct SpatialAxis {
  int64_t size = 2;
  WindowAxis window{.stride = 2};
};

WindowAxis with_padding(WindowAxis axis, Padding padding, Dim extent, int64_t taps);

// These take one SpatialAxis for each axis between the batch and the channels.
Value convolve(Value image, Value filter, List<SpatialAxis> axes, int64_t groups);
// The same for one or two spatial axes, with another two-dimensional convolution.
Value convolve_with(Value image, Value filter, List<SpatialAxis> axes, int64_t groups,
                    FunctionRef<Value(Value, Value, const ConvGeometry&)> conv2d);
// The adjoint of `convolve` on an image of these spatial extents: its gradient for the image, also
// known as a transposed convolution.
Value convolve_transposed(Value output, Value filter, List<SpatialAxis> axes, int64_t groups,
                          const Shape& extents);
// Padding never wins a maximum.
Value max_pool(Value image, List<SpatialAxis> axes);
// Divides by the number of taps inside the image, or with `count_padding` by all of them.
Value avg_pool(Value image, List<SpatialAxis> axes, bool count_padding = false);

// The case of `convolve_transposed` that has two spatial axes.
Value conv2d_transpose(Value output, Value filter, const ConvGeometry& geometry, Dim height,
                       Dim width);

}  // namespace mind::ops
