// One thread's share of a matrix product, cut into blocks that fit the caches. Matmul, conv and
// the filter gradient differ only in how they describe their operands to it.
#pragma once

#include <optional>
#include <string>

#include "base/memory.h"
#include "cpu/matmul/packing.h"

namespace mind::cpu::gemm {

// Each chain adds to the results again. This many rows of them stay in the last-level cache.
inline constexpr int64_t kRevisitedRows = 1536;

// Rounds a row up to an odd number of cache lines, so that rows fall into different cache sets.
inline int64_t odd_lines(int64_t bytes) { return round_up(bytes, kAlignment) | kAlignment; }

Loops loops_of(Isa isa, DType dtype, Form form = Form::kMatrix);

// AVX2 in place of AVX-512 where a row fills only half a vector, as its loads are cheaper.
Isa isa_for_row(Isa isa, DType dtype, int64_t columns);

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// The operands of `BlockedProduct::run`. `left` and `result` start at the first row that is wanted,
// and all of them at column 0 and step 0.
struct Operands {
  Left left;
  const std::byte* right;
  StridedRows result;
  Finish finish;
};

class BlockedProduct {
 public:
  // What the largest call looks like.
  struct Use {
    int64_t rows = 0;
    int64_t columns = 0;
    Left left = {};  // For its strides, which are 0 if tables take their place.
    bool packed = false;
  };

  BlockedProduct() = default;
  BlockedProduct(const Loops& loops, const RightShape& right, const Use& use);

  // `columns` begins at a whole panel, and `steps` at a whole chain.
  void run(const Operands& operands, int64_t rows, Range columns, Range steps,
           std::byte* scratch) const;

  // For a small product that `multiply` can take as it lies: the block without its addresses, and
  // how far the right operand's tail is from its start.
  struct Whole {
    Block block;
    int64_t tail_offset;
  };
  std::optional<Whole> as_one_block(const Use& use) const;

  const Loops& loops() const { return loops_; }
  int64_t scratch_bytes() const { return scratch_bytes_; }
  std::string describe() const;

 private:
  enum class RightMode : uint8_t {
    kConstant,  // Packed before the first call.
    kPacked,    // Packed a block at a time.
    kInPlace,
    kSliced,  // In place, a few steps of many columns at a time, for a few rows.
    // In place and in the order of memory, for a single row.
    kStreamed,
    kTransposed,
  };

  bool minds_alignment(const Use& use, int64_t least_uses) const;
  RightMode choose_mode(const Use& use) const;
  int64_t choose_block_columns(const Use& use) const;
  Right find_right(const std::byte* right, Range columns, Range steps, std::byte* scratch) const;
  bool should_pack_left(const Use& use) const;
  Block find_block(const Operands& operands, int64_t rows, Range columns, Range chain, Range steps,
                   std::byte* scratch) const;
  void run_with_packed_left(const Operands& operands, int64_t rows, Range columns, Range steps,
                            std::byte* scratch) const;
  void multiply_in_slices(Block block, std::byte* scratch) const;
  void run_single_row(const Operands& operands, Range columns, Range steps,
                      std::byte* scratch) const;

  Loops loops_ = {};
  RightShape right_;
  RightMode mode_ = RightMode::kInPlace;

  int64_t block_columns_ = 0;
  int64_t scratch_bytes_ = 0;
  int64_t left_stride_ = 0;  // Of the left operand's copy, or 0 if it is read in place.
  int64_t left_offset_ = 0;  // Where that lies in scratch memory.
  bool looks_ahead_ = false;
  bool realigns_ = false;  // Whether kInPlace packs the blocks that are misaligned.
};

}  // namespace mind::cpu::gemm
