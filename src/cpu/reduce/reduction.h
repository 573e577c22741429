#pragma once

#include "cpu/reduce/producer.h"
#include "cpu/simd/reduce_loops.h"
#include "cpu/work_split.h"

namespace mind::cpu {

// How a reduction is cut up and shared among threads. A slab is the [extent, inner] values at one
// outer position. Small slabs are reduced many at a time, as a tile. A large one is cut into strips
// of columns and, if threads would otherwise idle, into parts of its rows, or of its one chunk's
// lanes.
class Reduction : public Kernel {
 public:
  void run(const KernelCall& call) const final;
  int64_t scratch_bytes() const final { return parts_bytes_ + threads_ * scratch_.size(); }
  int thread_count() const final { return threads_; }
  std::string strategy() const final;

 protected:
  // The values that fit here are produced and reduced while they are in the first-level cache.
  static constexpr int64_t kTileBytes = 16384;
  // Narrower rows are read as one stream, and wider ones a strip of one row at a time.
  static constexpr int64_t kNarrowRowBytes = 512;

  struct Worker {
    std::byte* const* arguments;
    std::byte* scratch;
    int64_t horizon;  // The flat position up to which it is about to read.
  };

  // `rows` rows of `width` values from flat position `start`, which is in row `first_row`.
  struct Region {
    int64_t start;
    int64_t first_row;
    int64_t rows;
    int64_t width;
    int64_t lane = 0;  // Only the rows that equal `lane` modulo `step` take part.
    int64_t step = 1;
  };

  // Shorter rows are quicker to transpose than to fold one by one.
  static constexpr int64_t kShortRow = 24;
  static constexpr int64_t kFewestTransposedRows = 8;

  // `value` is read as `dtype`. A part's rows are a power of two, and at least a chunk.
  Reduction(const ReduceSpec& spec, uint16_t value, DType dtype, const Target& target);

  // Writes the results of `count` slabs from flat position `start`.
  virtual void reduce_tile(const Worker& worker, int64_t start, int64_t count,
                           std::byte* result) const = 0;

  // Writes a result for each column. For an arg kind, `best` takes the values unless it is null.
  virtual void reduce_region(const Worker& worker, const Region& region, std::byte* result,
                             std::byte* best) const = 0;

  // Merges [parts, width] results into the first row.
  virtual void merge_parts(std::byte* results, std::byte* bests, int64_t parts,
                           int64_t width) const = 0;

  const std::byte* produce(const Worker& worker, int64_t first, int64_t count,
                           std::byte* buffer) const {
    return producer_.values(worker.arguments, worker.scratch, first, count,
                            std::max(worker.horizon, first + count), buffer);
  }

  // Into the worker's own buffer, which takes a tile, or 64 narrow rows.
  const std::byte* produce(const Worker& worker, int64_t first, int64_t count) const {
    return produce(worker, first, count, worker.scratch + values_offset_);
  }

  bool is_narrow() const { return split_.inner * size_ <= kNarrowRowBytes; }

  // Whether a tile is transposed, so that vectors run across its rows rather than along them.
  bool transposes_tiles() const {
    return split_.inner == 1 && split_.extent <= short_extent_ &&
           tile_slabs_ >= kFewestTransposedRows;
  }

  AxisSplit split_;
  int64_t size_;  // Of a value.
  ReduceLoops loops_;
  CopyPlane copy_plane_;
  Producer producer_;
  ScratchLayout scratch_;   // Of one worker.
  int64_t tile_slabs_ = 0;  // Zero if slabs are too large for tiles.
  int64_t strip_width_;
  int64_t part_rows_;

 private:
  void cut_slabs(bool gives_positions);
  Worker start_worker(const KernelCall& call, int worker) const;
  void run_tiles(const KernelCall& call) const;
  void run_regions(const KernelCall& call) const;

  int64_t short_extent_;
  size_t result_argument_;
  int64_t result_size_;
  int64_t values_offset_ = 0;
  int64_t strips_ = 1;
  int64_t parts_ = 1;
  bool parts_are_lanes_ = false;
  int64_t bests_offset_ = 0;
  int64_t parts_bytes_ = 0;
  int threads_;
};

// Takes the axes that walk the last `count` positions off the layout, if it divides there.
std::optional<Layout> split_off(Layout& layout, int64_t count);

// Whether the map only reads its one input.
inline bool is_lone_load(const MapSpec& map) {
  return map.code.size() == 1 && map.inputs.size() == 1 && map.outputs.empty();
}

// Combines neighbouring rows, and carries an odd last one over, until only the first is left.
void combine_pairwise(const ReduceLoops& loops, std::byte* rows, int64_t count, int64_t width,
                      int64_t row_bytes);

std::unique_ptr<Kernel> prepare_value_reduction(const ReduceSpec& spec, const Target& target);
// Null unless the spec is a sum or product down the columns of tall dense matrices.
std::unique_ptr<Kernel> prepare_column_reduction(const ReduceSpec& spec, const Target& target);
// Null unless the spec is like pooling.
std::unique_ptr<Kernel> prepare_window_reduction(const ReduceSpec& spec, const Target& target);
// Null unless the spec is a min or max of a dense tensor whose axes are out of order.
std::unique_ptr<Kernel> prepare_reordered_reduction(const ReduceSpec& spec, const Target& target);
std::unique_ptr<Kernel> prepare_arg_reduction(const ReduceSpec& spec, const Target& target);

}  // namespace mind::cpu
