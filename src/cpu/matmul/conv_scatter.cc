// The image is taken in the order of memory, so each output meets its terms in the order of the
// filter. Each chain has a plane of sums, with a border wide enough for every tap of every pixel.
#include <atomic>
#include <cstring>

#include "base/text.h"
#include "cpu/dispatch.h"
#include "cpu/matmul/schedule.h"
#include "cpu/matmul/strategies.h"
#include "cpu/simd/sparse_loops.h"
#include "cpu/work_split.h"

namespace mind::cpu::gemm {
namespace {

constexpr int64_t kLanes = kScatterLanes;
constexpr int64_t kMostBytes = 512 << 10;  // Of the sums, and of the filter.
// A call counts the nonzero values of one image in this many.
constexpr int64_t kItemsInSample = 8;
// Scattering is not tried if it would need a sparser image than this.
constexpr double kLeastDensity = 1.0 / 16;

// The cost model: clearing and collecting the sums, scanning the image, loading and storing a
// pixel's vectors of sums, packing the filter, and adding one value to one vector.
constexpr int64_t kSumsPerCycle = 2;
constexpr int64_t kScannedPerCycle = 2;
constexpr int64_t kCyclesPerPiece = 4;
constexpr int64_t kCyclesPerWeight = 4;
constexpr double kCyclesPerUpdate = 1.2;

int64_t reach(const WindowAxis& axis, int64_t taps) { return (taps - 1) * axis.dilation; }

struct Planes {
  explicit Planes(const ConvShapes& shapes)
      : rows(shapes.image[1] + reach(shapes.geometry.height, shapes.filter[0])),
        columns(shapes.image[2] + reach(shapes.geometry.width, shapes.filter[1])),
        depth(round_up(shapes.output[3], kLanes)),
        chains(ceil_div(shapes.filter.product(0, 3), kChainLength)),
        used_pieces(shapes.filter.product(0, 2) * depth / kLanes) {
    for (size_t i = 0; i < std::size(kScatterGroups); ++i) {
      if (i != 0 && round_up(used_pieces, kScatterGroups[i]) > pieces) continue;
      pieces = round_up(used_pieces, kScatterGroups[i]);
      loop = i;
    }
  }

  int64_t size() const { return rows * columns * depth; }

  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t chains;
  int64_t used_pieces;  // The vectors that one value is added to.
  int64_t pieces = 0;   // With those that fill the last group.
  size_t loop = 0;
};

// How many values of one item may be nonzero, for scattering to take fewer cycles.
double most_nonzero(const ConvShapes& shapes, const Planes& planes) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double dense =
      real(shapes.output.product(1, 4)) * real(shapes.filter.product(0, 3)) / kDenseTermsPerCycle;
  const int64_t fixed = planes.size() * planes.chains / kSumsPerCycle +
                        shapes.image.product(1, 3) *
                            (kCyclesPerPiece * planes.pieces + shapes.image[3] / kScannedPerCycle) +
                        kCyclesPerWeight * shapes.filter.product() / shapes.image[0];
  return (dense - real(fixed)) / (kCyclesPerUpdate * real(planes.pieces));
}

class ScatterConv final : public Kernel {
 public:
  ScatterConv(std::unique_ptr<Kernel> dense, const ConvShapes& shapes, const SparseLoops& loops)
      : dense_(std::move(dense)), shapes_(shapes), planes_(shapes), loops_(loops) {
    const int64_t channels = shapes.image[3];
    for (int32_t channel = 0; channel < channels; ++channel) {
      bool starts_chain = false;
      for (int64_t tap = 0; tap < taps(); ++tap) {
        starts_chain |= (tap * channels + channel) % kChainLength == 0;
      }
      if (starts_chain || channel == cuts_.back() + kSparseWidth) add_cut(channel);
    }
    cuts_.push_back(static_cast<int32_t>(channels));
  }

  void run(const KernelCall& call) const override {
    if (!is_worth_it(call) || !scatter(call)) dense_->run(call);
  }

  int64_t scratch_bytes() const override {
    return std::max(dense_->scratch_bytes(), weight_bytes() + thread_count() * sum_bytes());
  }
  int thread_count() const override { return dense_->thread_count(); }
  std::string strategy() const override { return cat("scattered, or ", dense_->strategy()); }

 private:
  int64_t taps() const { return shapes_.filter.product(0, 2); }
  int64_t channel_size() const { return planes_.pieces * kLanes; }
  int64_t weight_bytes() const {
    return round_up(shapes_.image[3] * channel_size() * 4, kAlignment);
  }
  // The pieces that only fill a group go to one more plane.
  int64_t spare_plane() const { return planes_.chains * planes_.size(); }
  int64_t sum_bytes() const { return round_up((spare_plane() + planes_.size()) * 4, kAlignment); }

  // From this channel to the next cut, each tap stays in one chain.
  void add_cut(int32_t channel) {
    cuts_.push_back(channel);
    const auto& [down, across, groups] = shapes_.geometry;
    const Dims& filter = shapes_.filter;
    for (int64_t tap = 0; tap < taps(); ++tap) {
      const int64_t row = (filter[0] - 1 - tap / filter[1]) * down.dilation;
      const int64_t column = (filter[1] - 1 - tap % filter[1]) * across.dilation;
      const int64_t first = (tap * filter[2] + channel) / kChainLength * planes_.size() +
                            (row * planes_.columns + column) * planes_.depth;
      for (int64_t at = 0; at < planes_.depth; at += kLanes) {
        targets_.push_back(static_cast<int32_t>(first + at));
      }
    }
    targets_.resize(cuts_.size() * planes_.pieces, static_cast<int32_t>(spare_plane()));
  }

  bool is_worth_it(const KernelCall& call) const {
    const int64_t size = shapes_.image.product(1, 4);
    const double allowed = most_nonzero(shapes_, planes_);
    double spare = 0;
    for (int64_t item = 0; item < shapes_.image[0]; item += kItemsInSample) {
      const int64_t count = loops_.count_nonzero(call.argument<float>(0) + item * size, size);
      spare += allowed - static_cast<double>(count);
    }
    return spare > 0 && are_finite(call.arguments[1], {1, shapes_.filter.product(), 0, 4});
  }

  // By channel and then by tap, in whole vectors.
  void pack(const float* filter, float* to) const {
    const int64_t channels = shapes_.image[3];
    const int64_t outputs = shapes_.output[3];
    std::memset(to, 0, weight_bytes());
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t tap = 0; tap < taps(); ++tap) {
        std::copy_n(filter + (tap * channels + channel) * outputs, outputs,
                    to + channel * channel_size() + tap * planes_.depth);
      }
    }
  }

  // False if a sum ended as -0.
  bool scatter(const KernelCall& call) const {
    auto* const weights = reinterpret_cast<float*>(call.scratch);
    pack(call.argument<float>(1), weights);
    std::atomic<bool> is_exact = true;
    for_ranges(thread_count(), shapes_.image[0], 1, [&](int64_t first, int64_t last, int worker) {
      auto* sums = reinterpret_cast<float*>(call.scratch + weight_bytes() + worker * sum_bytes());
      for (int64_t item = first; item < last; ++item) {
        spread(call.argument<float>(0) + item * shapes_.image.product(1, 4), weights, sums);
        if (!collect(sums, call.argument<float>(2) + item * shapes_.output.product(1, 4))) {
          is_exact = false;
        }
      }
    });
    return is_exact;
  }

  void spread(const float* image, const float* weights, float* sums) const {
    std::memset(sums, 0, sum_bytes());
    const Dims& in = shapes_.image;
    for (int64_t row = 0; row < in[1]; ++row) {
      loops_.scatter[planes_.loop]({image + row * in[2] * in[3], in[2], in[3], cuts_.data(),
                                    weights, targets_.data(), planes_.pieces,
                                    sums + row * planes_.columns * planes_.depth, planes_.depth});
    }
  }

  bool collect(const float* sums, float* result) const {
    const auto& [down, across, groups] = shapes_.geometry;
    const int64_t top = reach(down, shapes_.filter[0]) - down.pad_before;
    const int64_t left = reach(across, shapes_.filter[1]) - across.pad_before;
    bool saw_negative_zero = false;
    for (int64_t row = 0; row < shapes_.output[1]; ++row) {
      saw_negative_zero |=
          loops_.collect({sums + ((top + row) * planes_.columns + left) * planes_.depth,
                          planes_.chains, planes_.size(), shapes_.output[2], shapes_.output[3],
                          result + row * shapes_.output.product(2, 4)});
    }
    return !saw_negative_zero;
  }

  std::unique_ptr<Kernel> dense_;
  ConvShapes shapes_;
  Planes planes_;
  SparseLoops loops_;
  std::vector<int32_t> cuts_;
  std::vector<int32_t> targets_;
};

// Whether every output meets the image, so that it lies in the planes.
bool is_covered(const WindowAxis& axis, int64_t taps) {
  return axis.stride == 1 && reach(axis, taps) < kMostBytes &&
         std::max(axis.pad_before, axis.pad_after) <= reach(axis, taps);
}

}  // namespace

std::unique_ptr<Kernel> with_scattering(std::unique_ptr<Kernel> dense, const ConvSpec& spec,
                                        const Target& target) {
  const ConvShapes& shapes = spec.shapes;
  const SparseLoops loops = dispatch(target.isa, []<Isa kIsa> { return sparse_loops<kIsa>(); });
  const bool suits = spec.image_is_masked && loops.collect != nullptr &&
                     shapes.dtype == DType::kF32 && spec.epilogue == Epilogue() &&
                     shapes.geometry.groups == 1 && shapes.image[0] >= dense->thread_count() &&
                     shapes.filter.product() * 4 <= kMostBytes &&
                     shapes.image.product(1, 4) <= kMostBytes &&
                     is_covered(shapes.geometry.height, shapes.filter[0]) &&
                     is_covered(shapes.geometry.width, shapes.filter[1]);
  if (!suits) return dense;
  const Planes planes(shapes);
  if (planes.rows * planes.columns * 4 > kMostBytes / (planes.depth * planes.chains) ||
      most_nonzero(shapes, planes) <
          kLeastDensity * static_cast<double>(shapes.image.product(1, 4))) {
    return dense;
  }
  return std::make_unique<ScatterConv>(std::move(dense), shapes, loops);
}

}  // namespace mind::cpu::gemm
