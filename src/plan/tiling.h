// Finds runs of consecutive steps that can work through their rows together, a tile at a time:
// a softmax, a norm, a product and what follows it. The plan and its arena stay as they are.
#pragma once

#include "kernel/tiled_spec.h"
#include "plan/plan.h"

namespace mind::plan {

struct TilingOptions {
  int64_t cache_bytes = 0;  // What one thread can keep close by.
  int threads = 1;
  bool includes_products = true;
};

class Tiler {
 public:
  Tiler(const Plan& plan, const TilingOptions& options);

  // The longest run from this step that gains by tiling, if there is one.
  std::optional<TiledSpec> run_from(size_t first_step) const;

 private:
  class Run;

  // An action that works row by row. A model's layers repeat theirs.
  struct RowWise {
    RowWiseSpec spec;
    RowStructure structure;
  };
  // Null for any other.
  const RowWise* row_wise(const Step& step) const;

  const Plan& plan_;
  TilingOptions options_;
  std::vector<bool> is_jump_target_;
  mutable std::vector<std::unique_ptr<RowWise>> of_action_;
};

}  // namespace mind::plan
