// What the ranges of a graph's integers say of their dtypes. With symbolic extents, an answer that
// decides a dtype must be the same for all of them.
#pragma once

#include "base/symbols.h"
#include "lang/stage/integer_ranges.h"

namespace mind::lang {

class IntegerTypes {
 public:
  explicit IntegerTypes(const Graph& graph)
      : widest_(graph, IntegerRanges::kAllExtents),
        narrowest_(graph, IntegerRanges::kLeastExtents) {}

  // These two hold for all extents, and so say where no check is needed.
  Range of(Value value) { return widest_.of(value); }
  bool may_wrap_since(NodeId first) { return widest_.may_wrap_since(first); }

  // These two fail with E2102 if the answer depends on the extents.
  bool needs_64_bits(Value value) {
    return is_agreed(value,
                     [&](IntegerRanges& ranges) { return !ranges.of(value).fits(DType::kI32); });
  }
  bool needs_widening(Value result, NodeId first) {
    return is_agreed(result, [&](IntegerRanges& ranges) { return ranges.may_wrap_since(first); });
  }
  [[noreturn]] static void fail_to_agree() {
    fail(Code::kNotConstant, "whether these integers need 64 bits depends on an open extent");
  }

  // The parameter of a loop that is being staged.
  void note_loop_index(Value index, Value trips) {
    for (IntegerRanges* ranges : {&widest_, &narrowest_}) ranges->note_loop_index(index, trips);
  }

 private:
  bool is_agreed(Value value, FunctionRef<bool(IntegerRanges&)> holds) {
    if (!holds(widest_)) return false;
    // Measured extents have no static form to agree with.
    const Graph& graph = value.builder().graph();
    if (graph.symbols() != nullptr && !graph.has_measures() && !holds(narrowest_) &&
        !graph.symbols()->only_checks())
      fail_to_agree();
    return true;
  }

  IntegerRanges widest_;
  IntegerRanges narrowest_;
};

}  // namespace mind::lang
