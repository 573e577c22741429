// Stages a graph that was traced on one row again, on a whole batch.
#pragma once

#include "ops/elementwise.h"

namespace mind::transforms {

// One value of the traced graph: with a leading batch axis, or shared by all rows.
struct MaybeBatched {
  Value value;
  bool batched = false;
};
using BatchedValues = std::vector<MaybeBatched>;

struct Batch {
  Builder& builder;
  Dim size;  // At least 1, unless it is symbolic.
  // Inside a branch or loop that the rows take differently, a bool for each row that says whether
  // it is really here; at least one is. Null where all are.
  Value live;

  Value stacked(const MaybeBatched& rows) const;
  // The rows that are not live get arbitrary results, and have no effects and no index errors.
  BatchedValues run(const Graph& graph, const BatchedValues& arguments) const;
};

// A batched value, with axes added after the batch so that each row has this rank.
Value with_row_rank(Value batched, int rank);
// Row by row, `taken` where the flag holds and `otherwise` elsewhere.
Value choose_rows(Value flags, Value taken, Value otherwise);

// A node of which at least one operand is batched. Its batching rule gives a batched result.
struct BatchedNode {
  const Batch& batch;
  const Node& node;
  const BatchedValues& operands;

  Value stacked(size_t index) const { return batch.stacked(operands[index]); }
  // The primitive with these attributes, on the operands, each with a batch axis.
  Value emit(const auto& attrs) const {
    Values values;
    for (const MaybeBatched& operand : operands) values.push_back(batch.stacked(operand));
    return batch.builder.emit(attrs, values);
  }
  // The same node, where the batch is one more leading axis for it to broadcast.
  Value emit_broadcasting(const BatchedValues& inputs) const;
};

BatchedValues batch_branch(const Batch& batch, const Node& node, const BatchedValues& operands);
BatchedValues batch_loop(const Batch& batch, const Node& node, const BatchedValues& operands);
void batch_effect(const Batch& batch, const Node& node, const BatchedValues& operands);

}  // namespace mind::transforms
