// The symmetric eigenproblem: reflections to a tridiagonal matrix, and then implicit QR steps.
#include "primitives/reflections.h"

namespace mind {

using namespace ops;
using namespace ops::matrices;

namespace {

// d is the diagonal, and e[k] couples k with k + 1. The last of e is 0.
struct Reduced {
  Value d;
  Value e;
  Value vectors;  // It has no columns if they are not wanted.
};

Reduced tridiagonal(Value matrix, bool with_vectors) {
  Builder& builder = matrix.builder();
  const int64_t n = matrix.shape()[0];
  const Value start = padded_rows(matrix), list = zeros(builder, {n}, DType::kF64);
  const Values last = for_each_index(
      n - 1, {start, zeros_like(start), list, list}, [&](Value j, List<Value> state) {
        const Value a = state[0], is_later = gt(prim::iota(builder, {n, 1}), j);
        const auto [v, tau, remainder] = reflection_of(gather(a, j), j + 1);
        const Value p =
            squeeze(padded_rows(transpose(where(is_later, tau * dot_in_lanes(a, v), 0))), {0});
        const Value w = fma(-(0.5 * tau * dot_in_lanes(v, p)), v, p);
        const auto down = [&](Value x) { return expand_dims(part_of_axis(x, 0, 0, n), {1}); };
        return Values{fma(-down(w), v, fma(-down(v), w, a)), with_row(state[1], j, v),
                      with_row(state[2], j, tau), with_row(state[3], j, remainder)};
      });
  const Value d = squeeze(diagonal_of(expand_dims(part_of_axis(last[0], 1, 0, n), {0})), {0});
  if (!with_vectors) return {d, last[3], zeros(builder, {n, 0}, DType::kF64)};
  return {d, last[3], part_of_axis(multiplied_out(last[1], last[2], n - 1, n), 1, 0, n)};
}

// One step with Wilkinson's shift, on the rows from `low` to `high`.
Reduced shifted_step(const Reduced& old, Value low, Value high) {
  const Value corner = gather(old.d, high), gap = (gather(old.d, high - 1) - corner) * 0.5;
  const Value coupling = square(gather(old.e, high - 1)), root = sqrt(gap * gap + coupling);
  const Value first =
      gather(old.d, low) - (corner - coupling / where(ge(gap, 0), gap + root, gap - root));
  const Values last = repeat(
      high - low, {old.d, old.e, old.vectors, first, gather(old.e, low)},
      [&](Value trip, List<Value> state) {
        const Value k = low + trip, x = state[3], z = state[4];
        Value d = state[0], e = state[1];
        const Value squares = x * x + z * z, r = sqrt(squares), turns = gt(squares, kLeastSquare);
        const Value c = where(turns, x / r, 1), s = where(turns, z / r, 0);
        const Value above = gather(d, k), below = gather(d, k + 1), between = gather(e, k),
                    next = gather(e, k + 1);
        const Value q = (below - above) * s + (c + c) * between, left = c * q - between;
        d = with_row(with_row(d, k, above + s * q), k + 1, below - s * q);
        // The first rotation has no bulge to remove, and its r is overwritten.
        e = with_row(with_row(with_row(e, maximum(k - 1, low), r), k, left), k + 1, next * c);
        const Value one = gather(state[2], k), other = gather(state[2], k + 1);
        const Value vectors =
            with_row(with_row(state[2], k, fma(c, one, s * other)), k + 1, fma(c, other, -s * one));
        return Values{d, e, vectors, left, s * next};
      });
  return {last[0], last[1], last[2]};
}

Reduced diagonalized(const Reduced& start) {
  const int64_t n = start.d.shape()[0];
  const Value index = arange(start.d.builder(), n);
  const Values last = iterate(
      kMostStepsForEigenvalue * n, {start.d, start.e, start.vectors}, [&](List<Value> state) {
        const Value d = state[0], e = state[1];
        const Value neighbours = abs(d) + abs(gather(d, minimum(index + 1, n - 1)));
        const Value is_coupled = gt(abs(e), kUnitRoundoff * neighbours + kLeastCoupling);
        const Value high = max(where(is_coupled, index + 1, 0));
        const Value low = max(where(~is_coupled & lt(index, high), index + 1, 0));
        const Value cut = where(ge(index, high) | eq(index, low - 1), 0, e);
        const Reduced next = shifted_step({d, cut, state[2]}, low, high);
        return Values{gt(high, 0), next.d, next.e, next.vectors};
      });
  return {last[0], last[1], last[2]};
}

}  // namespace

template <>
struct Definition<attrs::Eigh> : attrs::Eigh {
  TensorType type(const Typing& t) const {
    const int64_t n = square_size(t);
    return {DType::kF64, {t.operand(0).shape[0], with_vectors ? n + 1 : 1, n}};
  }

  void gradient(const Adjoint& adjoint) const {
    const Value packed = with_vectors ? adjoint.y : prim::emit(Eigh{true}, {adjoint.operand(0)});
    const Dim n = packed.shape()[2];
    const Value vectors = part_of_axis(packed, 1, 1, n);
    Value weighted = matrix_transpose(part_of_axis(adjoint.g, 1, 0, 1)) * vectors;
    if (with_vectors) {
      const Value values = part_of_axis(packed, 1, 0, 1);
      const Value gaps =
          where(on_diagonal(packed.builder(), n), 1, values - matrix_transpose(values));
      const Value turns = matmul(vectors, matrix_transpose(part_of_axis(adjoint.g, 1, 1, n)));
      weighted =
          weighted + matmul(chain_quotient((turns - matrix_transpose(turns)) * 0.5, gaps), vectors);
    }
    adjoint.give(0, matmul(matrix_transpose(vectors), weighted));
  }

  Value batch(const BatchedNode& rows) const { return batch_of_stacks(rows); }
  int row_axis(const RowsInOperand& rows) const { return row_axis_of_stack(rows); }
  void lower(NodeLowering& lowering) const {
    lower_factorization(lowering, FactorSpec::Method::kEigh, with_vectors);
  }

  Value expand(List<Value> operands) const {
    const Shape& shape = operands[0].shape();
    return for_each_matrix(
        shape.with(1, with_vectors ? shape[1] + 1 : Dim(1)), operands, [&](List<Value> matrix) {
          const Reduced result = diagonalized(tridiagonal(matrix[0], with_vectors));
          const Value values = expand_dims(result.d, {0});
          return (with_vectors ? concat({values, result.vectors}) : values) + 0;
        });
  }
};
template struct Rules<attrs::Eigh>;

}  // namespace mind
