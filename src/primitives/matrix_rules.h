// What the rules of the primitives of linear algebra share.
#pragma once

#include "kernel/linalg_specs.h"
#include "ops/matrices.h"
#include "primitives/definition.h"

namespace mind {

// The shape of an operand, which is checked to be an f64 stack as long as the first.
const Shape& stack_shape(const Typing& t, size_t operand);
// The same for the first, whose matrices are square. Gives their size.
int64_t square_size(const Typing& t);

// The batch joins the stack.
Value batch_of_stacks(const BatchedNode& rows);
// Where only the right-hand sides are batched, they become more columns for the same matrices.
Value batch_of_systems(const BatchedNode& rows);
inline int row_axis_of_stack(const RowsInOperand& rows) { return rows.axis == 0 ? 0 : kMixedRows; }

void lower_factorization(NodeLowering& lowering, FactorSpec::Method method,
                         bool with_vectors = true);

// Stages an expansion that is written for one matrix of each stack.
Value for_each_matrix(const Shape& result, List<Value> stacks,
                      FunctionRef<Value(List<Value>)> expand);
// state = step(index, state) for each index below `count`.
Values for_each_index(int64_t count, List<Value> state,
                      FunctionRef<Values(Value, List<Value>)> step);

// The zeros of a cotangent stay zeros, whatever they are divided by.
inline Value chain_quotient(Value g, Value divisor) {
  return ops::apply(ScalarOp::kChainDiv, {g, divisor});
}

}  // namespace mind
