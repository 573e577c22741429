#include "cpu/matmul/windows.h"

#include <algorithm>
#include <cstring>

#include "base/memory.h"

namespace mind::cpu::gemm {

int64_t Windows::Axis::source(int64_t first, int64_t index) const {
  const int64_t start = first * window.stride - window.pad_before;
  if (!side_by_side) return start + index;
  return start + index / taps * window.stride + index % taps * window.dilation;
}

void Windows::Axis::choose_layout(int64_t count) {
  count = std::max<int64_t>(count, 2);  // So that a huge stride is never kept.
  side_by_side = span(count) > count * taps;
}

bool Windows::Axis::reads_padding() const {
  return window.pad_before > 0 || source(0, span(positions) - 1) >= extent;
}

Windows::Windows(const ConvShapes& shapes, const Loops& loops, int64_t most_pixels,
                 bool always_copy)
    : height_{shapes.geometry.height, shapes.image[1], shapes.filter[0], shapes.output[1]},
      width_{shapes.geometry.width, shapes.image[2], shapes.filter[1], shapes.output[2]},
      pixel_bytes_(shapes.image[3] * loops.element_size),
      row_bytes_(width_.extent * pixel_bytes_),
      table_bytes_(round_up(most_pixels * int64_t{sizeof(int64_t)}, kAlignment)) {
  for (Axis* axis : {&height_, &width_}) {
    // What is never used may be of any size, and must not overflow an offset.
    if (axis->positions == 1) axis->window.stride = 1;
    if (axis->taps == 1) axis->window.dilation = 1;
  }
  copies_ = always_copy || height_.reads_padding() || width_.reads_padding();
  if (copies_) {
    row_by_row_ = width_.positions > most_pixels;
    const int64_t columns = std::min(width_.positions, most_pixels);
    const int64_t rows = ceil_div(most_pixels - 1, width_.positions) + 1;
    const int64_t rows_together = row_by_row_ ? 1 : std::min(rows, height_.positions);
    const int64_t images = ceil_div(most_pixels - 1, height_.positions * width_.positions) + 1;
    const int64_t pieces = row_by_row_ ? rows : std::min(images, shapes.image[0]);
    height_.choose_layout(rows_together);
    width_.choose_layout(columns);
    if (!row_by_row_ && !width_.side_by_side) {
      const int64_t before = width_.window.pad_before;
      const int64_t after = width_.span(columns) - before - width_.extent;
      shared_bytes_ = std::clamp<int64_t>(after, 0, before) * pixel_bytes_;
    }
    row_bytes_ = width_.span(columns) * pixel_bytes_ - shared_bytes_;
    const int64_t copied_rows = pieces * height_.span(1) + (rows - 1) * height_.stride();
    const Dims copy = {std::min(copied_rows, pieces * height_.span(rows_together)),
                       width_.span(columns), pixel_bytes_};
    copy_bytes_ =
        round_up(element_count(copy) + loops.panel_columns * loops.element_size, kAlignment);
  }

  const int64_t channels = shapes.filter[2];
  tap_offsets_.resize(height_.taps * width_.taps * channels);
  int64_t* offset = tap_offsets_.data();
  for (int64_t row = 0; row < height_.taps; ++row) {
    for (int64_t column = 0; column < width_.taps; ++column) {
      const int64_t tap =
          row * height_.dilation() * row_bytes_ + column * width_.dilation() * pixel_bytes_;
      const int64_t size = loops.element_size;
      for (int64_t channel = 0; channel < channels; ++channel) *offset++ = tap + channel * size;
    }
  }
  const bool joins_pixels = width_.dilation() == 1 && channels == shapes.image[3];
  has_runs_ =
      loops.form == Form::kMatrix && channels * (joins_pixels ? width_.taps : 1) % kRunLength == 0;
}

void Windows::copy_row(const std::byte* row, Range columns, std::byte* to, uint8_t padding) const {
  const int64_t count = width_.span(columns.size());
  const int64_t run = width_.side_by_side ? 1 : count;
  for (int64_t index = 0; index < count; index += run, to += run * pixel_bytes_) {
    const int64_t first = width_.source(columns.begin, index);
    const int64_t before = row ? std::clamp<int64_t>(-first, 0, run) : run;
    const int64_t end = std::clamp(width_.extent - first, before, run);
    if (before > 0) std::memset(to, padding, before * pixel_bytes_);
    if (end > before) {
      std::memcpy(to + before * pixel_bytes_, row + (first + before) * pixel_bytes_,
                  (end - before) * pixel_bytes_);
    }
    if (end < run) std::memset(to + end * pixel_bytes_, padding, (run - end) * pixel_bytes_);
  }
}

Windows::Band Windows::stage(const std::byte* image, Range pixels, std::byte* scratch,
                             uint8_t padding) const {
  auto* const table = reinterpret_cast<int64_t*>(scratch);
  std::byte* const copy = scratch + table_bytes_;
  const int64_t width = width_.positions;
  const int64_t image_pixels = height_.positions * width;
  const int64_t image_row_bytes = width_.extent * pixel_bytes_;
  const int64_t step = column_step();
  const int64_t row_step = height_.stride() * row_bytes_;
  int64_t* offset = table;
  int64_t copied = 0;
  // Each piece lies within one image.
  for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
    const int64_t item = pixel / image_pixels;
    const int64_t top = pixel % image_pixels / width;
    const int64_t left = pixel % width;
    const int64_t end =
        std::min(pixels.end, row_by_row_ ? pixel - left + width : (item + 1) * image_pixels);
    const int64_t rows = ceil_div(left + end - pixel, width);
    int64_t corner = item * height_.extent * image_row_bytes;
    if (copies_) {
      const Range columns = row_by_row_ ? Range{left, left + end - pixel} : Range{0, width};
      const std::byte* source = image + corner;
      corner = copied - columns.begin * step;
      for (int64_t row = 0; row < height_.span(rows); ++row, copied += row_bytes_) {
        const int64_t from = height_.source(top, row);
        const bool inside = from >= 0 && from < height_.extent;
        copy_row(inside ? source + from * image_row_bytes : nullptr, columns, copy + copied,
                 padding);
      }
    } else {
      corner += height_.source(top, 0) * row_bytes_ + width_.source(0, 0) * pixel_bytes_;
    }
    for (int64_t row = 0, column = left; row < rows; ++row, column = 0, corner += row_step) {
      const int64_t stop = std::min(width, column + end - pixel);
      pixel += stop - column;
      for (; column < stop; ++column) *offset++ = corner + column * step;
    }
  }
  return {copies_ ? copy : image, table, copied + shared_bytes_};
}

ConvProducts::ConvProducts(const ConvShapes& shapes, Isa isa) {
  const int64_t outputs = shapes.output[3];
  const bool depthwise = shapes.filter[2] == 1 && outputs == shapes.image[3] && outputs > 1;
  loops = loops_of(isa, shapes.dtype, depthwise ? Form::kLanewise : Form::kMatrix);
  groups = depthwise ? 1 : shapes.geometry.groups;
  pixels = shapes.output.product(0, 3);
  taps = shapes.filter.product(0, 3);
  columns = outputs / groups;
  group_input_bytes = shapes.filter[2] * loops.element_size;
  group_output_bytes = columns * loops.element_size;
  output_stride = outputs * loops.element_size;
}

int64_t band_pixels(const ConvShapes& shapes) {
  constexpr int64_t kBandBytes = 256 << 10;  // Of inputs and outputs, to stay in the L2 cache.
  constexpr int64_t kFewestPixels = 96;      // Each band reads the whole filter.
  constexpr int64_t kMostPixels = 2048;
  const int64_t inputs = std::min(ceil_div(shapes.image.product(), shapes.output.product(0, 3)),
                                  shapes.filter.product(0, 3) * shapes.geometry.groups);
  const int64_t pixel_bytes = (inputs + shapes.output[3]) * size_of(shapes.dtype);
  return std::clamp<int64_t>(kBandBytes / pixel_bytes, kFewestPixels, kMostPixels);
}

bool is_pointwise(const ConvShapes& shapes) {
  const auto is_identity = [&](int axis, const WindowAxis& window) {
    return shapes.filter[axis] == 1 && window.stride == 1 && window.pad_before == 0 &&
           window.pad_after == 0;
  };
  return shapes.geometry.groups == 1 && is_identity(0, shapes.geometry.height) &&
         is_identity(1, shapes.geometry.width);
}

}  // namespace mind::cpu::gemm
