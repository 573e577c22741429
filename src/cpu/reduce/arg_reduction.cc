// Argmin and argmax: the first NaN, or else the first of the best values.
#include <cstring>

#include "cpu/reduce/reduction.h"

namespace mind::cpu {
namespace {

template <class T>
class ArgReduction final : public Reduction {
 public:
  ArgReduction(const ReduceSpec& spec, const Target& target)
      : Reduction(spec, spec.value, dtype_of<T>(), target),
        is_max_(spec.kind == ReduceKind::kArgMax) {
    int64_t tracked = strip_width_;
    if (tile_slabs_ != 0) {
      tracked *= tile_slabs_;
      regroups_ = split_.inner == 1 ? transposes_tiles() : is_narrow() && tile_slabs_ > 1;
      if (regroups_) regrouped_offset_ = scratch_.add(tracked * split_.extent * size_);
    }
    if (split_.inner > 1) tracked = std::max(tracked, std::min(kLongRow, spec.producer.count));
    best_offset_ = scratch_.add(tracked * size_);
    best_rows_offset_ = scratch_.add(tracked * size_);
  }

 private:
  using Row = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  static constexpr int64_t kTile = kTileBytes / sizeof(T);
  // Narrow rows are tracked several at a time, as one row of up to this length.
  static constexpr int64_t kLongRow = 256;

  struct Candidate {
    T value;
    int64_t position;
  };

  bool beats(Candidate a, Candidate b) const {
    const bool a_is_nan = a.value != a.value;
    const bool b_is_nan = b.value != b.value;
    if (a.value == b.value || (a_is_nan && b_is_nan)) return a.position < b.position;
    return a_is_nan || (is_max_ ? a.value > b.value : a.value < b.value);
  }

  void track(const Worker& worker, SourceRows source, int64_t first_row, int64_t rows,
             int64_t width) const {
    loops_.track(source, first_row, rows, width, worker.scratch + best_offset_,
                 worker.scratch + best_rows_offset_);
  }

  // Writes what was tracked in `group` rows side by side.
  void finish(const Worker& worker, const Region& region, int64_t group, std::byte* result,
              std::byte* best) const {
    const T* values = reinterpret_cast<const T*>(worker.scratch + best_offset_);
    const Row* rows = reinterpret_cast<const Row*>(worker.scratch + best_rows_offset_);
    auto* positions = reinterpret_cast<int64_t*>(result);
    const int64_t width = region.width;
    const int64_t first_row = region.first_row;
    if (group == 1) {
      for (int64_t i = 0; i < width; ++i) positions[i] = first_row + static_cast<int64_t>(rows[i]);
      if (best != nullptr) std::memcpy(best, values, width * sizeof(T));
      return;
    }
    for (int64_t column = 0; column < width; ++column) {
      const auto candidate = [&](int64_t member) {
        const int64_t i = member * width + column;
        return Candidate{values[i], first_row + static_cast<int64_t>(rows[i]) * group + member};
      };
      Candidate leader = candidate(0);
      for (int64_t member = 1; member < group; ++member) {
        if (beats(candidate(member), leader)) leader = candidate(member);
      }
      positions[column] = leader.position;
      if (best != nullptr) reinterpret_cast<T*>(best)[column] = leader.value;
    }
  }

  void reduce_tile(const Worker& worker, int64_t start, int64_t count,
                   std::byte* result) const override {
    const int64_t extent = split_.extent;
    const int64_t inner = split_.inner;
    const int64_t slab_bytes = extent * inner * size_;
    const std::byte* values = produce(worker, start, count * extent * inner);
    if (regroups_) {
      track(worker, regroup(worker, values, count), 0, extent, count * inner);
      finish(worker, {0, 0, extent, count * inner}, 1, result, nullptr);
    } else if (inner == 1) {
      std::byte* best = worker.scratch + best_offset_;
      loops_.reduce_rows(values, count, extent, best);
      for (int64_t i = 0; i < count; ++i) {
        reinterpret_cast<int64_t*>(result)[i] =
            loops_.find(values + i * slab_bytes, extent, best + i * size_);
      }
    } else {
      for (int64_t i = 0; i < count; ++i) {
        track(worker, {values + i * slab_bytes, inner}, 0, extent, inner);
        finish(worker, {0, 0, extent, inner}, 1, result + i * inner * sizeof(int64_t), nullptr);
      }
    }
  }

  // [count, extent, inner] becomes [extent, count, inner], whose rows fill whole vectors.
  SourceRows regroup(const Worker& worker, const std::byte* values, int64_t count) const {
    const int64_t extent = split_.extent;
    const int64_t inner = split_.inner;
    std::byte* regrouped = worker.scratch + regrouped_offset_;
    if (inner == 1) {
      copy_plane_(values, regrouped, {extent, count, 1, extent, count});
      return {regrouped, count};
    }
    for (int64_t row = 0; row < extent; ++row) {
      copy_plane_(values + row * inner * size_, regrouped + row * count * inner * size_,
                  {count, inner, extent * inner, 1, inner});
    }
    return {regrouped, count * inner};
  }

  void reduce_region(const Worker& worker, const Region& region, std::byte* result,
                     std::byte* best) const override {
    if (split_.inner == 1) return search_row(worker, region, result, best);
    int64_t group = 1;
    if (is_narrow()) {
      group = std::max<int64_t>(std::min(kLongRow / region.width, region.rows / 32), 1);
      track_narrow(worker, region, group * region.width);
    } else {
      const int64_t band = producer_.is_plain() ? 8 : 1;
      for (int64_t row = 0; row < region.rows; row += band) {
        const std::byte* values = produce(worker, region.start + row * split_.inner, region.width);
        track(worker, {values, split_.inner}, row, std::min(band, region.rows - row), region.width);
      }
    }
    finish(worker, region, group, result, best);
  }

  // Reads the region as rows of `length`, the last of which may be short.
  void track_narrow(const Worker& worker, const Region& region, int64_t length) const {
    const int64_t total = region.rows * region.width;
    constexpr int64_t kMostBandRows = 16;
    const int64_t band = std::min(kTile / length, kMostBandRows);
    const int64_t whole = total / length;
    for (int64_t row = 0; row < whole; row += band) {
      const int64_t rows = std::min(band, whole - row);
      track(worker, {produce(worker, region.start + row * length, rows * length), length}, row,
            rows, length);
    }
    if (const int64_t rest = total % length; rest != 0) {
      track(worker, {produce(worker, region.start + whole * length, rest)}, whole, 1, rest);
    }
  }

  // Only a stretch that holds a new best value is read a second time.
  void search_row(const Worker& worker, const Region& region, std::byte* result,
                  std::byte* best) const {
    Candidate leader = {};
    for (int64_t done = 0; done < region.rows; done += kTile) {
      const int64_t count = std::min(kTile, region.rows - done);
      const std::byte* values = produce(worker, region.start + done, count);
      Candidate challenger = {{}, region.first_row + done};
      auto* value = reinterpret_cast<std::byte*>(&challenger.value);
      loops_.reduce_rows(values, 1, count, value);
      if (done != 0 && !beats(challenger, leader)) continue;
      challenger.position += loops_.find(values, count, value);
      leader = challenger;
    }
    *reinterpret_cast<int64_t*>(result) = leader.position;
    if (best != nullptr) *reinterpret_cast<T*>(best) = leader.value;
  }

  void merge_parts(std::byte* results, std::byte* bests, int64_t parts,
                   int64_t width) const override {
    auto* positions = reinterpret_cast<int64_t*>(results);
    T* values = reinterpret_cast<T*>(bests);
    for (int64_t part = 1; part < parts; ++part) {
      for (int64_t i = 0, other = part * width; i < width; ++i, ++other) {
        if (!beats({values[other], positions[other]}, {values[i], positions[i]})) continue;
        values[i] = values[other];
        positions[i] = positions[other];
      }
    }
  }

  bool is_max_;
  bool regroups_ = false;
  int64_t regrouped_offset_ = 0;
  int64_t best_offset_;
  int64_t best_rows_offset_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_arg_reduction(const ReduceSpec& spec, const Target& target) {
  switch (spec.producer.code[spec.value].dtype) {
    case DType::kU32: return std::make_unique<ArgReduction<uint32_t>>(spec, target);
    case DType::kU64: return std::make_unique<ArgReduction<uint64_t>>(spec, target);
    case DType::kI64: return std::make_unique<ArgReduction<int64_t>>(spec, target);
    case DType::kF32: return std::make_unique<ArgReduction<float>>(spec, target);
    case DType::kF64: return std::make_unique<ArgReduction<double>>(spec, target);
    // A bool is widened, because a lane of one byte could not count rows.
    default: return std::make_unique<ArgReduction<int32_t>>(spec, target);
  }
}

}  // namespace mind::cpu
