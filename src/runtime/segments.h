// A graph whose shapes depend on data, cut at each `measure` node. A segment is compiled and bound
// like any other program, once the segments before it have run and given its extents.
#pragma once

#include "runtime/executable_cache.h"

namespace mind {

// What a run measured fails a guard that staging recorded. The program must be staged again, with
// these arguments, and run from the start.
struct UnmetGuard : Error {
  explicit UnmetGuard(const Error& error) : Error(error) {}
};

class Segments {
 public:
  Segments(GraphPtr graph, CompileOptions options);
  ~Segments();

  const GraphPtr& graph() const { return graph_; }
  const CompileOptions& options() const { return options_; }
  size_t count() const;

  using RunOne = FunctionRef<std::vector<Tensor>(
      size_t index, const std::shared_ptr<const Executable>& part, List<Tensor> inputs)>;
  // Any thread may call it.
  std::vector<Tensor> run(List<Tensor> inputs, RunOne run_one) const;

  // Each segment's graph, and what it measures.
  std::string describe() const;

 private:
  struct Segment;
  class Cutter;

  GraphPtr graph_;
  CompileOptions options_;
  std::vector<Segment> segments_;
};

}  // namespace mind
