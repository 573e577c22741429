#pragma once

#include <string>

#include "cpu/map/block_code.h"
#include "cpu/map/row_input.h"
#include "cpu/map/row_scalar_op.h"
#include "cpu/map/staged_input.h"

namespace mind::cpu {

// Runs a map over a range of positions in blocks that fit the first-level cache. For each block it
// stages the inputs, so that all are dense, and then has the BlockCode compute it.
class BlockProgram {
 public:
  BlockProgram(const MapSpec& spec, std::optional<KeptValue> kept, const Target& target);

  // For one worker. A multiple of 64.
  int64_t scratch_bytes() const { return scratch_bytes_; }

  // For one element.
  double nanoseconds() const { return nanoseconds_; }

  // Ranges that start on multiples of this waste no work.
  int64_t grain() const { return grain_; }

  std::string strategy() const;

  // Comes before `run` on each scratch.
  void start(std::byte* const* arguments, std::byte* scratch) const;

  // Positions [first, last), whose kept values go to the start of `kept`. The caller will go on to
  // `horizon`, which is at least `last`.
  void run(std::byte* const* arguments, std::byte* scratch, int64_t first, int64_t last,
           int64_t horizon, std::byte* kept = nullptr) const;

 private:
  // An argument that is read or written where it lies.
  struct Dense {
    uint32_t argument;
    uint32_t element_size;
  };
  struct Uniform {
    uint32_t argument;
    int64_t offset;
    Splat splat;
  };
  struct ByRows {
    uint32_t argument;
    int64_t offset;
    Splat splat;  // Null if the rows are dense.
    RowInput input;
  };
  struct Staged {
    uint32_t argument;
    int64_t offset;
    StagedInput input;
  };

  BlockCode code_;
  Places places_;
  std::optional<RowScalarOp> row_op_;  // It takes the place of the blocks.
  std::vector<Dense> dense_;
  std::vector<Uniform> uniform_;
  std::vector<ByRows> by_rows_;
  std::vector<Staged> staged_;
  Iota iota_ = nullptr;  // Null if the program does not read its position.
  bool realigns_;
  int64_t block_;
  int64_t
      longest_block_;  // Less than `block_` if the whole map is, and more if no buffer limits it.
  int64_t uniform_length_;
  int64_t grain_;
  int64_t kept_size_;
  int64_t index_offset_ = 0;
  int64_t registers_offset_;
  int64_t scratch_bytes_;
  double nanoseconds_;
};

}  // namespace mind::cpu
