// What convolutions and pools share.
#pragma once

#include "onnx/operator.h"
#include "ops/conv.h"

namespace mind::onnx {

// The signature of an operator that `windows_over` or `automatic_padding` reads.
constexpr Signature windowed(std::string_view inputs, std::string_view attributes,
                             std::string_view outputs = "Y") {
  return {inputs, attributes, outputs,
          "auto_pad(NOTSET|VALID|SAME_UPPER|SAME_LOWER|) kernel_shape pads strides"};
}

// An attribute with one entry for each spatial axis, or `otherwise` for each if it is left out.
// Entries are from `least` to 2^24, so products of two or three cannot overflow.
Dims per_axis(const NodeView& node, std::string_view name, int count, int64_t otherwise,
              int64_t least);

// From the strides, dilations and pads, with no `auto_pad`.
std::vector<ops::SpatialAxis> given_windows(const NodeView& node, const Dims& taps);
ops::Padding automatic_padding(const NodeView& node);
// Beside `auto_pad`, pads may only be zeros or say the same.
void expect_no_other_pads(const WindowAxis& stated, const WindowAxis& automatic);
// With `auto_pad` applied, for a channels-last image of this shape.
std::vector<ops::SpatialAxis> windows_over(const NodeView& node, const Shape& image,
                                           const Dims& taps);

// From ONNX's [out, in / groups, taps...] to our [taps..., in / groups, out].
Value arranged_filter(Value filter);
// Those of the node's convolution of a channels-last image with an arranged filter.
std::vector<ops::SpatialAxis> windows_of(const NodeView& node, Value image, Value filter);

// Along the last axis. The bias may be null.
Value with_bias(Value y, Value bias);

}  // namespace mind::onnx
