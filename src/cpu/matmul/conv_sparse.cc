#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/memory.h"
#include "base/text.h"
#include "cpu/dispatch.h"
#include "cpu/matmul/schedule.h"
#include "cpu/matmul/strategies.h"
#include "cpu/simd/sparse_loops.h"
#include "threads/pool.h"

namespace mind::cpu::gemm {
namespace {

constexpr int64_t kSlicesInChain = kChainLength / kSparseWidth;
// A slice is brought into the first-level cache once for each band.
constexpr int64_t kMostBandPixels = 200;
constexpr int64_t kFewestPixels = 32;
constexpr int64_t kPixelsInScan = 1024;

class SparseConv final : public Kernel {
 public:
  SparseConv(const ConvSpec& spec, const SparseLoops& loops, const Target& target,
             const ConstantWeights& weights)
      : shapes_(spec.shapes),
        epilogue_(spec.epilogue),
        loops_(loops),
        taps_(shapes_.filter.product(0, 2)),
        segments_(shapes_.image[3] / kSparseWidth),
        panels_(shapes_.output[3] / loops_.columns),
        image_pixels_(shapes_.image.product(0, 3)),
        pixels_(shapes_.output.product(0, 3)),
        threads_(threads_for(
            static_cast<double>(pixels_) * shapes_.filter.product() / kDenseTermsPerCycle,
            target)) {
    int64_t bands = ceil_div(pixels_, kMostBandPixels);
    while (bands * panels_ % threads_ != 0 && pixels_ / (bands + 1) >= kFewestPixels) ++bands;
    band_ = ceil_div(pixels_, bands);
    tasks_ = ceil_div(pixels_, band_) * panels_;
    threads_ = std::min<int64_t>(threads_, tasks_);

    const int64_t depth = shapes_.filter.product(0, 3);
    const int64_t row_bytes = loops_.columns * int64_t{sizeof(float)};
    const auto pack = [depth, row_bytes, panels = panels_](const std::byte* from, std::byte* to) {
      for (int64_t row = 0; row < depth * panels; ++row) {
        const int64_t place = row % panels * depth + row / panels;
        std::memcpy(to + place * row_bytes, from + row * row_bytes, row_bytes);
      }
    };
    const int64_t bytes = depth * panels_ * row_bytes;
    packed_ = share_packed(
        weights,
        {{-loops_.columns, depth, panels_}, bytes, pack, bytes == weights.constant->byte_count()});
  }

  bool has_finite_weights() const {
    return are_finite(packed_.get(), {1, shapes_.filter.product(), 0, sizeof(float)});
  }
  bool has_packed(size_t argument) const override { return argument == 1; }

  void run(const KernelCall& call) const override {
    auto* nonzero = reinterpret_cast<uint64_t*>(call.scratch + threads_ * worker_scratch());
    const int64_t scans = ceil_div(image_pixels_, kPixelsInScan);
    threads::parallel_for(threads_, scans * segments_, [&](int64_t task, int) {
      const int64_t segment = task % segments_;
      const int64_t first = task / segments_ * kPixelsInScan;
      uint64_t* words = nonzero + segment * (image_pixels_ + 1);
      if (first == 0) words[padding()] = 0;
      loops_.find_nonzero(call.argument<float>(0) + (first * segments_ + segment) * kSparseWidth,
                          shapes_.image[3], std::min(kPixelsInScan, image_pixels_ - first),
                          words + first);
    });
    threads::parallel_for(threads_, tasks_, [&](int64_t task, int worker) {
      const int64_t first = task / panels_ * band_;
      compute(call, nonzero, {first, std::min(first + band_, pixels_)}, task % panels_,
              call.scratch + worker * worker_scratch());
    });
  }

  int64_t scratch_bytes() const override {
    return threads_ * worker_scratch() + round_up(segments_ * (image_pixels_ + 1) * 8, kAlignment);
  }
  int thread_count() const override { return threads_; }
  std::string strategy() const override {
    return cat("zeros skipped, bands of ", band_, " pixels, packed once");
  }

 private:
  // The pixel past the image's last stands for the padding, and has no bits set.
  int32_t padding() const { return static_cast<int32_t>(image_pixels_); }

  int64_t slice_size() const { return kSparseWidth * loops_.columns; }
  int64_t chain_bytes() const { return band_ * loops_.columns * 4; }
  int64_t worker_scratch() const { return chain_bytes() + round_up((band_ + 1) * 4, kAlignment); }

  void find_sources(Range band, int64_t tap, int32_t* sources) const {
    const auto& [down, across, groups] = shapes_.geometry;
    const int64_t top = tap / shapes_.filter[1] * down.dilation - down.pad_before;
    const int64_t left = tap % shapes_.filter[1] * across.dilation - across.pad_before;
    const int64_t height = shapes_.image[1];
    const int64_t width = shapes_.image[2];
    for (int64_t pixel = band.begin; pixel < band.end;) {
      const int64_t row = pixel / shapes_.output[2];
      const int64_t y = row % shapes_.output[1] * down.stride + top;
      const int64_t start = (row / shapes_.output[1] * height + y) * width;
      const int64_t end = std::min(band.end, (row + 1) * shapes_.output[2]);
      for (int64_t x = pixel % shapes_.output[2] * across.stride + left; pixel < end;
           ++pixel, x += across.stride) {
        const bool is_inside = y >= 0 && y < height && x >= 0 && x < width;
        *sources++ = is_inside ? static_cast<int32_t>(start + x) : padding();
      }
    }
    *sources = padding();
  }

  const float* panel_at(int64_t panel) const {
    return reinterpret_cast<const float*>(packed_.get()) + panel * taps_ * segments_ * slice_size();
  }

  void compute(const KernelCall& call, const uint64_t* nonzero, Range band, int64_t panel,
               std::byte* scratch) const {
    auto* sources = reinterpret_cast<int32_t*>(scratch + chain_bytes());
    const int64_t column = panel * loops_.columns;
    SparseSlice slice = {
        .weights = panel_at(panel),
        .channels = shapes_.image[3],
        .sources = sources,
        .pixels = band.size(),
        .chains = reinterpret_cast<float*>(scratch),
        .result = call.argument<float>(2) + band.begin * shapes_.output[3] + column,
        .result_stride = shapes_.output[3],
        .bias = epilogue_.add_bias ? call.argument<float>(3) + column : nullptr,
        .relu = epilogue_.relu};
    bool is_in_doubt = false;
    for (int64_t index = 0; index < taps_ * segments_; ++index, slice.weights += slice_size()) {
      const int64_t segment = index % segments_;
      if (segment == 0) find_sources(band, index / segments_, sources);
      slice.image = call.argument<float>(0) + segment * kSparseWidth;
      slice.nonzero = nonzero + segment * (image_pixels_ + 1);
      slice.is_last = index + 1 == taps_ * segments_;
      slice.starts_chain = index % kSlicesInChain == 0;
      slice.ends_chain = slice.is_last || (index + 1) % kSlicesInChain == 0;
      slice.adds_to_result = index >= kSlicesInChain;
      is_in_doubt = loops_.multiply(slice);
    }
    // A relu gives +0 for either zero.
    if (is_in_doubt && !slice.relu) settle_zeros(call, band, panel, slice.result);
  }

  // A result of -0 came from products that underflowed, and any bias is -0 too. It is worked out
  // again with no term skipped.
  void settle_zeros(const KernelCall& call, Range band, int64_t panel, float* results) const {
    for (int64_t pixel = band.begin; pixel < band.end; ++pixel, results += shapes_.output[3]) {
      for (int64_t column = 0; column < loops_.columns; ++column) {
        if (results[column] != 0 || !std::signbit(results[column])) continue;
        results[column] = every_term(call.argument<float>(0), pixel, panel_at(panel) + column);
      }
    }
  }

  float every_term(const float* image, int64_t pixel, const float* weights) const {
    const int64_t channels = shapes_.image[3];
    float total = -0.0F;
    float chain = 0;
    int32_t source[2] = {};
    for (int64_t step = 0; step < taps_ * channels; ++step) {
      if (step % channels == 0) find_sources({pixel, pixel + 1}, step / channels, source);
      const float value =
          source[0] == padding() ? 0 : image[source[0] * channels + step % channels];
      chain = std::fma(value, weights[step * loops_.columns], chain);
      if ((step + 1) % kChainLength == 0 || step + 1 == taps_ * channels) {
        total += std::exchange(chain, 0);
      }
    }
    return total;
  }

  ConvShapes shapes_;
  Epilogue epilogue_;
  SparseLoops loops_;
  int64_t taps_;
  int64_t segments_;  // Of the input channels.
  int64_t panels_;    // Of the output channels.
  int64_t image_pixels_;
  int64_t pixels_;
  int threads_;
  int64_t band_;
  int64_t tasks_;
  PackedWeights packed_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_sparse_conv(const ConvSpec& spec, const Target& target,
                                            const ConstantWeights& weights) {
  const ConvShapes& shapes = spec.shapes;
  const bool suits = spec.image_has_zeros && weights && shapes.dtype == DType::kF32 &&
                     shapes.geometry.groups == 1 && shapes.image[3] % kSparseWidth == 0 &&
                     shapes.output.product(0, 3) >= kFewestPixels &&
                     shapes.image.product(0, 3) < INT32_MAX;
  if (!suits || !loads_keep_up(target.isa)) return nullptr;
  const SparseLoops loops = dispatch(target.isa, []<Isa kIsa> { return sparse_loops<kIsa>(); });
  if (!loops.multiply || shapes.output[3] % loops.columns != 0) return nullptr;
  auto kernel = std::make_unique<SparseConv>(spec, loops, target, weights);
  if (!kernel->has_finite_weights()) return nullptr;
  return kernel;
}

}  // namespace mind::cpu::gemm
