// Tells which nodes of different loop bodies compute the same values.
#pragma once

#include <map>

#include "ir/graph.h"

namespace mind::passes {

using ValueNumber = int64_t;

// Equal numbers mean equal values. The loops are nodes of one graph.
class ValueNumbers {
 public:
  explicit ValueNumbers(const Graph& outer) : outer_(outer) {}

  ValueNumber fresh() { return next_++; }

  // A number for each node of a loop's body. `own` has those of the index and the carried values.
  // `known` may give any node's number from those before it, or else -1.
  using Known = FunctionRef<ValueNumber(const Node&, List<ValueNumber>)>;
  std::vector<ValueNumber> of_body(const Node& loop, List<ValueNumber> own, Known known);
  std::vector<ValueNumber> of_body(const Node& loop, List<ValueNumber> own) {
    return of_body(loop, own, [](const Node&, List<ValueNumber>) { return -1; });
  }

 private:
  ValueNumber of_outer(NodeId id);
  ValueNumber interned(const std::vector<int64_t>& key);
  ValueNumber of_node(const Node& node, FunctionRef<ValueNumber(NodeId)> of_operand);

  const Graph& outer_;
  std::map<std::vector<int64_t>, ValueNumber> numbers_;
  ValueNumber next_ = 0;
};

}  // namespace mind::passes
