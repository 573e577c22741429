#include "primitives/matrix_rules.h"

#include "transforms/vmap.h"

namespace mind {

using namespace ops;

const Shape& stack_shape(const Typing& t, size_t operand) {
  const auto& [dtype, shape] = t.operand(operand);
  t.require(dtype == DType::kF64 && shape.size() == 3 && t.operand(0).shape.size() == 3 &&
            must_equal(shape[0], t.operand(0).shape[0]));
  return shape;
}

int64_t square_size(const Typing& t) {
  const Shape& shape = stack_shape(t, 0);
  t.require(must_equal(shape[1], shape[2]));
  return shape[1];
}

Value batch_of_stacks(const BatchedNode& rows) {
  Values stacks;
  for (size_t i = 0; i < rows.operands.size(); ++i)
    stacks.push_back(flatten(rows.stacked(i), 0, 1));
  return prim::reshape(rows.batch.builder.emit_like(rows.node, stacks),
                       rows.node.shape().inserted(0, rows.batch.size));
}

Value batch_of_systems(const BatchedNode& rows) {
  Values operands;
  for (const auto& [value, batched] : rows.operands) {
    if (batched && operands.size() != 1) return batch_of_stacks(rows);
    operands.push_back(batched ? flatten(move_axis(value, 0, 2), 2) : value);
  }
  const Value wide = rows.batch.builder.emit_like(rows.node, operands);
  return move_axis(prim::reshape(wide, rows.node.shape().inserted(2, rows.batch.size)), 2, 0);
}

void lower_factorization(NodeLowering& lowering, FactorSpec::Method method, bool with_vectors) {
  const View a = lowering.strided(0);
  const Shape& shape = a.layout.shape;
  lowering.emit(FactorSpec{method, with_vectors, shape[0].word(), shape[1], shape[2],
                           words_of(a.layout.strides), lowering.node.shape().product(1, 3)},
                {a.argument(), lowering.result().argument()});
}

Value for_each_matrix(const Shape& result, List<Value> stacks,
                      FunctionRef<Value(List<Value>)> expand) {
  if (is_surely_empty(result)) return zeros(stacks[0].builder(), result, DType::kF64);
  if (!surely_equal(result[0], 1))
    return vmap([&](List<Value> matrices) { return Values{expand(matrices)}; }, stacks)[0];
  Values matrices;
  for (const Value stack : stacks) matrices.push_back(squeeze(stack, {0}));
  return expand_dims(expand(matrices), {0});
}

Values for_each_index(int64_t count, List<Value> state,
                      FunctionRef<Values(Value, List<Value>)> step) {
  return repeat(prim::extent(state[0].builder(), count), state, step);
}

}  // namespace mind
