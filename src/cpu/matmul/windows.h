// A convolution's image as the left operand of a product. Once the padding is really there, each
// input lies at a pixel's offset plus a tap's offset, so two short tables stand in for im2col.
#pragma once

#include <vector>

#include "cpu/matmul/product.h"

namespace mind::cpu::gemm {

// Output pixels are numbered over (batch, row, column). A band is a range of them.
class Windows {
 public:
  Windows() = default;
  // With `always_copy` a band is copied even if it needs no padding, and may be read a panel past
  // its end.
  Windows(const ConvShapes& shapes, const Loops& loops, int64_t most_pixels, bool always_copy);

  // The offset of each (filter row, filter column, input channel of the group) in a window.
  const std::vector<int64_t>& tap_offsets() const { return tap_offsets_; }

  // See `Left::has_runs`.
  bool has_runs() const { return has_runs_; }

  struct Band {
    const std::byte* data;
    const int64_t* pixel_offsets;
    int64_t copied_bytes;
  };
  // Copies as much of the image as the band needs, padded, if it cannot be read in place.
  Band stage(const std::byte* image, Range pixels, std::byte* scratch, uint8_t padding = 0) const;

  // From a pixel's offset to that of the next in its row.
  int64_t column_step() const { return width_.stride() * pixel_bytes_; }
  int64_t copy_bytes() const { return copy_bytes_; }
  int64_t scratch_bytes() const { return table_bytes_ + copy_bytes_; }

 private:
  // Windows that lie far apart are copied side by side, without what is between them.
  struct Axis {
    WindowAxis window;
    int64_t extent = 0;
    int64_t taps = 0;
    int64_t positions = 0;
    bool side_by_side = false;

    int64_t stride() const { return side_by_side ? taps : window.stride; }
    int64_t dilation() const { return side_by_side ? 1 : window.dilation; }
    int64_t span(int64_t count) const {
      return (count - 1) * stride() + (taps - 1) * dilation() + 1;
    }
    // Where element `index` of a copy that starts at position `first` comes from.
    int64_t source(int64_t first, int64_t index) const;
    bool reads_padding() const;
    // For copies of up to `count` positions.
    void choose_layout(int64_t count);
  };

  void copy_row(const std::byte* row, Range columns, std::byte* to, uint8_t padding) const;

  Axis height_;
  Axis width_;
  bool copies_ = false;
  bool has_runs_ = false;
  bool row_by_row_ = false;  // Rows are longer than bands, so only parts of them are copied.
  int64_t pixel_bytes_ = 0;
  int64_t row_bytes_ = 0;     // In the copy, if there is one.
  int64_t shared_bytes_ = 0;  // The padding after one copied row is also that before the next.
  int64_t table_bytes_ = 0;
  int64_t copy_bytes_ = 0;
  std::vector<int64_t> tap_offsets_;
};

// A convolution as `groups` products of [pixels, taps] by [taps, columns]. A depthwise one is a
// single lanewise product.
struct ConvProducts {
  ConvProducts(const ConvShapes& shapes, Isa isa);

  // Whether the loops may read past the end of a pixel.
  bool reads_past_image() const {
    return loops.form == Form::kLanewise && !loops.reads_exactly && columns % loops.lanes != 0;
  }

  Loops loops;
  int64_t groups;
  int64_t pixels;
  int64_t taps;
  int64_t columns;
  int64_t group_input_bytes;
  int64_t group_output_bytes;
  int64_t output_stride;  // Of a row of the output or of the filter.
};

// How many output pixels a task should take, so that its inputs and outputs stay in the
// second-level cache while the filter passes through.
int64_t band_pixels(const ConvShapes& shapes);

// Whether the convolution is a plain matmul of the image's pixels.
bool is_pointwise(const ConvShapes& shapes);

}  // namespace mind::cpu::gemm
