#include "cpu/matmul/product.h"

#include <algorithm>
#include <cstdlib>

#include "base/memory.h"
#include "cpu/dispatch.h"
#include "threads/interrupt.h"

namespace mind::cpu::gemm {
namespace {

// A check is too slow to follow a block that takes under a few microseconds.
void check_interrupt_after(const Block& block) {
  constexpr int64_t kLongBlockProducts = 1 << 18;
  if (block.rows * block.columns * block.depth >= kLongBlockProducts) threads::check_interrupt();
}

// How much of one operand stays in the L1 cache beside the others, and how much in the L2 cache.
constexpr int64_t kSmallBytes = 32 << 10;
constexpr int64_t kCachedBytes = 512 << 10;
// Constant weights above the first size are prefetched, and above the second come from memory.
constexpr int64_t kPrefetchedBytes = kCachedBytes / 4;
constexpr int64_t kUncachedBytes = 2 * kCachedBytes;

// The panels in a block of the right operand. CPUs with wider panels have larger caches.
constexpr int64_t kFewestBlockPanels = 2;
constexpr int64_t kBlockPanels = 8;
constexpr int64_t kLeastLargeBlockBytes = 128 << 10;
// Packing is slow if it takes only a cache line or two from each row.
constexpr int64_t kFewestPackedNarrowPanels = 4;
// Few rows soon finish a block, so a small one loses nothing and leaves room to prefetch the next.
constexpr int64_t kRowsPerBlockPanel = 16;

// How many tiles must use a misaligned operand for a copy to pay. A small one stays in the cache.
constexpr int64_t kUsesToRealign = 4;
constexpr int64_t kUsesToRealignSmall = 8;

// Rows that lie far apart crowd a few sets of the cache. That costs less than packing them while
// there is at most one tile for this many bytes of a panel's row.
constexpr int64_t kPanelBytesPerCachedUse = 4;
constexpr int64_t kPanelBytesPerUncachedUse = 16;

// kSliced takes this many steps across this many panels, for up to this many tiles of rows.
constexpr int64_t kSliceSteps = 16;
constexpr int64_t kSlicePanels = 64;
constexpr int64_t kMostSlicedTiles = 2;

// A GEMV needs this many independent chains to hide the latency of a multiply-add. Fewer matter
// from the depth below.
constexpr int64_t kChainsInFlight = 8;
constexpr int64_t kLeastStallingDepth = 48;
// A GEMV streams its matrix if the rows are misaligned and at least this long.
constexpr int64_t kLongRowBytes = 1024;
constexpr int64_t kStreamedSumBytes = kSmallBytes / 2;
// The vectors of columns in a block of kTransposed. A matrix that comes from memory is read a few
// columns at a time, each from end to end.
constexpr int64_t kCachedTransposedVectors = 64;
constexpr int64_t kUncachedTransposedVectors = 2;

// Packing the left operand costs about one more tile, so it needs many tiles of rows, and more if
// it gives up prefetching the weights.
constexpr int64_t kTilesToPackLeft = 16;
constexpr int64_t kTilesToPackLeftOverPrefetch = 64;
// Each of its elements must also serve many panels, or fewer if its lines crowd a few cache sets.
constexpr int64_t kPanelsToPackLeft = 64;
constexpr int64_t kPanelsToPackCrowdedLeft = 32;
constexpr int64_t kPanelsToPackTransposedLeft = 4;

Finish finish_of_chain(const Finish& whole, Range steps, int64_t step, int64_t column_offset) {
  const bool last = step + kChainLength >= steps.end;
  return {step > steps.begin || whole.add_to_result,
          last && whole.bias ? whole.bias + column_offset : nullptr, last && whole.relu};
}

}  // namespace

Loops loops_of(Isa isa, DType dtype, Form form) {
  MIND_CHECK(dtype != DType::kBool && compute_dtype(dtype) == dtype);
  return dispatch(isa, [&]<Isa kIsa> { return loops<kIsa>(dtype, form); });
}

Isa isa_for_row(Isa isa, DType dtype, int64_t columns) {
  constexpr int64_t kAvx2Bytes = 32;
  const bool is_short =
      isa == Isa::kAvx512 && is_float(dtype) && columns <= kAvx2Bytes / size_of(dtype);
  return is_short && std::ranges::count(kBuiltIsas, Isa::kAvx2) != 0 ? Isa::kAvx2 : isa;
}

// Where a vector is a whole cache line, each load from a misaligned operand touches two.
bool BlockedProduct::minds_alignment(const Use& use, int64_t least_uses) const {
  return loops_.lanes * loops_.element_size >= kAlignment && loops_.form == Form::kMatrix &&
         use.rows >= least_uses * loops_.tile_rows;
}

BlockedProduct::RightMode BlockedProduct::choose_mode(const Use& use) const {
  if (use.packed) return RightMode::kConstant;
  const int64_t size = loops_.element_size;
  const bool single_row = use.rows == 1 && use.left.step_stride == size;
  if (right_.column_stride != size && right_.n > 1) {
    const bool turns = single_row && right_.step_stride == size && loops_.row.transposed;
    return turns ? RightMode::kTransposed : RightMode::kPacked;
  }

  const int64_t panel_bytes = loops_.panel_columns * size;
  const int64_t block_span = std::min(right_.k, kChainLength) * std::abs(right_.step_stride);
  if (loops_.has_narrow_panels && single_row && right_.n > loops_.panel_columns) {
    const bool stalls =
        right_.k >= kLeastStallingDepth && right_.n % (kChainsInFlight * loops_.lanes) != 0;
    if (stalls || right_.k * right_.n * size > kSmallBytes) return RightMode::kStreamed;
  }
  if (minds_alignment(use, kUsesToRealignSmall) && right_.n > loops_.lanes &&
      right_.step_stride % kAlignment != 0) {
    return RightMode::kPacked;
  }
  if (std::abs(right_.step_stride) <= panel_bytes || block_span <= kSmallBytes ||
      loops_.form == Form::kLanewise) {
    return RightMode::kInPlace;
  }
  if (single_row && loops_.row.streamed) {
    const bool crosses_lines =
        right_.step_stride % kAlignment != 0 && right_.n * size >= kLongRowBytes;
    if (crosses_lines || right_.k * right_.n * size > kCachedBytes) return RightMode::kStreamed;
  }
  if (loops_.has_narrow_panels && right_.k * right_.n * size > kCachedBytes &&
      use.columns >= kBlockPanels * loops_.panel_columns) {
    return use.rows <= kMostSlicedTiles * loops_.tile_rows ? RightMode::kSliced
                                                           : RightMode::kPacked;
  }
  const int64_t most_uses = panel_bytes / (block_span <= kCachedBytes ? kPanelBytesPerCachedUse
                                                                      : kPanelBytesPerUncachedUse);
  return use.rows / loops_.tile_rows <= most_uses ? RightMode::kInPlace : RightMode::kPacked;
}

int64_t BlockedProduct::choose_block_columns(const Use& use) const {
  const int64_t size = loops_.element_size;
  if (mode_ == RightMode::kStreamed) return kStreamedSumBytes / size;
  if (mode_ == RightMode::kTransposed) {
    const bool cached = right_.k <= kChainLength || right_.k * right_.n * size <= kCachedBytes;
    return (cached ? kCachedTransposedVectors : kUncachedTransposedVectors) * loops_.lanes;
  }
  const int64_t all = ceil_div(use.columns, loops_.panel_columns);
  const auto evenly = [&](int64_t most) {
    return ceil_div(all, ceil_div(all, most)) * loops_.panel_columns;
  };
  if (mode_ == RightMode::kSliced) return evenly(kSlicePanels);
  const bool small = mode_ != RightMode::kPacked && right_.k * right_.n * size <= kSmallBytes;
  const bool used_once = mode_ == RightMode::kConstant && use.rows <= loops_.tile_rows;
  if (small || used_once) return all * loops_.panel_columns;

  // Weights that come from memory share the cache with the block that is being prefetched.
  if (mode_ == RightMode::kConstant && !loops_.has_narrow_panels && use.rows <= kChainLength &&
      right_.k >= kChainLength && right_.k * right_.n * size > kUncachedBytes) {
    return evenly(ceil_div(kLeastLargeBlockBytes, kChainLength * loops_.panel_columns * size));
  }
  const int64_t largest =
      std::max(kBlockPanels, kLeastLargeBlockBytes / (kChainLength * loops_.panel_columns * size));
  const int64_t least = mode_ == RightMode::kPacked && loops_.has_narrow_panels
                            ? kFewestPackedNarrowPanels
                            : kFewestBlockPanels;
  return evenly(std::clamp(use.rows / kRowsPerBlockPanel, least, largest) *
                (kChainLength / std::min(right_.k, kChainLength)));
}

bool BlockedProduct::should_pack_left(const Use& use) const {
  const int64_t size = loops_.element_size;
  const int64_t least_rows =
      (looks_ahead_ ? kTilesToPackLeftOverPrefetch : kTilesToPackLeft) * loops_.tile_rows;
  if (!loops_.has_narrow_panels || mode_ >= RightMode::kSliced || use.rows < least_rows) {
    return false;
  }
  const int64_t panels = use.columns / loops_.panel_columns;
  if (use.left.step_stride == size) {
    const bool is_crowded = use.left.row_stride % kCacheWay == 0;
    return right_.k > kChainLength &&
           panels >= (is_crowded ? kPanelsToPackCrowdedLeft : kPanelsToPackLeft);
  }
  return use.left.row_stride == size && right_.k * std::abs(use.left.step_stride) > kSmallBytes &&
         panels >= kPanelsToPackTransposedLeft;
}

BlockedProduct::BlockedProduct(const Loops& loops, const RightShape& right, const Use& use)
    : loops_(loops),
      right_(right),
      mode_(choose_mode(use)),
      block_columns_(choose_block_columns(use)) {
  looks_ahead_ =
      mode_ == RightMode::kConstant && right.k * right.n * loops.element_size > kPrefetchedBytes;
  realigns_ = mode_ == RightMode::kInPlace && minds_alignment(use, kUsesToRealign) &&
              right.k * right.n * loops.element_size > kSmallBytes && right.n > loops.lanes;
  const int64_t depth = std::min(right.k, kChainLength);
  if (mode_ >= RightMode::kStreamed) {
    scratch_bytes_ =
        packed_bytes(loops, 1, round_up(std::min(block_columns_, use.columns), 2 * loops.lanes));
  } else if (mode_ == RightMode::kSliced) {
    scratch_bytes_ = packed_bytes(loops, depth, loops.panel_columns) +
                     use.rows * odd_lines(block_columns_ * loops.element_size);
  } else if (mode_ == RightMode::kPacked || realigns_) {
    scratch_bytes_ = packed_bytes(loops, depth, std::min(block_columns_, use.columns));
  } else if (mode_ == RightMode::kInPlace && !loops.reads_exactly && right.n % loops.lanes != 0) {
    scratch_bytes_ = packed_bytes(loops, depth, loops.panel_columns);
  }
  scratch_bytes_ = round_up(scratch_bytes_, kAlignment);
  if (should_pack_left(use)) {
    left_stride_ = odd_lines(depth * loops.element_size);
    left_offset_ = scratch_bytes_;
    scratch_bytes_ += std::min(use.rows, kRevisitedRows) * left_stride_;
  }
}

[[gnu::always_inline]] inline Right BlockedProduct::find_right(const std::byte* right,
                                                               Range columns, Range steps,
                                                               std::byte* scratch) const {
  const int64_t size = loops_.element_size;
  const int64_t panel_bytes = loops_.panel_columns * size;
  const int64_t depth = steps.size();
  const int64_t tail = columns.size() & (loops_.panel_columns - 1);
  const int64_t whole_bytes = (columns.size() - tail) * size;
  const int64_t tail_bytes = packed_bytes(loops_, 1, tail);
  const auto packed_at = [&](const std::byte* data) -> Right {
    return {data,   depth * panel_bytes, panel_bytes, data + depth * whole_bytes, tail_bytes,
            nullptr};
  };
  if (mode_ == RightMode::kConstant) {
    return packed_at(right + packed_bytes(loops_, steps.begin, right_.n) +
                     depth * columns.begin * size);
  }
  const int64_t step = right_.step_stride;
  const std::byte* corner = right + steps.begin * step + columns.begin * right_.column_stride;
  if (mode_ == RightMode::kPacked ||
      (realigns_ && (reinterpret_cast<intptr_t>(corner) | step) % kAlignment != 0)) {
    pack_block(loops_, {corner, step, right_.column_stride}, depth, columns.size(), scratch);
    return packed_at(scratch);
  }
  if (loops_.reads_exactly || tail * size == tail_bytes) {
    return {corner, panel_bytes, step, corner + whole_bytes, step, nullptr};
  }
  pack_block(loops_, {corner + whole_bytes, step, size}, depth, tail, scratch);
  return {corner, panel_bytes, step, scratch, tail_bytes, nullptr};
}

[[gnu::always_inline]] inline Block BlockedProduct::find_block(const Operands& operands,
                                                               int64_t rows, Range columns,
                                                               Range chain, Range steps,
                                                               std::byte* scratch) const {
  const int64_t offset = columns.begin * loops_.element_size;
  Block block;  // Filled one by one: a braced list would clear it first, which is slow.
  block.rows = rows;
  block.columns = columns.size();
  block.depth = chain.size();
  block.left = operands.left;
  block.left.data += chain.begin * block.left.step_stride;
  if (block.left.steps) block.left.steps += chain.begin;
  if (loops_.form == Form::kLanewise) block.left.data += offset;
  block.right = find_right(operands.right, columns, chain, scratch);
  block.result = {operands.result.data + offset, operands.result.stride};
  block.finish = finish_of_chain(operands.finish, steps, chain.begin, offset);
  block.needed_next = nullptr;
  block.needed_next_bytes = 0;
  block.earlier = {};
  return block;
}

void BlockedProduct::run_with_packed_left(const Operands& operands, int64_t rows, Range columns,
                                          Range steps, std::byte* scratch) const {
  const Left& left = operands.left;
  const StridedRows copy = {scratch + left_offset_, left_stride_};
  for (int64_t step = steps.begin; step < steps.end; step += kChainLength) {
    const Range chain = {step, std::min(step + kChainLength, steps.end)};
    loops_.copy({left.data + step * left.step_stride, left.row_stride, left.step_stride}, rows,
                chain.size(), copy, RowEnd::kPadded);
    for (int64_t column = columns.begin; column < columns.end; column += block_columns_) {
      const Range part = {column, std::min(column + block_columns_, columns.end)};
      Block block = find_block(operands, rows, part, chain, steps, scratch);
      block.left = {copy.data, copy.stride, loops_.element_size};
      loops_.multiply(block);
      check_interrupt_after(block);
    }
  }
}

// Going down a whole panel would read one cache line from each of many pages. So the tiles take a
// few steps across all the panels, and keep their partial sums in scratch memory.
void BlockedProduct::multiply_in_slices(Block block, std::byte* scratch) const {
  const int64_t size = loops_.element_size;
  const int64_t whole = block.columns & -loops_.panel_columns;
  const StridedRows sums = {scratch + packed_bytes(loops_, block.depth, loops_.panel_columns),
                            odd_lines(block_columns_ * size)};
  Block slice = block;
  slice.columns = whole;
  slice.result = sums;
  slice.finish = {};
  for (int64_t step = 0; step < block.depth; step += kSliceSteps) {
    slice.depth = std::min(kSliceSteps, block.depth - step);
    if (step + kSliceSteps >= block.depth) {
      slice.result = block.result;
      slice.finish = block.finish;
    }
    loops_.multiply(slice);
    slice.earlier = sums;
    slice.left.data += kSliceSteps * block.left.step_stride;
    if (slice.left.steps) slice.left.steps += kSliceSteps;
    slice.right.data += kSliceSteps * block.right.step_stride;
  }
  block.columns -= whole;
  block.result.data += whole * size;
  if (block.finish.bias) block.finish.bias += whole * size;
  loops_.multiply(block);
}

void BlockedProduct::run(const Operands& operands, int64_t rows, Range columns, Range steps,
                         std::byte* scratch) const {
  if (mode_ >= RightMode::kStreamed) return run_single_row(operands, columns, steps, scratch);
  if (left_stride_ > 0) {
    for (Operands part = operands; rows > 0; rows -= kRevisitedRows) {
      run_with_packed_left(part, std::min(rows, kRevisitedRows), columns, steps, scratch);
      part.left.data += kRevisitedRows * part.left.row_stride;
      part.result.data += kRevisitedRows * part.result.stride;
    }
    return;
  }
  for (int64_t column = columns.begin; column < columns.end; column += block_columns_) {
    const Range part = {column, std::min(column + block_columns_, columns.end)};
    for (int64_t step = steps.begin; step < steps.end; step += kChainLength) {
      const Range chain = {step, std::min(step + kChainLength, steps.end)};
      const bool last = chain.end == steps.end;
      Block block = find_block(operands, rows, part, chain, steps, scratch);
      if (mode_ == RightMode::kSliced) {
        multiply_in_slices(block, scratch);
        continue;
      }
      if (looks_ahead_ && !(last && part.end == columns.end)) {
        const int64_t first = last ? steps.begin : chain.end;
        const Range next_chain = {first, std::min(first + kChainLength, steps.end)};
        const Range next =
            last ? Range{part.end, std::min(part.end + block_columns_, columns.end)} : part;
        block.needed_next = find_right(operands.right, next, next_chain, scratch).data;
        block.needed_next_bytes = packed_bytes(loops_, next_chain.size(), next.size());
      }
      loops_.multiply(block);
      check_interrupt_after(block);
    }
  }
}

std::optional<BlockedProduct::Whole> BlockedProduct::as_one_block(const Use& use) const {
  if (right_.k > kChainLength || block_columns_ < right_.n || scratch_bytes() > 0) return {};
  const int64_t size = loops_.element_size;
  const int64_t tail = right_.n % loops_.panel_columns;
  const int64_t panel_bytes = loops_.panel_columns * size;
  const bool packed = mode_ == RightMode::kConstant;
  const int64_t depth = packed ? right_.k : 1;
  const Right right = {
      .panel_stride = depth * panel_bytes,
      .step_stride = packed ? panel_bytes : right_.step_stride,
      .tail_step_stride = packed ? packed_bytes(loops_, 1, tail) : right_.step_stride};
  return Whole{{.rows = use.rows,
                .columns = right_.n,
                .depth = right_.k,
                .left = use.left,
                .right = right,
                .result = {.stride = right_.n * size}},
               depth * (right_.n - tail) * size};
}

void BlockedProduct::run_single_row(const Operands& operands, Range columns, Range steps,
                                    std::byte* scratch) const {
  const int64_t size = loops_.element_size;
  const RowLoop loop = mode_ == RightMode::kStreamed ? loops_.row.streamed : loops_.row.transposed;
  for (int64_t column = columns.begin; column < columns.end; column += block_columns_) {
    const int64_t count = std::min(block_columns_, columns.end - column);
    const std::byte* right = operands.right + column * right_.column_stride;
    for (int64_t step = steps.begin; step < steps.end; step += kChainLength) {
      loop(operands.left.data + step * size,
           {right + step * right_.step_stride, right_.step_stride, right_.column_stride},
           std::min(kChainLength, steps.end - step), count, scratch);
      loops_.add_up(scratch, 1, 1, count, {operands.result.data + column * size, 0},
                    finish_of_chain(operands.finish, steps, step, column * size));
    }
  }
}

std::string BlockedProduct::describe() const {
  constexpr std::string_view kModes[] = {"packed once", "packed",   "in place",
                                         "sliced",      "streamed", "turned in registers"};
  return cat("tiles ", loops_.tile_rows, "x", loops_.panel_columns, ", blocks ",
             std::min(right_.k, kChainLength), "x", std::min(right_.n, block_columns_), " ",
             kModes[static_cast<int>(mode_)], realigns_ ? " if aligned" : "",
             left_stride_ > 0 ? ", left packed" : "");
}

}  // namespace mind::cpu::gemm
