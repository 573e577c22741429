// LU, Cholesky and the systems that they solve. Each expansion takes one column at a time, and
// gives every element its terms in the order that the blocked kernels keep.
#include "primitives/matrix_rules.h"

namespace mind {

using namespace ops;
using namespace ops::matrices;

namespace {

Value column_at(Value a, Value index) { return expand_dims(gather(a, index, 1), {1}); }

Value with_half_diagonal(Value a) {
  return where(on_diagonal(a.builder(), a.shape()[1]), a * 0.5, tril(a));
}

TensorType solution_type(const Typing& t) {
  t.require(must_equal(stack_shape(t, 1)[1], square_size(t)));
  return t.operand(1);
}

}  // namespace

template <>
struct Definition<attrs::Lu> : attrs::Lu {
  TensorType type(const Typing& t) const {
    const int64_t n = square_size(t);
    return {DType::kF64, {t.operand(0).shape[0], n + 1, n}};
  }

  void gradient(const Adjoint& adjoint) const {
    const auto [factors, order] = unpack_lu(adjoint.y);
    const Value g = unpack_lu(adjoint.g).factors;
    const Value is_diagonal = on_diagonal(g.builder(), g.shape()[1]);
    const Value lower = where(is_diagonal, 1, tril(factors));
    const Value upper = where(is_diagonal & eq(factors, 0),
                              factors + expand_dims(stand_in_pivot(factors), {2}), triu(factors));
    const Value inner = tril(matmul(matrix_transpose(lower), tril(g, -1)), -1) +
                        triu(matmul(triu(g), matrix_transpose(upper)));
    const Value right = matrix_transpose(solve_upper(upper, matrix_transpose(inner)));
    adjoint.give(
        0, permuted_rows(solve_upper(matrix_transpose(lower), right, true), argsort(order, 1)));
  }

  Value batch(const BatchedNode& rows) const { return batch_of_stacks(rows); }
  int row_axis(const RowsInOperand& rows) const { return row_axis_of_stack(rows); }
  void lower(NodeLowering& lowering) const {
    lower_factorization(lowering, FactorSpec::Method::kLu);
  }

  Value expand(List<Value> operands) const {
    const int64_t n = operands[0].shape()[1];
    return for_each_matrix(operands[0].shape().with(1, n + 1), operands, [&](List<Value> matrix) {
      const Value index = arange(matrix[0].builder(), n), row = expand_dims(index, {1});
      const Values last = for_each_index(n, {matrix[0], index}, [&](Value k, List<Value> state) {
        const Value chosen = argmax(where(ge(index, k), abs(gather(state[0], k, 1)), -1));
        const Value swapped = where(eq(index, k), chosen, where(eq(index, chosen), k, index));
        const Value a = gather(state[0], swapped), top = gather(a, k), pivot = gather(top, k);
        const Value factors = column_at(a, k) / where(eq(pivot, 0), 1, pivot);
        const Value below = where(eq(index, k), factors, fma(-factors, top, a));
        return Values{where(gt(row, k) & ge(index, k), below, a), gather(state[1], swapped)};
      });
      return concat({last[0], expand_dims(cast(last[1], DType::kF64), {0})});
    });
  }
};
template struct Rules<attrs::Lu>;

template <>
struct Definition<attrs::Cholesky> : attrs::Cholesky {
  TensorType type(const Typing& t) const {
    square_size(t);
    return t.operand(0);
  }

  void gradient(const Adjoint& adjoint) const {
    const Value upper = matrix_transpose(adjoint.y);
    const Value half = solve_upper(upper, with_half_diagonal(matmul(upper, tril(adjoint.g))));
    const Value whole = solve_upper(upper, matrix_transpose(half));
    adjoint.give(0, with_half_diagonal(whole + matrix_transpose(whole)));
  }

  Value batch(const BatchedNode& rows) const { return batch_of_stacks(rows); }
  int row_axis(const RowsInOperand& rows) const { return row_axis_of_stack(rows); }
  void lower(NodeLowering& lowering) const {
    lower_factorization(lowering, FactorSpec::Method::kCholesky);
  }

  Value expand(List<Value> operands) const {
    const int64_t n = operands[0].shape()[1];
    return for_each_matrix(operands[0].shape(), operands, [&](List<Value> matrix) {
      const Value index = arange(matrix[0].builder(), n);
      return tril(for_each_index(n, matrix, [&](Value k, List<Value> state) {
        const Value a = state[0], old = gather(a, k, 1), root = sqrt(gather(old, k));
        const Value across = where(eq(index, k), root, old / root), down = expand_dims(across, {1});
        return Values{where(gt(index, k), fma(-down, across, a), where(eq(index, k), down, a))};
      })[0]);
    });
  }
};
template struct Rules<attrs::Cholesky>;

template <>
struct Definition<attrs::SolveLower> : attrs::SolveLower {
  TensorType type(const Typing& t) const { return solution_type(t); }

  void gradient(const Adjoint& adjoint) const {
    const Value of_b = solve_upper(matrix_transpose(adjoint.operand(0)), adjoint.g, unit_diagonal);
    adjoint.give(1, of_b);
    if (adjoint.wants(0))
      adjoint.give(0, tril(matmul(-of_b, matrix_transpose(adjoint.y)), unit_diagonal ? -1 : 0));
  }

  Value batch(const BatchedNode& rows) const { return batch_of_systems(rows); }
  int row_axis(const RowsInOperand& rows) const { return row_axis_of_stack(rows); }

  void lower(NodeLowering& lowering) const {
    const View a = lowering.strided(0), b = lowering.strided(1);
    const Shape& shape = b.layout.shape;
    lowering.emit(SolveLowerSpec{unit_diagonal, shape[0].word(), shape[1].word(), shape[2].word(),
                                 words_of(a.layout.strides), words_of(b.layout.strides)},
                  {a.argument(), b.argument(), lowering.result().argument()});
  }

  Value expand(List<Value> operands) const {
    const int64_t n = operands[0].shape()[1];
    return for_each_matrix(operands[1].shape(), operands, [&](List<Value> system) {
      const Value row = prim::iota(system[0].builder(), {n, 1});
      return for_each_index(n, {system[1]}, [&](Value k, List<Value> state) {
        const Value b = state[0], column = column_at(system[0], k);
        const Value x = unit_diagonal ? gather(b, k) : gather(b, k) / gather(column, k);
        return Values{where(gt(row, k), fma(-column, x, b), where(eq(row, k), x, b))};
      })[0];
    });
  }
};
template struct Rules<attrs::SolveLower>;

template <>
struct Definition<attrs::Solve> : attrs::Solve {
  TensorType type(const Typing& t) const { return solution_type(t); }

  void gradient(const Adjoint& adjoint) const {
    const Value of_b = prim::emit(Solve{!transposed}, {adjoint.operand(0), adjoint.g});
    adjoint.give(1, of_b);
    if (!adjoint.wants(0)) return;
    adjoint.give(0, transposed ? matmul(adjoint.y, matrix_transpose(-of_b))
                               : matmul(-of_b, matrix_transpose(adjoint.y)));
  }

  Value batch(const BatchedNode& rows) const { return batch_of_systems(rows); }
  int row_axis(const RowsInOperand& rows) const { return row_axis_of_stack(rows); }

  Value expand(List<Value> operands) const {
    const auto [factors, order] = lu(operands[0]);
    const Value b = operands[1];
    if (!transposed)
      return solve_upper(factors, solve_lower(factors, permuted_rows(b, order), true));
    const Value turned = matrix_transpose(factors);
    return permuted_rows(solve_upper(turned, solve_lower(turned, b), true), argsort(order, 1));
  }
};
template struct Rules<attrs::Solve>;

}  // namespace mind
