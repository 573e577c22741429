#include "primitives/reflections.h"

namespace mind {

using namespace ops;
using namespace ops::matrices;

Value padded_rows(Value rows) {
  const int64_t length = rows.shape()[1];
  return pad(rows, {0, 0}, {0, round_up(length, kDotLanes) - length});
}

Value dot_in_lanes(Value x, Value y) {
  const auto by_lane = [](Value v) {
    const Shape steps{v.shape().back() / kDotLanes, kDotLanes};
    return matrix_transpose(prim::reshape(v, v.shape().erased(v.rank() - 1).append(steps)));
  };
  const Value chains = prim::matmul(expand_dims(by_lane(x), {-2}), expand_dims(by_lane(y), {-1}));
  return sum(squeeze(chains, {-1, -2}), {-1}, true);
}

Reflection reflection_of(Value row, Value head) {
  const Value index = arange(row.builder(), row.shape()[0]);
  const Value alpha = gather(row, head), rest = where(gt(index, head), row, 0);
  const Value tail = dot_in_lanes(rest, rest), reflects = gt(tail, kLeastSquare);
  const Value norm = sqrt(alpha * alpha + tail), beta = where(ge(alpha, 0), -norm, norm);
  return {where(eq(index, head), 1, where(reflects, rest / (alpha - beta), 0)),
          where(reflects, (beta - alpha) / beta, 0), where(reflects, beta, alpha)};
}

Value reflected(Value rows, Value vector, Value tau) {
  return fma(-(tau * dot_in_lanes(rows, vector)), vector, rows);
}

Value multiplied_out(Value vectors, Value taus, int64_t count, int64_t rows) {
  const Value identity = eye(vectors.builder(), rows, vectors.shape()[1], DType::kF64);
  return for_each_index(count, {identity}, [&](Value step, List<Value> state) {
    const Value j = (count - 1) - step;
    return Values{reflected(state[0], gather(vectors, j), gather(taus, j))};
  })[0];
}

Values iterate(int64_t bound, List<Value> state, FunctionRef<Values(List<Value>)> step) {
  Builder& builder = state[0].builder();
  std::vector<TensorType> params = types_of(state);
  params.insert(params.begin(), {DType::kI64, {}});
  const Region body =
      builder.trace(params, [&](List<Value> given) { return step(given.subspan(1)); });
  return prim::loop(prim::extent(builder, bound), ones(builder, {}, DType::kBool), state, body);
}

template <>
struct Definition<attrs::Qr> : attrs::Qr {
  TensorType type(const Typing& t) const {
    const Shape& shape = stack_shape(t, 0);
    const int64_t count = shape[1], length = shape[2];
    t.require(count <= length);
    return {DType::kF64, {shape[0], count, length + count}};
  }

  void gradient(const Adjoint& adjoint) const {
    const auto [q, r_columns] = unpack_qr(adjoint.y);
    const auto [of_q, of_r] = unpack_qr(adjoint.g);
    const Value r = matrix_transpose(r_columns);
    const Value inner =
        symmetric_from_lower(matmul(r, tril(of_r)) - matmul(of_q, matrix_transpose(q)));
    adjoint.give(0, solve_upper(r, of_q + matmul(inner, q)));
  }

  Value batch(const BatchedNode& rows) const { return batch_of_stacks(rows); }
  int row_axis(const RowsInOperand& rows) const { return row_axis_of_stack(rows); }
  void lower(NodeLowering& lowering) const {
    lower_factorization(lowering, FactorSpec::Method::kQr);
  }

  Value expand(List<Value> operands) const {
    const int64_t count = operands[0].shape()[1], length = operands[0].shape()[2];
    return for_each_matrix(
        operands[0].shape().with(2, length + count), operands, [&](List<Value> matrix) {
          Builder& builder = matrix[0].builder();
          const Value columns = padded_rows(matrix[0]), list = zeros(builder, {count}, DType::kF64);
          const Values last = for_each_index(
              count, {columns, zeros_like(columns), list, list}, [&](Value j, List<Value> state) {
                const auto [vector, tau, remainder] = reflection_of(gather(state[0], j), j);
                const Value is_later = gt(prim::iota(builder, {count, 1}), j);
                return Values{where(is_later, reflected(state[0], vector, tau), state[0]),
                              with_row(state[1], j, vector), with_row(state[2], j, tau),
                              with_row(state[3], j, remainder)};
              });
          const Value q =
              part_of_axis(multiplied_out(last[1], last[2], count, count), 1, 0, length);
          const Value r =
              where(on_diagonal(builder, count), last[3], tril(part_of_axis(last[0], 1, 0, count)));
          return concat({q, r}, 1) + 0;
        });
  }
};
template struct Rules<attrs::Qr>;

}  // namespace mind
