#include "onnx/operators/windows.h"

namespace mind::onnx {

Dims per_axis(const NodeView& node, std::string_view name, int count, int64_t otherwise,
              int64_t least) {
  const Dims given = node.has_attribute(name) ? node.dims(name) : Dims::filled(count, otherwise);
  require(given.size() == count, name, ' ', given, " should have ", count, " entries");
  for (const int64_t entry : given) {
    require(entry >= least && entry <= 1 << 24, name, ' ', given, " is missing or out of range");
  }
  return given;
}

std::vector<ops::SpatialAxis> given_windows(const NodeView& node, const Dims& taps) {
  const int count = taps.size();
  const Dims strides = per_axis(node, "strides", count, 1, 1);
  const Dims dilations = per_axis(node, "dilations", count, 1, 1);
  const Dims pads = per_axis(node, "pads", 2 * count, 0, 0);
  std::vector<ops::SpatialAxis> axes(count);
  for (int i = 0; i < count; ++i) {
    require(taps[i] >= 1 && taps[i] <= 1 << 24, "the kernel's shape ", taps, " is out of range");
    axes[i] = {taps[i], {strides[i], dilations[i], pads[i], pads[count + i]}};
  }
  return axes;
}

ops::Padding automatic_padding(const NodeView& node) {
  const std::string_view mode = node.text("auto_pad", "NOTSET");
  if (mode == "SAME_UPPER") return ops::Padding::kSame;
  return mode == "SAME_LOWER" ? ops::Padding::kSameLower : ops::Padding::kAsGiven;
}

void expect_no_other_pads(const WindowAxis& stated, const WindowAxis& automatic) {
  require(stated == automatic || (stated.pad_before == 0 && stated.pad_after == 0),
          "pads and auto_pad ask for different padding");
}

std::vector<ops::SpatialAxis> windows_over(const NodeView& node, const Shape& image,
                                           const Dims& taps) {
  std::vector<ops::SpatialAxis> axes = given_windows(node, taps);
  for (int i = 0; i < taps.size(); ++i) {
    WindowAxis& window = axes[i].window;
    const WindowAxis stated = window;
    if (node.text("auto_pad") == "VALID") window.pad_before = window.pad_after = 0;
    window = ops::with_padding(window, automatic_padding(node), image[i + 1], taps[i]);
    expect_no_other_pads(stated, window);
  }
  return axes;
}

}  // namespace mind::onnx
