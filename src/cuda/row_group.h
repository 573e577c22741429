// Finds the steps that can share one kernel because each row of their results depends only on that
// row of their operands, as those of a softmax or a norm do.
#pragma once

#include "cuda/generate.h"

namespace mind::cuda {

// What a row's threads keep in registers.
struct RowValue {
  size_t argument;  // Counted from the group's first.
  DType dtype;
  bool is_wide;  // It has each element of the row, and not one for the whole row.
  bool is_written;
  bool is_current = true;  // No later step has written over it.
  bool is_stored = false;  // A step after the group reads it.
};

struct RowStage {
  const MapSpec* map;
  const ReduceSpec* reduce;  // Null for a plain map.
  bool is_wide;
  size_t first_argument;
  std::vector<std::optional<size_t>> inputs;  // The values. Others are read where they lie.
  std::vector<size_t> outputs;                // A reduction's result is the last.
};

struct RowGroup {
  int64_t rows;
  int64_t extent;
  int threads;  // For each row.
  std::vector<RowValue> values;
  std::vector<RowStage> stages;

  int64_t elements_per_thread() const { return ceil_div(extent, threads); }
  // At most, for the wide values.
  int64_t registers() const;
};

std::optional<RowGroup> find_row_group(const StepView& step, const std::vector<bool>& are_targets,
                                       List<plan::InPlace> in_place);

}  // namespace mind::cuda
