#include "primitives/products.h"

#include <algorithm>

#include "ops/control.h"

namespace mind {

Value batch_of_samples(const BatchedNode& rows) {
  const auto batched = std::ranges::count(rows.operands, true, &transforms::MaybeBatched::batched);
  const bool has_batch_of_weights =
      rows.node.op == Op::kIntegerMatMul && rows.operands[1].value.rank() > 2;
  if (batched != 1 || !rows.operands[0].batched || has_batch_of_weights)
    return one_sample_at_a_time(rows);
  Values operands;
  for (const transforms::MaybeBatched& operand : rows.operands) operands.push_back(operand.value);
  operands[0] = ops::flatten(operands[0], 0, 1);
  return prim::reshape(rows.batch.builder.emit_like(rows.node, operands),
                       rows.node.shape().inserted(0, rows.batch.size));
}

Value one_sample_at_a_time(const BatchedNode& rows) {
  Builder& builder = rows.batch.builder;
  Values operands, batched;
  for (const transforms::MaybeBatched& operand : rows.operands) {
    operands.push_back(operand.value);
    if (operand.batched) batched.push_back(operand.value);
  }
  const auto one_row = [&](List<Value> /*carried*/, List<Value> given) {
    const Value* next = given.data();
    for (size_t i = 0; i < operands.size(); ++i) {
      if (rows.operands[i].batched) operands[i] = *next++;
    }
    return ops::Scanned{{}, {builder.emit_like(rows.node, operands)}};
  };
  return ops::scan(builder, rows.batch.size, {}, batched, one_row).outputs[0];
}

ConvWeights lower_filter(NodeLowering& lowering, std::vector<plan::Argument>& arguments) {
  const auto taps_of = [](const View& filter) {
    return SymbolicLayout{filter.layout.shape.range(0, 2), filter.layout.strides.range(0, 2)}
        .collapsed();
  };
  const View& filter =
      taps_of(lowering.strided(1)).shape.size() > 1 ? lowering.dense(1) : lowering.strided(1);
  arguments.push_back(filter.argument());
  const Shape taps = taps_of(filter).strides;
  return {filter.dtype,
          {taps.empty() ? 0 : taps[0].word(), filter.layout.strides[2].word(),
           filter.layout.strides[3].word()}};
}

}  // namespace mind
