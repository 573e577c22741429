// Proves what values the integers of a graph can take, by interval arithmetic. That decides whether
// an untyped integer is an i32 or needs an i64, and which conversions need a check at run time.
#pragma once

#include <unordered_map>
#include <vector>

#include "ir/builder.h"

namespace mind::lang {

// Doubles are exact up to 2^53, and nothing beyond that counts as known.
struct Range {
  double low = 0;
  double high = 0;
  // Inside a loop: the carried value that this is an offset from, as it was when the trip began.
  // For a bool, the bounds are those of that value wherever the bool is true.
  int base = -1;

  bool fits(DType dtype) const;
};

class IntegerRanges {
 public:
  // What a symbolic extent counts as. For all its values, it gets an upper bound and a guard.
  enum Assumption : uint8_t { kAllExtents, kLeastExtents };
  IntegerRanges(const Graph& graph, Assumption assumption)
      : assumption_(assumption), staged_{graph} {}

  // Of all the elements.
  Range of(Value value);
  // Whether arithmetic that was staged from this node on might leave the range of its dtype.
  bool may_wrap_since(NodeId first);
  // The parameter of a loop that is being staged.
  void note_loop_index(Value index, Value trips) { trips_of_[index.id()] = trips.id(); }

 private:
  using Ranges = std::vector<Range>;
  // What is known of one graph, up to some node.
  struct Sweep {
    const Graph& graph;
    Ranges nodes;
    std::unordered_map<NodeId, Ranges> region_results;
    NodeId after_last_wrap = 0;
  };

  void advance(Sweep& sweep, const Ranges* arguments);
  Range of_node(const Sweep& sweep, const Node& node);
  Range of_function(const Sweep& sweep, const Node& node) const;
  Range of_constant(const Tensor& tensor);
  Range of_extent(Dim extent) const;
  Ranges of_region(const Graph& region, const Ranges& arguments);
  Ranges of_branch(const Node& node, const Ranges& operands);
  Ranges of_loop(const Node& node, const Ranges& operands);
  void find_invariants(const Graph& body, Ranges arguments, const Ranges& starts, Ranges& results);
  void follow_each_trip(const Graph& body, Ranges arguments, const Ranges& starts, int trips,
                        Ranges& results);
  Range absolute(const Range& range, DType dtype) const;
  Range either(const Range& a, const Range& b, DType dtype) const;

  Assumption assumption_;
  Sweep staged_;
  std::unordered_map<NodeId, NodeId> trips_of_;
  Ranges bases_;  // Of the loops that are being followed.
  int depth_ = 0;
  int64_t work_ = 0;
};

}  // namespace mind::lang
