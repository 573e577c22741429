#include "plan/tiling.h"

#include <algorithm>
#include <numeric>

#include "base/memory.h"

namespace mind::plan {
namespace {

constexpr size_t kMostStages = 24;

// A run starts at a step with an argument of over an eighth of the cache. A tile aims to fill a
// third of it, and a product's weights may take a quarter.
constexpr int64_t kLargeArgumentsPerCache = 8;
constexpr int64_t kTilesPerCache = 3;
constexpr int64_t kWeightsPerCache = 4;

// A product reads all of its weights for each tile, and packs them again unless they are constant.
// So a tile needs this many of its rows in a cache of this size, and fewer in a smaller one.
constexpr int64_t kFewestProductRows = 48;
constexpr int64_t kFewestRowsToRepack = 256;
constexpr int64_t kReferenceCacheBytes = int64_t{1} << 20;

// A tile's rows are rounded to whole vectors, or to whole register tiles of 6 or 8 rows.
constexpr int64_t kVectorRows = 16;
constexpr int64_t kProductRowUnit = 24;
// Uneven tiles may leave threads idle for one row in this many.
constexpr int64_t kRowsPerIdleRow = 16;

// A tile would use only a part of each cache line that it fetched.
bool is_transposed(const RowAccess& access) {
  const int64_t stride = std::abs(access.stride);
  return stride != 0 && stride < kAlignment && access.end - access.lowest > kAlignment;
}

bool has_polynomial(const RowWiseSpec& spec) {
  const auto* map = std::get_if<MapSpec>(&spec);
  return map != nullptr && std::ranges::any_of(map->code, [](const Instruction& instruction) {
           return is_polynomial(instruction.op);
         });
}

bool overlap(const Buffer& a, const Buffer& b) {
  return a.is_in_arena() && b.is_in_arena() && a.offset < b.offset + b.bytes &&
         b.offset < a.offset + a.bytes;
}

}  // namespace

// Grows by one step at a time.
class Tiler::Run {
 public:
  Run(const Tiler& tiler, size_t first_step)
      : tiler_(tiler), plan_(tiler.plan_), options_(tiler.options_), first_step_(first_step) {
    uses_.reserve(kMostStages);
  }

  size_t step_count() const { return step_count_; }

  // False if the next step cannot join. The run must then be thrown away.
  bool grow() {
    const Step& step = plan_.steps[first_step_ + step_count_];
    const RowWise* const stage = tiler_.row_wise(step);
    if (stage == nullptr) return false;
    const RowStructure& structure = stage->structure;
    const auto arguments = plan_.arguments_of(step);
    MIND_CHECK(structure.accesses.size() == arguments.size());
    rows_ = std::gcd(rows_, structure.rows);
    bool is_linked = step_count_ == 0;
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (is_transposed(structure.accesses[i])) return false;
      const size_t known = uses_.size();
      is_linked |= note_use(arguments[i], structure.accesses[i]);
      // Between a product and a polynomial, a new stream from memory is prefetched too late.
      const bool is_new_stream =
          uses_.size() > known && uses_.back().is_by_rows && !uses_.back().is_written;
      if (is_new_stream && has_product_ && has_polynomial(stage->spec)) return false;
    }
    if (!note_product(stage->spec, arguments, structure)) return false;
    ++step_count_;
    const auto is_in_order = [](const Use& use) { return use.is_by_rows || !use.is_written; };
    return is_linked && rows_ > 1 && std::ranges::all_of(uses_, is_in_order);
  }

  // 0 if tiles would give a wrong result or a slower one.
  int64_t choose_tile_rows() const {
    int64_t bytes = 0;
    for (const Use& use : uses_) bytes += use.is_by_rows ? buffer_of(use).bytes : 0;
    if (bytes <= options_.cache_bytes || has_clash()) return 0;
    const int64_t row_bytes = ceil_div(bytes, rows_);
    const int64_t fewest_rows = ceil_div(rows_, most_tiles_);
    const int64_t wanted_bytes = options_.cache_bytes / kTilesPerCache;
    int64_t tile_rows = std::max({wanted_bytes / row_bytes, fewest_rows, int64_t{1}});
    // The tiles are of equal size, and each thread gets the same number.
    const int64_t threads = has_product_
                                ? options_.threads
                                : std::clamp<int64_t>(rows_ / tile_rows, 1, options_.threads);
    const int64_t tiles = std::max<int64_t>(rows_ / tile_rows / threads, 1) * threads;
    const auto suits = [&](int64_t rows) {
      const int64_t idle_rows = round_up(rows_, rows * threads) - rows_;
      return rows >= fewest_rows && rows * row_bytes <= options_.cache_bytes &&
             (threads == 1 || idle_rows <= rows_ / kRowsPerIdleRow);
    };
    tile_rows = ceil_div(rows_, tiles);
    const int64_t rounded = round_up(tile_rows, has_product_ ? kProductRowUnit : kVectorRows);
    if (tile_rows > kVectorRows && suits(rounded)) return rounded;
    return suits(tile_rows) ? tile_rows : 0;
  }

  TiledSpec finish(int64_t tile_rows) && {
    TiledSpec spec{rows_, tile_rows};
    for (Use& use : uses_) {
      if (!is_local(use)) continue;
      use.local_offset = spec.local_bytes;
      spec.local_bytes += round_up(buffer_of(use).bytes / rows_ * tile_rows, kAlignment);
    }
    for (const Step& step : std::span(plan_.steps).subspan(first_step_, step_count_)) {
      const RowWise& whole = *tiler_.row_wise(step);
      const Argument* argument = plan_.arguments_of(step).data();
      for (const RowAccess& access : whole.structure.accesses) {
        std::optional<int64_t> offset =
            std::ranges::find(uses_, argument->buffer, &Use::id)->local_offset;
        if (offset) *offset += argument->byte_offset;
        spec.arguments.push_back({access.extent / rows_ * access.stride, offset});
        ++argument;
      }
      spec.stages.push_back({first_rows(whole.spec, tile_rows, rows_), {}, step.argument_count});
      if (rows_ % tile_rows != 0)
        spec.stages.back().last_tile = first_rows(whole.spec, rows_ % tile_rows, rows_);
    }
    return spec;
  }

 private:
  struct Use {
    BufferId id;
    bool starts_written;
    bool is_written = false;
    bool is_by_rows = true;  // However it is cut, part i touches only part i of the buffer.
    std::optional<int64_t> local_offset;
  };

  const Buffer& buffer_of(const Use& use) const { return plan_.buffers[use.id]; }

  // Whether the run already had these rows.
  bool note_use(const Argument& argument, const RowAccess& access) {
    auto use = std::ranges::find(uses_, argument.buffer, &Use::id);
    const bool is_known = use != uses_.end();
    if (!is_known) use = uses_.insert(use, {argument.buffer, access.writes});
    use->is_written |= access.writes;
    use->is_by_rows &= access.stride * access.extent == buffer_of(*use).bytes &&
                       argument.byte_offset + access.lowest >= 0 &&
                       argument.byte_offset + access.end <= access.stride;
    return is_known && use->is_by_rows;
  }

  bool note_product(const RowWiseSpec& spec, std::span<const Argument> arguments,
                    const RowStructure& structure) {
    const auto* matmul = std::get_if<MatMulSpec>(&spec);
    const auto* conv = std::get_if<ConvSpec>(&spec);
    if (matmul == nullptr && conv == nullptr) return true;
    has_product_ = true;
    const bool is_packed = plan_.buffers[arguments[1].buffer].kind == Buffer::Kind::kConstant;
    const RowAccess& weights = structure.accesses[1];
    if (weights.stride != 0) return options_.includes_products && !is_packed;
    const int64_t product_rows =
        matmul != nullptr ? matmul->batch.product() * matmul->m : conv->shapes.output.product(0, 3);
    if (weights.end > options_.cache_bytes / kWeightsPerCache) return false;
    const int64_t fewest = is_packed ? kFewestProductRows : kFewestRowsToRepack;
    const int64_t scaled = ceil_div(fewest * std::min(options_.cache_bytes, kReferenceCacheBytes),
                                    kReferenceCacheBytes);
    most_tiles_ = std::min(most_tiles_, product_rows / scaled);
    return options_.includes_products && most_tiles_ > 1;
  }

  bool is_local(const Use& use) const {
    const Buffer& buffer = buffer_of(use);
    return buffer.is_in_arena() && use.starts_written && buffer.first_step >= first_step_ &&
           buffer.last_step < first_step_ + step_count_;
  }

  // The arena may give a late result the memory of an early operand, which later tiles still need.
  bool has_clash() const {
    for (const Use& written : uses_) {
      if (!written.is_written || is_local(written)) continue;
      for (const Use& other : uses_) {
        const Buffer& a = buffer_of(written);
        const Buffer& b = buffer_of(other);
        if (&other == &written || is_local(other) || !overlap(a, b)) continue;
        if (!other.is_by_rows || a.offset != b.offset || a.bytes != b.bytes) return true;
      }
    }
    return false;
  }

  const Tiler& tiler_;
  const Plan& plan_;
  const TilingOptions& options_;
  size_t first_step_;
  size_t step_count_ = 0;
  std::vector<Use> uses_;
  int64_t rows_ = 0;
  int64_t most_tiles_ = kMaxElements;
  bool has_product_ = false;
};

Tiler::Tiler(const Plan& plan, const TilingOptions& options)
    : plan_(plan),
      options_(options),
      is_jump_target_(plan.steps.size() + 1),
      of_action_(plan.actions.size()) {
  for (const Step& step : plan.steps) {
    std::visit(
        [&](const auto& action) {
          if constexpr (requires { action.target; }) is_jump_target_[action.target] = true;
        },
        step.action);
  }
}

const Tiler::RowWise* Tiler::row_wise(const Step& step) const {
  std::unique_ptr<RowWise>& known = of_action_[step.action_index];
  const auto study = [&]<class Kind>(const Kind& kind) {
    if constexpr (std::is_constructible_v<RowWiseSpec, Kind>) {
      RowWise made{kind};
      made.structure = row_structure(made.spec);
      known = std::make_unique<RowWise>(std::move(made));
    }
  };
  if (known == nullptr) std::visit(study, step.action);
  return known.get();
}

std::optional<TiledSpec> Tiler::run_from(size_t first_step) const {
  const auto is_large = [&](const Argument& argument) {
    return plan_.buffers[argument.buffer].bytes > options_.cache_bytes / kLargeArgumentsPerCache;
  };
  if (std::ranges::none_of(plan_.arguments_of(plan_.steps[first_step]), is_large)) return {};
  const size_t most_steps = std::min(kMostStages, plan_.steps.size() - first_step);
  size_t best_steps = 0;
  int64_t best_tile_rows = 0;
  for (Run run(*this, first_step); run.step_count() < most_steps && run.grow();) {
    if (const int64_t tile_rows = run.step_count() > 1 ? run.choose_tile_rows() : 0) {
      best_steps = run.step_count();
      best_tile_rows = tile_rows;
    }
    if (is_jump_target_[first_step + run.step_count()]) break;
  }
  if (best_steps == 0) return {};
  Run best(*this, first_step);
  while (best.step_count() < best_steps) best.grow();
  return std::move(best).finish(best_tile_rows);
}

}  // namespace mind::plan
