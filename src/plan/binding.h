// The plan of a graph that has symbols holds `Dim::word`s in its specs' sizes, its buffers' bytes
// and its arguments' offsets. All that it decided holds for any extents that pass the graph's
// guards, so binding it only puts in the numbers and lays out the arena.
#pragma once

#include "base/symbols.h"
#include "plan/arena_layout.h"

namespace mind::plan {

class SymbolicPlan {
 public:
  explicit SymbolicPlan(Plan plan);

  Plan bind(const Extents& extents) const;

  const Plan& unbound() const { return plan_; }

 private:
  Plan plan_;
  std::vector<uint32_t> open_actions_;
  ArenaOrder order_;
};

// Of its own lists and specs, without the constants' elements.
int64_t memory_of(const Plan& plan);

}  // namespace mind::plan
