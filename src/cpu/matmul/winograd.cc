// A task takes a block of tiles through all three stages while it is in cache: it transforms their
// input patches, makes one matrix product for each point, and transforms the results back.
#include <cstring>

#include "base/memory.h"
#include "base/text.h"
#include "cpu/dispatch.h"
#include "cpu/matmul/schedule.h"
#include "cpu/matmul/strategies.h"
#include "cpu/simd/winograd_loops.h"
#include "threads/pool.h"

namespace mind::cpu {
namespace {

using namespace gemm;

constexpr int64_t kSize = sizeof(float);
constexpr int64_t kLine = kAlignment / kSize;
constexpr int kTaps = 3 * 3;
constexpr int kMostPoints = 6 * 6;
// What the second-level cache keeps of the filter, beside a block of tiles.
constexpr int64_t kCachedFilterBytes = 640 << 10;
constexpr int64_t kCachedBlockBytes = 128 << 10;
// The tiles in a block, while the filter is cached.
constexpr int64_t kFewestBlockTiles = 12;
constexpr int64_t kMostBlockTiles = 48;
// A larger filter is fetched again for each block, so a block then has this many.
constexpr int64_t kTilesPerDistantFilter = 72;

// Winograd's method is less accurate, so its estimate must be below this share of the direct one.
constexpr double kWorthTheError = 0.85;
constexpr double kTransformCyclesPerVector = 6;
// How fast a filter arrives from the last-level cache, and from memory.
constexpr double kLastCacheBytes = 8 << 20;
constexpr double kLastCacheBytesPerCycle = 48;
constexpr double kMemoryBytesPerCycle = 16;
// Transforming a filter in each call costs as much as this many more fetches of it.
constexpr double kFetchesToTransform = 2;
// For `Grid::Request`: each task transforms its own tiles, and fetches its columns of the filter.
constexpr double kTransformCost = 8;
constexpr double kCachedFilterCost = 1;
constexpr double kDistantFilterCost = 8;

int64_t odd_line_floats(int64_t count) { return odd_lines(count * kSize) / kSize; }

struct Tiling {
  int64_t side;
  int64_t points;
  int64_t down;
  int64_t across;
  int64_t count;

  Tiling(const ConvShapes& shapes, int tile)
      : side(tile),
        points((side + 2) * (side + 2)),
        down(ceil_div(shapes.output[1], side)),
        across(ceil_div(shapes.output[2], side)),
        count(shapes.output[0] * down * across) {}
};

// For one use of a filter that has this many matrices.
double fetch_cycles(const ConvShapes& shapes, int64_t matrices) {
  const auto bytes = static_cast<double>(matrices * shapes.filter.product(2, 4) * kSize);
  if (bytes <= kCachedFilterBytes) return 0;
  return bytes / (bytes <= kLastCacheBytes ? kLastCacheBytesPerCycle : kMemoryBytesPerCycle);
}

double winograd_cycles(const Loops& loops, const ConvShapes& shapes, const Tiling& tiling,
                       bool constant_filter) {
  const int64_t inputs = shapes.filter[2];
  const int64_t outputs = shapes.filter[3];
  const auto tiles = static_cast<double>(tiling.count);
  const auto output_vectors = static_cast<double>(ceil_div(outputs, loops.lanes));
  const double transformed =
      tiles * (static_cast<double>(ceil_div(inputs, loops.lanes) + 1) + output_vectors) +
      (constant_filter ? 0 : static_cast<double>(inputs) * output_vectors);
  return static_cast<double>(tiling.points) *
             (estimate_cycles(loops, tiling.count, outputs, inputs) +
              transformed * kTransformCyclesPerVector) +
         fetch_cycles(shapes, tiling.points) *
             (static_cast<double>(ceil_div(tiling.count, kTilesPerDistantFilter)) +
              (constant_filter ? 0 : kFetchesToTransform));
}

class Winograd final : public Kernel {
 public:
  Winograd(const ConvSpec& spec, const Target& target, const ConstantWeights& weights, int tile)
      : shapes_(spec.shapes),
        epilogue_(spec.epilogue),
        tiling_(shapes_, tile),
        loops_(loops_of(target.isa, DType::kF32)),
        transforms_(
            dispatch(target.isa, [&]<Isa kIsa> { return winograd::transforms<kIsa>(tile); })),
        inputs_(shapes_.filter[2]),
        outputs_(shapes_.filter[3]),
        filter_stride_(odd_line_floats(inputs_ * round_up(outputs_, loops_.panel_columns))) {
    const double cycles = winograd_cycles(loops_, shapes_, tiling_, static_cast<bool>(weights));
    threads_ = threads_for(cycles, target);
    const int64_t tile_bytes = tiling_.points * std::max(inputs_, outputs_) * kSize;
    const bool cached = filter_bytes() <= kCachedFilterBytes;
    const int64_t cached_tiles =
        std::clamp(kCachedBlockBytes / tile_bytes, kFewestBlockTiles, kMostBlockTiles);
    grid_ = Grid(loops_, {.rows = tiling_.count,
                          .columns = outputs_,
                          .row_unit = loops_.tile_rows,
                          .most_rows = cached ? cached_tiles : kTilesPerDistantFilter,
                          .column_cost = cached ? kCachedFilterCost : kDistantFilterCost,
                          .row_cost = kTransformCost,
                          .cycles = cycles,
                          .threads = threads_});
    threads_ = std::min<int64_t>(threads_, grid_.task_count());
    row_length_ = odd_line_floats(round_up(std::max(inputs_, grid_.cell_columns()), loops_.lanes));
    slot_length_ = odd_line_floats(grid_.cell_rows() * row_length_);
    if (!weights) return;
    const auto transform = [&](const std::byte* from, std::byte* to) {
      const AlignedBytes spare = allocate_aligned(spare_length() * kSize);
      transform_filter(from, {0, inputs_}, to, floats(spare.get()));
    };
    filter_ = share_packed(
        weights, {{tile, loops_.panel_columns, inputs_, outputs_}, filter_bytes(), transform});
  }

  void run(const KernelCall& call) const override {
    const auto scratch_of = [&](int worker) {
      return floats(call.scratch) + worker * worker_length();
    };
    const std::byte* filter = filter_.get();
    if (filter == nullptr) {
      auto* to = reinterpret_cast<std::byte*>(scratch_of(threads_));
      threads::parallel_for(threads_, threads_, [&](int64_t part, int worker) {
        const Range inputs = {inputs_ * part / threads_, inputs_ * (part + 1) / threads_};
        transform_filter(call.arguments[1], inputs, to, scratch_of(worker));
      });
      filter = to;
    }
    threads::parallel_for(threads_, grid_.task_count(), [&](int64_t task, int worker) {
      compute(call, filter, grid_.cell(task), scratch_of(worker));
    });
  }

  int64_t scratch_bytes() const override {
    return threads_ * worker_length() * kSize + (filter_ ? 0 : filter_bytes());
  }
  int thread_count() const override { return threads_; }
  std::string strategy() const override {
    return cat("Winograd ", tiling_.side, 'x', tiling_.side, ", blocks of ", grid_.cell_rows(),
               " tiles", filter_ ? ", filter transformed once" : "");
  }

 private:
  // Where a square's pixels are looked for.
  struct Plane {
    float* data;
    const Dims& shape;
    int64_t top;  // The first tile's first pixel.
    int64_t left;
    float* outside;  // Stands for each pixel that is not in the image.
  };

  static float* floats(const std::byte* bytes) {
    return reinterpret_cast<float*>(const_cast<std::byte*>(bytes));
  }

  int64_t filter_bytes() const { return tiling_.points * filter_stride_ * kSize; }
  int64_t spare_length() const { return round_up(tiling_.points * loops_.lanes, kLine); }
  int64_t worker_length() const {
    return spare_length() + row_length_ + (tiling_.points + 1) * slot_length_;
  }

  // For each point, whole panels of all the input channels.
  void transform_filter(const std::byte* filter, Range inputs, std::byte* to, float* spare) const {
    const int64_t panel = loops_.panel_columns;
    for (int64_t input = inputs.begin; input < inputs.end; ++input) {
      for (int64_t first = 0; first < outputs_; first += panel) {
        float* taps[kTaps];
        for (int tap = 0; tap < kTaps; ++tap) {
          taps[tap] = floats(filter) + (tap * inputs_ + input) * outputs_ + first;
        }
        transforms_.filter({taps, std::min(panel, outputs_ - first),
                            floats(to) + first * inputs_ + input * panel, filter_stride_, spare});
      }
    }
  }

  void find_pixels(const Plane& plane, int64_t tile, int64_t side, float** pixels) const {
    const int64_t height = plane.shape[1];
    const int64_t width = plane.shape[2];
    const int64_t channels = plane.shape[3];
    const int64_t tile_row = tile / tiling_.across;
    const int64_t top = tile_row % tiling_.down * tiling_.side + plane.top;
    const int64_t left = tile % tiling_.across * tiling_.side + plane.left;
    float* image = plane.data + tile_row / tiling_.down * height * width * channels;
    for (int64_t y = top; y < top + side; ++y) {
      const int64_t end = y >= 0 && y < height ? width : 0;
      for (int64_t x = left; x < left + side; ++x) {
        *pixels++ = x >= 0 && x < end ? image + (y * width + x) * channels : plane.outside;
      }
    }
  }

  // The transforms would wait for memory, so the products fetch the pixels for them, in turns from
  // the image and the output. Both are used in the order of memory, give or take a row of tiles.
  void fetch_pixels(const KernelCall& call, Range tiles, int64_t point, Block& block) const {
    const bool is_output = point % 2 == 1;
    const int64_t tile_bytes = is_output ? output_bytes_per_tile_ : image_bytes_per_tile_;
    const int64_t first =
        is_output ? tiles.begin + tiling_.across : tiles.end + tiling_.across * 3 / 2;
    const int64_t bytes = 2 * tiles.size() * tile_bytes / tiling_.points;
    const int64_t offset = first * tile_bytes + point / 2 * bytes;
    const bool is_inside = offset + bytes <= tiling_.count * tile_bytes;
    block.needed_next = is_inside ? call.arguments[is_output ? 2 : 0] + offset : nullptr;
    block.needed_next_bytes = bytes;
  }

  // Point p's inputs are in slot p + 1, and its results replace the used-up inputs in slot p.
  void multiply(const KernelCall& call, const std::byte* filter, const Grid::Cell& cell,
                float* slots) const {
    const int64_t panel = loops_.panel_columns;
    const int64_t column_bytes = inputs_ * kSize;
    const int64_t width = round_up(ceil_div(kCachedBlockBytes, column_bytes), panel);
    const bool looks_ahead = filter_bytes() > kCachedFilterBytes;
    Block block = {.rows = cell.rows.size(),
                   .depth = inputs_,
                   .left = {.row_stride = row_length_ * kSize, .step_stride = kSize}};
    for (int64_t point = 0; point < tiling_.points; ++point, slots += slot_length_) {
      const std::byte* matrix = filter + point * filter_stride_ * kSize;
      block.left.data = reinterpret_cast<std::byte*>(slots + slot_length_);
      for (int64_t first = cell.columns.begin; first < cell.columns.end; first += width) {
        block.columns = std::min(width, cell.columns.end - first);
        const std::byte* panels = matrix + first * column_bytes;
        block.right = {panels, panel * column_bytes, panel * kSize,
                       panels + block.columns / panel * panel * column_bytes, panel * kSize};
        block.result = {reinterpret_cast<std::byte*>(slots + first - cell.columns.begin),
                        row_length_ * kSize};
        if (!looks_ahead) {
          fetch_pixels(call, cell.rows, point, block);
        } else if (point + 1 < tiling_.points) {
          block.needed_next =
              first + width < cell.columns.end
                  ? panels + width * column_bytes
                  : matrix + filter_stride_ * kSize + cell.columns.begin * column_bytes;
          block.needed_next_bytes = block.columns * column_bytes;
        }
        loops_.multiply(block);
      }
    }
  }

  void compute(const KernelCall& call, const std::byte* filter, const Grid::Cell& cell,
               float* spare) const {
    float* outside = spare + spare_length();
    float* slots = outside + row_length_;
    float* pixels[kMostPoints];

    std::memset(outside, 0, inputs_ * kSize);
    const Plane image = {call.argument<float>(0), shapes_.image,
                         -shapes_.geometry.height.pad_before, -shapes_.geometry.width.pad_before,
                         outside};
    for (int64_t row = 0; row < cell.rows.size(); ++row) {
      find_pixels(image, cell.rows.begin + row, tiling_.side + 2, pixels);
      transforms_.input(
          {pixels, inputs_, slots + slot_length_ + row * row_length_, slot_length_, spare});
    }

    multiply(call, filter, cell, slots);

    const Plane output = {call.argument<float>(2) + cell.columns.begin, shapes_.output, 0, 0,
                          outside};
    const float* bias = epilogue_.add_bias ? call.argument<float>(3) + cell.columns.begin : nullptr;
    for (int64_t row = 0; row < cell.rows.size(); ++row) {
      find_pixels(output, cell.rows.begin + row, tiling_.side, pixels);
      transforms_.output(
          {pixels, cell.columns.size(), slots + row * row_length_, slot_length_, spare}, bias,
          epilogue_.relu);
    }
  }

  ConvShapes shapes_;
  Epilogue epilogue_;
  Tiling tiling_;
  Loops loops_;
  winograd::Transforms transforms_;
  int64_t inputs_;  // Channels.
  int64_t outputs_;
  int64_t image_bytes_per_tile_ = shapes_.image.product() * kSize / tiling_.count;
  int64_t output_bytes_per_tile_ = shapes_.output.product() * kSize / tiling_.count;
  // Lengths are in elements. A slot has a row for each tile of a block.
  int64_t filter_stride_;
  int64_t row_length_ = 0;
  int64_t slot_length_ = 0;
  int threads_ = 1;
  Grid grid_;
  PackedWeights filter_;
};

}  // namespace

int winograd_tile(const ConvShapes& shapes, const Target& target, bool constant_filter) {
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.stride == 1 && axis.dilation == 1;
  };
  if (shapes.dtype != DType::kF32 || shapes.filter[0] != 3 || shapes.filter[1] != 3 ||
      shapes.geometry.groups != 1 || !is_plain(shapes.geometry.height) ||
      !is_plain(shapes.geometry.width)) {
    return 0;
  }
  const Loops loops = loops_of(target.isa, DType::kF32);
  // With so few outputs the direct convolution runs its vectors along the pixels.
  if (shapes.filter[3] < loops.lanes) return 0;
  double least = kWorthTheError * (estimate_cycles(loops, shapes.output.product(0, 3),
                                                   shapes.filter[3], kTaps * shapes.filter[2]) +
                                   fetch_cycles(shapes, kTaps));
  int best = 0;
  for (const int tile : {2, 4}) {
    const double cycles = winograd_cycles(loops, shapes, Tiling(shapes, tile), constant_filter);
    if (cycles >= least) continue;
    least = cycles;
    best = tile;
  }
  return best;
}

std::unique_ptr<Kernel> prepare_winograd(const ConvSpec& spec, const Target& target,
                                         const ConstantWeights& weights, int tile) {
  return std::make_unique<Winograd>(spec, target, weights, tile);
}

}  // namespace mind::cpu
