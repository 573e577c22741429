// Branches and loops whose bodies are C++ functions.
#pragma once

#include "ops/elementwise.h"

namespace mind::ops {

Values cond(Value condition, FunctionRef<Values()> taken, FunctionRef<Values()> otherwise);

// carried = body(index, carried) for each i64 index below `trips`. `trip_bound` is as in
// prim::loop.
Values repeat(Value trips, List<Value> carried, FunctionRef<Values(Value, List<Value>)> body,
              Dim trip_bound = -1);

struct Scanned {
  Values carried;
  Values outputs;
};
// Runs body(carried, rows) on each row of `inputs` in turn, and stacks its outputs on a new first
// axis. The inputs all have `length` rows.
Scanned scan(Builder& builder, Dim length, List<Value> carried, List<Value> inputs,
             FunctionRef<Scanned(List<Value>, List<Value>)> body, bool reverse = false);

}  // namespace mind::ops
