// Reads a small tensor of whole numbers back as extents. Exporters compute shapes with tensor ops,
// and this keeps their results symbolic.
#pragma once

#include <unordered_map>

#include "ir/evaluate.h"

namespace mind {

class ExtentEvaluator {
 public:
  using Elements = std::vector<Dim>;
  // Gives the elements of a node that the arithmetic of extents cannot express.
  using Fallback = FunctionRef<std::optional<Elements>(Value)>;

  // None if it would take a guard, or any op but a few.
  std::optional<Elements> find(Value value) { return evaluate(value, nullptr, 0); }
  // This records guards for comparisons.
  std::optional<Elements> force(Value value, Fallback fallback) {
    return evaluate(value, &fallback, 0);
  }

 private:
  std::optional<Elements> evaluate(Value value, const Fallback* fallback, int depth);
  std::optional<Elements> compute(Value value, const Fallback* fallback, int depth);

  std::unordered_map<NodeId, Elements> known_;
};

}  // namespace mind
