// Sum, product, min and max, all in the order that docs/reference/numerics.md gives for sums.
#include <bit>
#include <cstring>

#include "cpu/reduce/reduction.h"
#include "threads/interrupt.h"

namespace mind::cpu {
namespace {

// The largest power of two below `count`, which is at least 2.
int64_t power_below(int64_t count) {
  return static_cast<int64_t>(std::bit_floor<uint64_t>(count - 1));
}

class ValueReduction final : public Reduction {
 public:
  // A float sum of rows can square its values as it reads them.
  static uint16_t value_to_read(const ReduceSpec& spec) {
    const bool has_dot = spec.kind == ReduceKind::kSum && spec.split.inner == 1 &&
                         spec.split.extent > kShortRow &&
                         is_float(spec.producer.code[spec.value].dtype);
    return has_dot ? find_square_root(spec).value_or(spec.value) : spec.value;
  }

  ValueReduction(const ReduceSpec& spec, uint16_t value, const Target& target)
      : Reduction(spec, value, spec.producer.code[value].dtype, target),
        is_order_free_(picks_element(spec.kind)),
        squares_(value != spec.value),
        leaf_rows_(split_.inner == 1 ? kLeafChunks * kReduceChunk : kReduceChunk),
        slot_bytes_(round_up(strip_width_ * size_, kAlignment)) {
    if (loops_.dot_rows != nullptr) factors_ = find_factors(spec);
    const int64_t lane_bytes = std::min(split_.extent, kReduceLanes) * split_.inner * size_;
    if (tile_slabs_ != 0) {
      if (split_.inner > 1 || transposes_tiles())
        lanes_offset_ = scratch_.add(tile_slabs_ * lane_bytes);
      return;
    }
    constexpr int64_t kFoldDepth = 8;  // Six folds, and two rows of one lane.
    const int64_t narrow_bytes = split_.inner == 1 ? kLeafChunks * size_ : lane_bytes;
    lanes_offset_ = scratch_.add(is_narrow() ? narrow_bytes : kFoldDepth * slot_bytes_);
    const auto tree_depth =
        static_cast<int64_t>(std::bit_width<uint64_t>((part_rows_ - 1) / leaf_rows_));
    tree_offset_ = scratch_.add(tree_depth * slot_bytes_);
  }

 private:
  // One long row is reduced this many chunks at a time.
  static constexpr int64_t kLeafChunks = 1024;
  // A min or max may take any order. With this many rows it accumulates them as they lie, and with
  // this many columns it keeps fewer lanes, which leaves less to fold.
  static constexpr int64_t kFewestRowsToAccumulate = 5;
  static constexpr int64_t kFewestColumnsForFewLanes = 8;
  static constexpr int64_t kFewLanes = 16;

  void combine(const std::byte* a, const std::byte* b, std::byte* result, int64_t width) const {
    loops_.combine({a}, {b}, {result}, 1, width);
  }

  // Each of `rows` rows from flat position `start` is one chunk.
  void reduce_rows(const Worker& worker, int64_t start, int64_t rows, int64_t extent,
                   std::byte* results) const {
    if (!factors_) {
      const std::byte* values = produce(worker, start, rows * extent);
      return squares_ ? loops_.dot_rows(values, values, rows, extent, results)
                      : loops_.reduce_rows(values, rows, extent, results);
    }
    loops_.dot_rows(worker.arguments[(*factors_)[0]] + start * size_,
                    worker.arguments[(*factors_)[1]] + start * size_, rows, extent, results);
  }

  void reduce_tile(const Worker& worker, int64_t start, int64_t count,
                   std::byte* result) const override {
    const int64_t extent = split_.extent;
    const int64_t inner = split_.inner;
    if (inner == 1 && !transposes_tiles()) return reduce_rows(worker, start, count, extent, result);
    const int64_t slab = extent * inner;
    const std::byte* values = produce(worker, start, count * slab);
    std::byte* lanes = worker.scratch + lanes_offset_;
    if (inner == 1 && extent > 1) {
      copy_plane_(values, lanes, {extent, count, 1, extent, count});
      return fold_lanes({lanes}, {lanes}, 1, extent, count, result);
    }
    const int64_t group = std::min(extent, kReduceLanes) * inner;
    SourceRows partials = {values, slab};
    for (int64_t done = group; done < slab; done += group) {
      combine_into(partials, {values + done * size_, slab}, {lanes, group}, count,
                   std::min(group, slab - done), group);
      partials = {lanes, group};
    }
    fold_lanes(partials, {lanes, group}, count, std::min(extent, kReduceLanes), inner, result);
  }

  // Combines the first `paired` columns, and carries the rest of `a` up to `width` unchanged.
  void combine_into(SourceRows a, SourceRows b, ResultRows result, int64_t rows, int64_t paired,
                    int64_t width) const {
    loops_.combine(a, b, result, rows, paired);
    if (paired == width || a.first == result.first) return;
    copy_plane_(a.first + paired * size_, result.first + paired * size_,
                {rows, width - paired, a.stride, 1, result.stride});
  }

  // Folds each of `count` rows of [lanes, width] in halves, into the [count, width] result.
  void fold_lanes(SourceRows source, ResultRows work, int64_t count, int64_t lanes, int64_t width,
                  std::byte* result) const {
    if (lanes == 1) {
      std::memcpy(result, source.first, count * width * size_);
      return;
    }
    for (int64_t half = power_below(lanes); half >= 1; lanes = half, half /= 2) {
      const SourceRows upper = {source.first + half * width * size_, source.stride};
      combine_into(source, upper, half == 1 ? ResultRows{result, width} : work, count,
                   (lanes - half) * width, half * width);
      source = {work.first, work.stride};
    }
  }

  void reduce_region(const Worker& worker, const Region& region, std::byte* result,
                     std::byte* /*best*/) const override {
    if (is_order_free_ && producer_.is_plain() && !is_narrow() &&
        region.rows >= kFewestRowsToAccumulate) {
      const int64_t start = region.start + region.lane * split_.inner;
      return loops_.accumulate({produce(worker, start, region.width), region.step * split_.inner},
                               ceil_div(region.rows - region.lane, region.step), region.width,
                               result);
    }
    reduce_tree(worker, region, result, worker.scratch + tree_offset_);
  }

  // Combining neighbours, with an odd one carried up, puts a power of two on the left of each node.
  void reduce_tree(const Worker& worker, Region region, std::byte* result, std::byte* spare) const {
    if (region.rows <= leaf_rows_) {
      if (split_.inner == 1) return reduce_row(worker, region, result);
      if (is_narrow()) return reduce_narrow_chunk(worker, region, result);
      const std::byte* total = fold_rows(worker, region, region.lane, region.step, result,
                                         worker.scratch + lanes_offset_);
      if (total != result) std::memcpy(result, total, region.width * size_);
      return;
    }
    constexpr int64_t kElementsWorthACheck = 1 << 20;
    if (region.rows * region.width >= kElementsWorthACheck) threads::check_interrupt();
    Region left = region;
    Region right = region;
    left.rows = power_below(region.rows);
    right.start += left.rows * split_.inner;
    right.rows -= left.rows;
    reduce_tree(worker, left, result, spare);
    reduce_tree(worker, right, spare, spare + slot_bytes_);
    combine(result, spare, result, region.width);
  }

  void reduce_row(const Worker& worker, const Region& region, std::byte* result) const {
    std::byte* totals = worker.scratch + lanes_offset_;
    const int64_t chunks = region.rows / kReduceChunk;
    const bool reads_in_place = producer_.is_plain() || factors_;
    const int64_t batch = reads_in_place ? kLeafChunks : kTileBytes / (kReduceChunk * size_);
    for (int64_t done = 0; done < chunks; done += batch) {
      reduce_rows(worker, region.start + done * kReduceChunk, std::min(batch, chunks - done),
                  kReduceChunk, totals + done * size_);
    }
    if (const int64_t rest = region.rows % kReduceChunk; rest != 0) {
      reduce_rows(worker, region.start + chunks * kReduceChunk, 1, rest, totals + chunks * size_);
    }
    merge_parts(totals, nullptr, ceil_div(region.rows, kReduceChunk), 1);
    std::memcpy(result, totals, size_);
  }

  // 64 consecutive rows are one dense stretch with an element for each lane and column.
  void reduce_narrow_chunk(const Worker& worker, const Region& region, std::byte* result) const {
    std::byte* lanes = worker.scratch + lanes_offset_;
    const int64_t wanted_lanes =
        is_order_free_ && producer_.is_plain() && region.width >= kFewestColumnsForFewLanes
            ? kFewLanes
            : kReduceLanes;
    const int64_t lane_count = std::min(region.rows, wanted_lanes);
    const int64_t group = lane_count * region.width;
    const int64_t total = region.rows * region.width;
    const std::byte* partials = produce(worker, region.start, group, lanes);
    int64_t done = group;
    if (producer_.is_plain() && total >= 2 * group) {
      loops_.accumulate({partials, group}, total / group, group, lanes);
      partials = lanes;
      done = total - total % group;
    }
    for (; done < total; done += group) {
      const int64_t count = std::min(group, total - done);
      combine_into({partials}, {produce(worker, region.start + done, count)}, {lanes}, 1, count,
                   group);
      partials = lanes;
    }
    fold_lanes({partials}, {lanes}, 1, lane_count, region.width, result);
  }

  // The fold of the lanes that equal `lane` modulo `step`. Going depth first keeps only a few rows
  // alive. The answer is in `buffer`, or in an argument if it is a single row.
  const std::byte* fold_rows(const Worker& worker, const Region& region, int64_t lane, int64_t step,
                             std::byte* buffer, std::byte* spare) const {
    const auto row = [&](int64_t index, std::byte* into) {
      return produce(worker, region.start + index * split_.inner, region.width, into);
    };
    // A lane's first two rows pair up as one more fold would pair them.
    const bool has_four = lane + 3 * step < region.rows && lane + 4 * step >= region.rows;
    if (has_four && step < kReduceLanes && loops_.combine_four != nullptr && producer_.is_plain()) {
      const SourceRows four[] = {{row(lane, nullptr)},
                                 {row(lane + 2 * step, nullptr)},
                                 {row(lane + step, nullptr)},
                                 {row(lane + 3 * step, nullptr)}};
      loops_.combine_four(four, {buffer}, 1, region.width);
      return buffer;
    }
    if (step == kReduceLanes || lane + step >= region.rows) {
      const std::byte* total = row(lane, buffer);
      if (const int64_t rows = ceil_div(region.rows - lane, kReduceLanes);
          rows > 2 && producer_.is_plain()) {
        loops_.accumulate({total, kReduceLanes * split_.inner}, rows, region.width, buffer);
        return buffer;
      }
      for (int64_t next = lane + kReduceLanes; next < region.rows; next += kReduceLanes) {
        combine(total, row(next, spare), buffer, region.width);
        total = buffer;
      }
      return total;
    }
    const std::byte* lower = fold_rows(worker, region, lane, 2 * step, buffer, spare);
    const std::byte* upper =
        fold_rows(worker, region, lane + step, 2 * step, spare, spare + slot_bytes_);
    combine(lower, upper, buffer, region.width);
    return buffer;
  }

  void merge_parts(std::byte* results, std::byte* /*bests*/, int64_t parts,
                   int64_t width) const override {
    combine_pairwise(loops_, results, parts, width, width * size_);
  }

  std::optional<std::array<size_t, 2>> factors_;  // Of a dot product, which needs no producer.
  bool is_order_free_;
  bool squares_;
  int64_t leaf_rows_;
  int64_t slot_bytes_;  // One row of a strip.
  int64_t lanes_offset_ = 0;
  int64_t tree_offset_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> prepare_value_reduction(const ReduceSpec& spec, const Target& target) {
  return std::make_unique<ValueReduction>(spec, ValueReduction::value_to_read(spec), target);
}

}  // namespace mind::cpu
