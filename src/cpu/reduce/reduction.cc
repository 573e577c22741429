#include "cpu/reduce/reduction.h"

#include <bit>
#include <cstring>

#include "cpu/dispatch.h"
#include "threads/interrupt.h"

namespace mind::cpu {

ReduceLoops reduce_loops(Isa isa, ReduceKind kind, DType dtype) {
  MIND_CHECK(compute_dtype(dtype) == dtype && (dtype != DType::kBool || picks_element(kind)));
  return dispatch(isa, [&]<Isa kIsa> { return reduce_loops<kIsa>(kind, dtype); });
}

std::optional<Layout> split_off(Layout& layout, int64_t count) {
  Layout taken;
  while (count > 1) {
    const int64_t extent = std::min(layout.shape.back(), count);
    if (layout.shape.back() % extent != 0 || count % extent != 0) return {};
    taken = {taken.shape.inserted(0, extent), taken.strides.inserted(0, layout.strides.back())};
    count /= extent;
    layout.shape.back() /= extent;
    layout.strides.back() *= extent;
    if (layout.shape.back() > 1) continue;
    layout.shape.pop_back();
    layout.strides.pop_back();
  }
  return taken;
}

void combine_pairwise(const ReduceLoops& loops, std::byte* rows, int64_t count, int64_t width,
                      int64_t row_bytes) {
  for (; count > 1; count = ceil_div(count, 2)) {
    loops.combine({rows, 2 * width}, {rows + row_bytes, 2 * width}, {rows, width}, count / 2,
                  width);
    if (count % 2 != 0) {
      std::memcpy(rows + count / 2 * row_bytes, rows + (count - 1) * row_bytes, row_bytes);
    }
  }
}

template <>
std::unique_ptr<Kernel> prepare(const ReduceSpec& spec, const Target& target,
                                const ConstantWeights& /*weights*/) {
  const auto [outer, extent, inner] = spec.split;
  MIND_CHECK(spec.producer.count > 0 && spec.producer.count == outer * extent * inner);
  if (gives_index(spec.kind)) return prepare_arg_reduction(spec, target);
  if (auto pooling = prepare_window_reduction(spec, target)) return pooling;
  if (auto reordered = prepare_reordered_reduction(spec, target)) return reordered;
  if (auto columns = prepare_column_reduction(spec, target)) return columns;
  return prepare_value_reduction(spec, target);
}

Reduction::Reduction(const ReduceSpec& spec, uint16_t value, DType dtype, const Target& target)
    : split_(spec.split),
      size_(size_of(dtype)),
      loops_(reduce_loops(target.isa, spec.kind, dtype)),
      copy_plane_(plane_loops(target.isa).copy(size_of(dtype))),
      producer_(spec.producer, value, dtype, target),
      strip_width_(split_.inner),
      part_rows_(split_.extent),
      short_extent_(gives_index(spec.kind) || (picks_element(spec.kind) && is_integer(dtype))
                        ? kReduceLanes
                        : kShortRow),
      result_argument_(spec.producer.inputs.size() + spec.producer.outputs.size()),
      result_size_(gives_index(spec.kind) ? size_of(DType::kI64) : size_) {
  const auto [outer, extent, inner] = split_;
  constexpr double kNanosecondsPerSlab = 1;
  const double nanoseconds =
      producer_.nanoseconds() * spec.producer.count + kNanosecondsPerSlab * outer;
  threads_ = threads_for(nanoseconds, spec.producer.count, target);
  if (extent <= kReduceChunk && extent * inner * size_ <= kTileBytes) {
    tile_slabs_ = std::min(outer, kTileBytes / (extent * inner * size_));
    constexpr int64_t kVectorLanes = 16;  // A tile's rows make whole vectors when transposed.
    if (tile_slabs_ > kVectorLanes && tile_slabs_ < outer) tile_slabs_ &= -kVectorLanes;
    threads_ = static_cast<int>(std::min<int64_t>(threads_, ceil_div(outer, tile_slabs_)));
  } else {
    cut_slabs(gives_index(spec.kind));
  }
  scratch_.add(producer_.scratch_bytes());
  if (!producer_.is_plain()) {
    const int64_t bytes = std::max(kTileBytes, is_narrow() ? kReduceLanes * inner * size_ : 0);
    values_offset_ = scratch_.add(std::min(bytes, spec.producer.count * size_));
  }
}

void Reduction::cut_slabs(bool gives_positions) {
  constexpr int64_t kMostLaneParts = 16;
  constexpr int64_t kFewestRowsToShareLanes = 4 * kReduceLanes;
  const auto [outer, extent, inner] = split_;
  const int64_t wanted = threads_ == 1 ? 1 : ceil_div(threads_ * kTasksPerThread, outer);
  const int64_t chunks = ceil_div(extent, kReduceChunk);
  if (!is_narrow()) {
    constexpr int64_t kStripBytes = 8192;
    strips_ = ceil_div(inner * size_, kStripBytes);
    // Threads that take whole rows in turn stream better than those that each take part of a row.
    parts_are_lanes_ = !gives_positions && chunks == 1 && extent >= kFewestRowsToShareLanes &&
                       outer * strips_ < threads_ && threads_ <= kMostLaneParts;
    if (!parts_are_lanes_ && outer * strips_ * chunks < threads_ * kTasksPerThread) {
      const int64_t fair = round_up(strips_, ceil_div(threads_, outer * chunks));
      strips_ = std::min(fair, inner * size_ / kNarrowRowBytes);
    }
    strip_width_ = std::min(inner, round_up(ceil_div(inner, strips_), kAlignment / size_));
    strips_ = ceil_div(inner, strip_width_);
  }
  // A power of two of chunks is a subtree of the pairwise order, wherever it starts.
  const int64_t parts = ceil_div(wanted, strips_);
  if (parts > 1) {
    part_rows_ =
        kReduceChunk * static_cast<int64_t>(std::bit_floor<uint64_t>(ceil_div(chunks, parts)));
  }
  constexpr int64_t kMostTrackedRows = int64_t{1} << 31;  // Rows may be counted in 32 bits.
  if (gives_positions) part_rows_ = std::min(part_rows_, kMostTrackedRows);
  parts_ = ceil_div(extent, part_rows_);
  if (parts_are_lanes_) {
    parts_ = std::min(kMostLaneParts, static_cast<int64_t>(std::bit_ceil<uint64_t>(parts)));
  }
  threads_ = static_cast<int>(std::min<int64_t>(threads_, outer * strips_ * parts_));
  if (parts_ == 1) return;
  ScratchLayout shared;
  shared.add(parts_ * outer * inner * result_size_);
  bests_offset_ = shared.add(gives_positions ? parts_ * outer * inner * size_ : 0);
  parts_bytes_ = shared.size();
}

std::string Reduction::strategy() const {
  if (tile_slabs_ != 0)
    return cat("tiles of ", tile_slabs_, "x", split_.extent, "x", split_.inner,
               producer_.strategy());
  return cat("regions of ", std::min(part_rows_, split_.extent), "x", strip_width_,
             producer_.strategy());
}

void Reduction::run(const KernelCall& call) const {
  tile_slabs_ != 0 ? run_tiles(call) : run_regions(call);
}

Reduction::Worker Reduction::start_worker(const KernelCall& call, int worker) const {
  std::byte* scratch = call.scratch + parts_bytes_ + worker * scratch_.size();
  producer_.start(call.arguments, scratch);
  return {call.arguments, scratch, 0};
}

constexpr int64_t kPiecesBetweenChecks = 64;  // Of tiles or regions.

void Reduction::run_tiles(const KernelCall& call) const {
  const int64_t slab = split_.extent * split_.inner;
  for_ranges(threads_, split_.outer, tile_slabs_, [&](int64_t first, int64_t last, int index) {
    Worker worker = start_worker(call, index);
    worker.horizon = last * slab;
    for (int64_t done = 1; first < last; first += tile_slabs_, ++done) {
      if (done % kPiecesBetweenChecks == 0) threads::check_interrupt();
      const int64_t count = std::min(tile_slabs_, last - first);
      reduce_tile(worker, first * slab, count,
                  call.arguments[result_argument_] + first * split_.inner * result_size_);
    }
  });
}

void Reduction::run_regions(const KernelCall& call) const {
  const int64_t extent = split_.extent;
  const int64_t inner = split_.inner;
  const int64_t result_count = split_.outer * inner;
  std::byte* const result = call.arguments[result_argument_];
  std::byte* const results = parts_ == 1 ? result : call.scratch;
  std::byte* const bests = parts_ == 1 ? nullptr : call.scratch + bests_offset_;
  const int64_t regions = split_.outer * parts_ * strips_;
  for_ranges(threads_, regions, 1, [&](int64_t first, int64_t last, int index) {
    Worker worker = start_worker(call, index);
    for (int64_t next = first; next < last; ++next) {
      if ((next + 1) % kPiecesBetweenChecks == 0) threads::check_interrupt();
      const int64_t slab = next / strips_ / parts_;
      const int64_t part = next / strips_ % parts_;
      const int64_t column = next % strips_ * strip_width_;
      const int64_t row = parts_are_lanes_ ? 0 : part * part_rows_;
      Region region = {(slab * extent + row) * inner + column, row,
                       std::min(part_rows_, extent - row), std::min(strip_width_, inner - column)};
      // The part's bits are reversed, so that neighbouring parts are those that the fold pairs.
      for (; parts_are_lanes_ && region.step < parts_; region.step *= 2) {
        region.lane = 2 * region.lane + part / region.step % 2;
      }
      if (is_narrow()) {
        worker.horizon = parts_ == 1 ? last * extent * inner : region.start + region.rows * inner;
      }
      const int64_t at = part * result_count + slab * inner + column;
      reduce_region(worker, region, results + at * result_size_,
                    bests == nullptr ? nullptr : bests + at * size_);
    }
  });
  if (parts_ == 1) return;
  merge_parts(results, bests, parts_, result_count);
  std::memcpy(result, results, result_count * result_size_);
}

}  // namespace mind::cpu
