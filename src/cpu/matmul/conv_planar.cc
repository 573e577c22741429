// A window is computed at every pixel of the padded band, as if its rows were one long row, and
// the windows that wrap around an edge are thrown away.
#include <algorithm>
#include <cstring>

#include "base/memory.h"
#include "base/text.h"
#include "cpu/matmul/schedule.h"
#include "cpu/matmul/strategies.h"
#include "cpu/matmul/windows.h"
#include "threads/pool.h"

namespace mind::cpu::gemm {
namespace {

// A tile that is one vector wide loads more than it multiplies.
constexpr double kNarrowTileSlowdown = 1.2;
// Skipping the filter's rows that meet only padding pays with this many taps, and with a row of
// padding for this many rows of output.
constexpr int64_t kFewestTapsToSkip = 128;
constexpr int64_t kMostRowsPerPaddingRow = 4;

class PlanarConv final : public Kernel {
 public:
  PlanarConv(const ConvSpec& spec, const ConvProducts& products, double cycles,
             const Target& target)
      : products_(products),
        shapes_(spec.shapes),
        epilogue_(spec.epilogue),
        inputs_(spec.shapes.image[3]),
        outputs_(spec.shapes.output[3]),
        width_(spec.shapes.output[2]),
        image_pixels_(spec.shapes.output[1] * width_),
        threads_(threads_for(cycles, target)) {
    const Loops& loops = products_.loops;
    const int64_t size = loops.element_size;
    const int64_t band = band_pixels(spec.shapes);
    grid_ = Grid(loops, {.batch = spec.shapes.output[0],
                         .rows = image_pixels_,
                         .columns = 1,
                         .row_unit = width_ <= band ? width_ : loops.panel_columns,
                         .most_rows = band,
                         .column_cost = static_cast<double>(loops.panel_columns),
                         .cycles = cycles,
                         .threads = threads_});
    threads_ = std::min<int64_t>(threads_, grid_.task_count());
    windows_ = Windows(spec.shapes, loops, grid_.cell_rows(), true);

    plane_bytes_ = odd_lines(windows_.copy_bytes() / inputs_ + loops.panel_columns * size);
    const int64_t group_inputs = spec.shapes.filter[2];
    const std::vector<int64_t>& taps = windows_.tap_offsets();
    tap_offsets_.reserve(taps.size());
    for (size_t first = 0; first < taps.size(); first += group_inputs) {
      const int64_t shift = taps[first] / inputs_;
      for (int64_t channel = 0; channel < group_inputs; ++channel) {
        tap_offsets_.push_back(channel * plane_bytes_ + shift);
      }
    }
    group_bytes_ = group_inputs * plane_bytes_;
  }

  void run(const KernelCall& call) const override {
    const bool skips =
        has_rows_to_skip() &&
        are_finite(call.arguments[1], {1, shapes_.filter.product(), 0, sizeof(float)});
    threads::parallel_for(threads_, grid_.task_count(), [&](int64_t task, int worker) {
      const Grid::Cell cell = grid_.cell(task);
      const int64_t first = cell.item * image_pixels_;
      compute(call, {first + cell.rows.begin, first + cell.rows.end}, skips,
              call.scratch + worker * worker_scratch());
    });
  }

  int64_t scratch_bytes() const override { return threads_ * worker_scratch(); }
  int thread_count() const override { return threads_; }
  std::string strategy() const override {
    return cat("planar, bands of ", grid_.cell_rows(), " pixels");
  }

 private:
  int64_t worker_scratch() const {
    return windows_.scratch_bytes() + (inputs_ + outputs_) * plane_bytes_;
  }

  void compute(const KernelCall& call, Range pixels, bool skips, std::byte* scratch) const {
    const Loops& loops = products_.loops;
    const int64_t size = loops.element_size;
    const Windows::Band band = windows_.stage(call.arguments[0], pixels, scratch);
    const StridedRows sums = {scratch + windows_.scratch_bytes(), plane_bytes_};
    const std::byte* planes = band.data;
    if (inputs_ > 1) {
      const StridedRows transposed = {sums.data + outputs_ * plane_bytes_, plane_bytes_};
      loops.copy({band.data, size, inputs_ * size}, inputs_, band.copied_bytes / (inputs_ * size),
                 transposed, RowEnd::kPadded);
      planes = transposed.data;
    }

    const auto place_of = [&](int64_t pixel) {
      return band.pixel_offsets[pixel - pixels.begin] / inputs_;
    };
    const int64_t windows = round_up(place_of(pixels.end - 1) / size + 1, loops.panel_columns);
    skips = skips && pixels.begin % width_ == 0 && pixels.size() > width_;
    if (skips) {
      multiply_inside(call.arguments[1], planes, windows, place_of(pixels.begin + width_) / size,
                      pixels.begin % image_pixels_ / width_, sums);
    }
    if (!skips || has_negative_zero(sums, windows)) {
      multiply(call.arguments[1], planes, {0, windows}, {0, products_.taps}, sums);
    }
    loops.finish_transposed(
        sums, outputs_, windows,
        {false, epilogue_.add_bias ? call.arguments[3] : nullptr, epilogue_.relu});

    const int64_t stride = products_.output_stride;
    const int64_t step = windows_.column_step() / inputs_;
    int64_t row_end = round_up(pixels.begin + 1, width_);
    for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel = row_end, row_end += width_) {
      loops.copy({sums.data + place_of(pixel), step, plane_bytes_},
                 std::min(row_end, pixels.end) - pixel, outputs_,
                 {call.arguments[2] + pixel * stride, stride}, RowEnd::kExact);
    }
  }

  // The conv that gives an image's gradient is padded by nearly its filter's height.
  bool has_rows_to_skip() const {
    const WindowAxis& down = shapes_.geometry.height;
    return shapes_.dtype == DType::kF32 && products_.taps >= kFewestTapsToSkip &&
           kMostRowsPerPaddingRow * (down.pad_before + down.pad_after) >= shapes_.output[1];
  }

  // Leaves out the rows of the filter that meet only padding, which can change only a sum of -0.
  // The windows start at output row `top`, and each further row is `pitch` windows on.
  void multiply_inside(const std::byte* filter, const std::byte* planes, int64_t windows,
                       int64_t pitch, int64_t top, StridedRows sums) const {
    const WindowAxis& down = shapes_.geometry.height;
    const auto taps_above = [&](int64_t image_row, int64_t window) {
      const int64_t distance = image_row + down.pad_before - top - window / pitch;
      return std::min(ceil_div(std::max<int64_t>(distance, 0), down.dilation), shapes_.filter[0]) *
             shapes_.filter.product(1, 3);
    };
    const int64_t panel = products_.loops.panel_columns;
    for (int64_t first = 0; first < windows; first += panel) {
      const Range taps = {taps_above(0, first + panel - 1), taps_above(shapes_.image[1], first)};
      multiply(filter, planes, {first, first + panel},
               taps.size() > 0 ? taps : Range{0, products_.taps}, sums);
    }
  }

  bool has_negative_zero(StridedRows sums, int64_t windows) const {
    using Words = uint32_t __attribute__((vector_size(16)));
    Words found = {};
    for (int64_t output = 0; output < outputs_; ++output, sums.data += sums.stride) {
      for (int64_t first = 0; first < windows; first += 4) {
        Words bits;
        std::memcpy(&bits, sums.data + first * sizeof(float), sizeof bits);
        found |= bits == 0x8000'0000;
      }
    }
    return (found[0] | found[1] | found[2] | found[3]) != 0;
  }

  // The transposed filter is the left operand.
  void multiply(const std::byte* filter, const std::byte* planes, Range windows, Range taps,
                StridedRows sums) const {
    const Loops& loops = products_.loops;
    const int64_t stride = products_.output_stride;
    Block block = {.rows = products_.columns,
                   .columns = windows.size(),
                   .left = {.row_stride = loops.element_size, .step_stride = stride},
                   .right = {.panel_stride = loops.panel_columns * loops.element_size}};
    for (int64_t group = 0; group < products_.groups; ++group) {
      const int64_t offset = windows.begin * loops.element_size;
      block.right.data = planes + group * group_bytes_ + offset;
      block.result = {sums.data + group * products_.columns * sums.stride + offset, sums.stride};
      for (int64_t step = taps.begin; step < taps.end; step += block.depth) {
        block.depth = std::min(kChainLength - step % kChainLength, taps.end - step);
        block.left.data = filter + step * stride + group * products_.group_output_bytes;
        block.right.steps = tap_offsets_.data() + step;
        block.finish.add_to_result = step > taps.begin;
        loops.multiply(block);
      }
    }
  }

  ConvProducts products_;
  ConvShapes shapes_;
  Epilogue epilogue_;
  int64_t inputs_;
  int64_t outputs_;
  int64_t width_;
  int64_t image_pixels_;
  int threads_;
  int64_t plane_bytes_ = 0;
  int64_t group_bytes_ = 0;
  Grid grid_;
  Windows windows_;
  std::vector<int64_t> tap_offsets_;
};

// For one image.
double planar_cycles(const ConvShapes& shapes, const ConvProducts& products) {
  const Loops& loops = products.loops;
  const WindowAxis& across = shapes.geometry.width;
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double row = real(shapes.output[2]) + real(shapes.filter[1] - 1) * real(across.dilation);
  const double windows = row * real(shapes.output[1]) + real(loops.panel_columns) / 2;
  const double each = estimate_cycles(loops, products.columns, loops.panel_columns, products.taps) /
                      real(loops.panel_columns);
  const int64_t inputs = shapes.image[3];
  const int64_t vectors =
      (inputs > 1 ? ceil_div(inputs, loops.lanes) : 0) + ceil_div(shapes.output[3], loops.lanes);
  return windows * (each * real(products.groups) + kTransposeCycles * real(vectors));
}

}  // namespace

std::unique_ptr<Kernel> prepare_planar_conv(const ConvSpec& spec, const Target& target) {
  const ConvShapes& shapes = spec.shapes;
  if (shapes.geometry.height.stride != 1 || shapes.geometry.width.stride != 1) return nullptr;
  const ConvProducts products(shapes, target.isa);
  if (products.loops.form != Form::kMatrix || products.columns >= products.loops.lanes) {
    return nullptr;
  }
  const double planar = planar_cycles(shapes, products) * static_cast<double>(shapes.output[0]);
  if (planar > estimate_cycles(products.loops, products.pixels, products.columns, products.taps) *
                   static_cast<double>(products.groups) * kNarrowTileSlowdown) {
    return nullptr;
  }
  return std::make_unique<PlanarConv>(spec, products, planar, target);
}

}  // namespace mind::cpu::gemm
