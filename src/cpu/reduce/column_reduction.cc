// The columns of a large dense matrix. A lane's rows lie 64 apart, and reading them one at a time
// would restart the prefetcher at each. So a group of neighbouring lanes goes as one long row.
#include <bit>
#include <cstring>

#include "base/text.h"
#include "cpu/reduce/reduction.h"

namespace mind::cpu {
namespace {

constexpr int64_t kGroupBytes = 32 << 10;
// The general reduction reads a narrower matrix as one stream, and a lower one in a few.
constexpr int64_t kWidestNarrowRowBytes = 512;
constexpr int64_t kFewestRows = 6 * kReduceLanes;

class ColumnReduction final : public Kernel {
 public:
  ColumnReduction(const ReduceSpec& spec, const Target& target)
      : split_(spec.split),
        loops_(reduce_loops(target.isa, spec.kind, spec.producer.inputs[0].dtype)),
        row_bytes_(split_.inner * size_of(spec.producer.inputs[0].dtype)),
        chunks_(ceil_div(split_.extent, kReduceChunk)),
        items_(split_.outer * chunks_),
        threads_(threads_for(kNanosecondsPerByte * row_bytes_ * split_.outer * split_.extent,
                             items_ * kMostParts, target)) {
    while (parts_ < kMostParts && items_ * parts_ % threads_ != 0 &&
           items_ * parts_ < threads_ * kTasksPerThread) {
      parts_ *= 2;
    }
    const auto fitting = static_cast<int64_t>(std::bit_floor<uint64_t>(kGroupBytes / row_bytes_));
    group_ = std::min(fitting, kReduceLanes / parts_);
    slot_bytes_ = round_up(group_ * row_bytes_, kAlignment);
    totals_offset_ = shared_.add(items_ * row_bytes_);
    parts_offset_ = shared_.add(parts_ == 1 ? 0 : items_ * parts_ * slot_bytes_);
  }

  void run(const KernelCall& call) const override {
    std::byte* const totals = chunks_ == 1 ? call.arguments[1] : call.scratch + totals_offset_;
    const auto slot_of = [&](int64_t task) {
      return call.scratch + parts_offset_ + task * slot_bytes_;
    };
    for_ranges(threads_, items_ * parts_, 1, [&](int64_t first, int64_t last, int worker) {
      std::byte* const own = call.scratch + shared_.size() + worker * kFoldDepth * slot_bytes_;
      for (int64_t task = first; task < last; ++task) {
        const Chunk chunk = chunk_of(call, task / parts_);
        fold_groups(chunk, task % parts_ * group_, parts_ * group_,
                    parts_ == 1 ? own : slot_of(task), own + slot_bytes_);
        if (parts_ == 1) fold_lanes(chunk, own, totals + task * row_bytes_);
      }
    });
    for (int64_t item = 0; parts_ > 1 && item < items_; ++item) {
      const Chunk chunk = chunk_of(call, item);
      for (int64_t half = parts_ / 2; half >= 1; half /= 2) {
        for (int64_t part = 0; part < half; ++part) {
          take_in(slot_of(item * parts_ + part), slot_of(item * parts_ + part + half),
                  lanes_from(chunk, (part + half) * group_));
        }
      }
      fold_lanes(chunk, slot_of(item * parts_), totals + item * row_bytes_);
    }
    for (int64_t slab = 0; chunks_ > 1 && slab < split_.outer; ++slab) {
      std::byte* const own = totals + slab * chunks_ * row_bytes_;
      combine_pairwise(loops_, own, chunks_, split_.inner, row_bytes_);
      std::memcpy(call.arguments[1] + slab * row_bytes_, own, row_bytes_);
    }
  }

  int64_t scratch_bytes() const override {
    return shared_.size() + threads_ * kFoldDepth * slot_bytes_;
  }
  int thread_count() const override { return threads_; }
  std::string strategy() const override { return cat("columns, ", group_, " lanes at a time"); }

 private:
  static constexpr int64_t kMostParts = 16;
  static constexpr int64_t kFoldDepth = 7;

  struct Chunk {
    const std::byte* data;
    int64_t rows;
  };

  Chunk chunk_of(const KernelCall& call, int64_t item) const {
    const int64_t first = item % chunks_ * kReduceChunk;
    return {call.arguments[0] + (item / chunks_ * split_.extent + first) * row_bytes_,
            std::min(kReduceChunk, split_.extent - first)};
  }

  // How many of the group that starts at this row exist.
  int64_t lanes_from(const Chunk& chunk, int64_t row) const {
    return std::clamp<int64_t>(chunk.rows - row, 0, group_);
  }

  void take_in(std::byte* totals, const std::byte* terms, int64_t lanes) const {
    if (lanes > 0) loops_.combine({totals}, {terms}, {totals}, 1, lanes * split_.inner);
  }

  // Folds the groups whose first lanes equal `lane` modulo `step`.
  void fold_groups(const Chunk& chunk, int64_t lane, int64_t step, std::byte* result,
                   std::byte* spare) const {
    if (lane >= chunk.rows) return;
    if (step < kReduceLanes) {
      fold_groups(chunk, lane, 2 * step, result, spare);
      fold_groups(chunk, lane + step, 2 * step, spare, spare + slot_bytes_);
      return take_in(result, spare, lanes_from(chunk, lane + step));
    }
    const std::byte* const first = chunk.data + lane * row_bytes_;
    const int64_t whole = std::max<int64_t>((chunk.rows - lane - group_) / kReduceLanes + 1, 1);
    if (whole == 1) {
      std::memcpy(result, first, lanes_from(chunk, lane) * row_bytes_);
    } else {
      loops_.accumulate({first, kReduceLanes * split_.inner}, whole, group_ * split_.inner, result);
    }
    if (const int64_t rest = lanes_from(chunk, lane + whole * kReduceLanes); rest > 0) {
      take_in(result, first + whole * kReduceLanes * row_bytes_, rest);
    }
  }

  void fold_lanes(const Chunk& chunk, std::byte* lanes, std::byte* result) const {
    for (int64_t half = group_ / 2; half >= 1; half /= 2) {
      take_in(lanes, lanes + half * row_bytes_, std::min(half, chunk.rows - half));
    }
    std::memcpy(result, lanes, row_bytes_);
  }

  AxisSplit split_;
  ReduceLoops loops_;
  int64_t row_bytes_;
  int64_t chunks_;  // In a slab.
  int64_t items_;   // The chunks of all slabs.
  int threads_;
  int64_t parts_ = 1;  // Threads share a chunk's groups if chunks are too few.
  int64_t group_;
  int64_t slot_bytes_;
  ScratchLayout shared_;
  int64_t totals_offset_;
  int64_t parts_offset_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_column_reduction(const ReduceSpec& spec, const Target& target) {
  const MapSpec& map = spec.producer;
  if (!is_lone_load(map) || !map.inputs[0].layout.is_dense() || picks_element(spec.kind)) {
    return nullptr;
  }
  const int64_t row_bytes = spec.split.inner * size_of(map.inputs[0].dtype);
  const bool suits = row_bytes > kWidestNarrowRowBytes && 2 * row_bytes <= kGroupBytes &&
                     spec.split.extent >= kFewestRows;
  return suits ? std::make_unique<ColumnReduction>(spec, target) : nullptr;
}

}  // namespace mind::cpu
