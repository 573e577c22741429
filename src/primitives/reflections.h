// Householder's reflections, as the expansions stage them. src/cpu/linalg/orthogonal.cc does the
// same arithmetic. Rows are padded with zeros to a multiple of kDotLanes.
#pragma once

#include "primitives/matrix_rules.h"

namespace mind {

Value padded_rows(Value rows);
// Along the last axis, which is kept. The others broadcast.
Value dot_in_lanes(Value x, Value y);

struct Reflection {
  Value vector;
  Value tau;
  Value remainder;  // What is left at `head`, once the elements after it are cleared.
};
Reflection reflection_of(Value row, Value head);
Value reflected(Value rows, Value vector, Value tau);

// The first `rows` columns of the product of the reflections, each as a row.
Value multiplied_out(Value vectors, Value taus, int64_t count, int64_t rows);

inline Value with_row(Value table, Value index, Value row) {
  return prim::scatter(table, index, prim::reshape(row, table.shape().from(1)), 0, 0, false);
}

// Runs `step` at most `bound` times, for as long as it gives true before the new state.
Values iterate(int64_t bound, List<Value> state, FunctionRef<Values(List<Value>)> step);

}  // namespace mind
