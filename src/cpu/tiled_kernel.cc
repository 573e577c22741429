#include "cpu/tiled_kernel.h"

#include "base/fork.h"
#include "base/text.h"
#include "cpu/prebuilt_loops.h"
#include "cpu/work_split.h"
#include "os/cpu.h"

namespace mind::cpu {
namespace {

std::unique_ptr<Kernel> prepare_stage(const RowWiseSpec& stage, const Target& target,
                                      const ConstantWeights& weights) {
  return std::visit([&](const auto& spec) { return prepare(spec, target, weights); }, stage);
}

// Threads share out the tiles, so they meet once for the whole run and not after each stage.
class TiledKernel final : public Kernel {
 public:
  TiledKernel(const TiledSpec& spec, const Target& target, std::span<const ConstantWeights> weights)
      : arguments_(spec.arguments),
        tile_rows_(spec.tile_rows),
        tiles_(ceil_div(spec.rows, spec.tile_rows)),
        threads_(static_cast<int>(std::min<int64_t>(target.threads, tiles_))) {
    Target alone = target;
    alone.threads = 1;
    int64_t stage_scratch = 0;
    const auto prepared = [&](const RowWiseSpec& stage) {
      std::unique_ptr<Kernel> kernel = prepare_stage(stage, alone, weights[stages_.size()]);
      stage_scratch = std::max(stage_scratch, kernel->scratch_bytes());
      return kernel;
    };
    for (const auto& [tile, last_tile, argument_count] : spec.stages) {
      stages_.push_back(
          {prepared(tile), last_tile ? prepared(*last_tile) : nullptr, argument_count});
    }
    scratch_.add(std::ssize(arguments_) * int64_t{sizeof(std::byte*)});
    locals_offset_ = scratch_.add(spec.local_bytes);
    stage_scratch_offset_ = scratch_.add(stage_scratch);
  }

  void run(const KernelCall& call) const override {
    for_ranges(threads_, tiles_, 1, [&](int64_t first, int64_t last, int worker) {
      for (int64_t tile = first; tile < last; ++tile) {
        run_tile(call.arguments, call.scratch + worker * scratch_.size(), tile);
      }
    });
  }

  int64_t scratch_bytes() const override { return threads_ * scratch_.size(); }
  int thread_count() const override { return threads_; }
  bool has_packed(size_t argument) const override {
    for (const Stage& stage : stages_) {
      if (argument < stage.argument_count) {
        return stage.tile->has_packed(argument) &&
               (stage.last_tile == nullptr || stage.last_tile->has_packed(argument));
      }
      argument -= stage.argument_count;
    }
    return false;
  }
  std::string strategy() const override {
    const auto prebuilt = std::ranges::count_if(stages_, [](const Stage& stage) {
      return stage.tile->strategy().ends_with(kRunsPrebuiltLoop);
    });
    return cat(stages_.size(), " steps fused, in ", tiles_, " tiles of ", tile_rows_, " rows",
               prebuilt == 0 ? "" : cat(", ", prebuilt, " with prebuilt loops"));
  }

 private:
  struct Stage {
    std::unique_ptr<Kernel> tile;
    std::unique_ptr<Kernel> last_tile;
    uint32_t argument_count;
  };

  void run_tile(std::byte* const* whole, std::byte* scratch, int64_t tile) const {
    auto** arguments = reinterpret_cast<std::byte**>(scratch);
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const auto& [row_bytes, local_offset] = arguments_[i];
      arguments[i] = local_offset ? scratch + locals_offset_ + *local_offset
                                  : whole[i] + tile * tile_rows_ * row_bytes;
    }
    for (const Stage& stage : stages_) {
      const bool is_short = tile == tiles_ - 1 && stage.last_tile != nullptr;
      (is_short ? stage.last_tile : stage.tile)->run({arguments, scratch + stage_scratch_offset_});
      arguments += stage.argument_count;
    }
  }

  std::vector<Stage> stages_;
  std::vector<TiledSpec::Argument> arguments_;
  int64_t tile_rows_;
  int64_t tiles_;
  int threads_;
  ScratchLayout scratch_;  // Of one worker: its arguments, the local buffers, a stage's scratch.
  int64_t locals_offset_;
  int64_t stage_scratch_offset_;
};

int64_t read_cache_bytes() {
  constexpr int64_t kSmallest = int64_t{256} << 10;
  constexpr int64_t kUsual = int64_t{512} << 10;
  constexpr int64_t kLargest = int64_t{2} << 20;
  const int64_t bytes = os::level2_cache_bytes();
  return std::clamp(bytes > 0 ? bytes : kUsual, kSmallest, kLargest);
}

}  // namespace

std::unique_ptr<Kernel> prepare_tiled(const TiledSpec& spec, const Target& target,
                                      std::span<const ConstantWeights> weights) {
  return std::make_unique<TiledKernel>(spec, target, weights);
}

int64_t core_cache_bytes() {
  const DelayForks until_made;
  static const int64_t bytes = read_cache_bytes();
  return bytes;
}

}  // namespace mind::cpu
