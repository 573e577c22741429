// A graph after the passes, with its plan. If it has symbols, it serves all the extents that pass
// their conditions, and an `Executable` binds it to one set of them.
#pragma once

#include <atomic>
#include <optional>

#include "passes/pass_log.h"
#include "plan/binding.h"
#include "runtime/options.h"

namespace mind {

class CompiledGraph {
 public:
  // The graph measures nothing.
  CompiledGraph(GraphPtr staged, const CompileOptions& given, PassLog* log = nullptr);

  // The plan of a graph without symbols. It can be taken once.
  plan::Plan take_plan() { return std::move(fixed_plan_); }
  plan::Plan bind(const Extents& extents) const { return open_plan_->bind(extents); }

  // Whether one step may run for long. `extents` is null if there are no symbols.
  bool has_large_steps(const Extents* extents) const;

  const CompileOptions options;
  GraphPtr graph;
  // Those of the options' pairs whose types agree for all extents.
  std::vector<plan::InPlace> in_place;
  // Of all its executables together, so that a new shape starts in the tier that others reached.
  mutable std::atomic<int> calls = 0;

 private:
  void note_counts(const Graph& part);

  plan::Plan fixed_plan_;
  std::optional<plan::SymbolicPlan> open_plan_;
  bool has_large_step_ = false;
  std::vector<Dim> open_counts_;
};

inline bool fuses(const CompileOptions& options) {
  return options.opt_level >= 2 && options.enable_fusion;
}

// About what a graph takes, without its constants' elements.
int64_t memory_of(const Graph& graph);

}  // namespace mind
