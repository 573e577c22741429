// The singular value decomposition, by Jacobi's rotations of the rows of R, and least squares.
#include <cmath>

#include "primitives/reflections.h"

namespace mind {

using namespace ops;
using namespace ops::matrices;

namespace {

// Rotates all the pairs of rows whose numbers add up to `total`. The state is the rows, their
// squares, and whether any has been rotated.
Values rotate_pairs(Value total, List<Value> state, int64_t n) {
  const Value rows = state[0], alpha = state[1];
  const Value index = arange(rows.builder(), n), wanted = total - index;
  const Value partner = where(ge(wanted, 0) & lt(wanted, n), wanted, index);
  const Value others = gather(rows, partner), beta = gather(alpha, partner);
  const int64_t length = round_up(n, kDotLanes);
  const Value gamma = squeeze(
      dot_in_lanes(part_of_axis(rows, 1, 0, length), part_of_axis(others, 1, 0, length)), {1});
  const Value turns = ne(partner, index) & gt(alpha, kLeastRotatedSquare) &
                      gt(beta, kLeastRotatedSquare) &
                      gt(gamma * gamma, jacobi_tolerance(n) * (alpha * beta));
  const Value zeta = (beta - alpha) / (gamma + gamma);
  const Value size = 1 / (abs(zeta) + sqrt(1 + zeta * zeta));
  const Value is_positive = where(lt(index, partner), ge(zeta, 0), gt(zeta, 0));
  const Value t = where(turns, where(is_positive, size, -size), 0), c = 1 / sqrt(1 + t * t);
  return {fma(expand_dims(c, {1}), rows, expand_dims(-(c * t), {1}) * others), alpha - t * gamma,
          state[2] | any(turns)};
}

Value norms_of(Value rows) {
  const Value scale = scale_of(largest_magnitude(rows, {2}));
  return scale * sqrt(sum(square(rows / scale), {2}, true));
}

}  // namespace

template <>
struct Definition<attrs::Jacobi> : attrs::Jacobi {
  TensorType type(const Typing& t) const {
    const int64_t n = square_size(t);
    return {DType::kF64, {t.operand(0).shape[0], n, with_vectors ? 2 * n : n}};
  }

  void gradient(const Adjoint& /*adjoint*/) const {
    fail(Code::kNotDifferentiable, "Jacobi's rotations have a gradient only as a part of svd");
  }

  Value batch(const BatchedNode& rows) const { return batch_of_stacks(rows); }
  int row_axis(const RowsInOperand& rows) const { return row_axis_of_stack(rows); }
  void lower(NodeLowering& lowering) const {
    lower_factorization(lowering, FactorSpec::Method::kJacobi, with_vectors);
  }

  Value expand(List<Value> operands) const {
    const int64_t n = operands[0].shape()[1], length = round_up(n, kDotLanes);
    return for_each_matrix(
        operands[0].shape().with(2, with_vectors ? 2 * n : n), operands, [&](List<Value> matrix) {
          Builder& builder = matrix[0].builder();
          Value rows = padded_rows(matrix[0]);
          if (with_vectors) rows = concat({rows, eye(builder, n, n, DType::kF64)}, 1);
          rows = iterate(kMostJacobiSweeps, {rows}, [&](List<Value> old) {
            const Value own = part_of_axis(old[0], 1, 0, length);
            const Values swept = for_each_index(
                2 * n - 2,
                {old[0], squeeze(dot_in_lanes(own, own), {1}), zeros(builder, {}, DType::kBool)},
                [&](Value total, List<Value> state) { return rotate_pairs(total, state, n); });
            return Values{swept[2], swept[0]};
          })[0];
          return concat({part_of_axis(rows, 1, 0, n), slice_axis(rows, 1, {length, {}})}, 1) + 0;
        });
  }
};
template struct Rules<attrs::Jacobi>;

template <>
struct Definition<attrs::Svd> : attrs::Svd {
  TensorType type(const Typing& t) const {
    const Shape& shape = stack_shape(t, 0);
    const int64_t count = shape[1], length = shape[2];
    t.require(count <= length);
    return {DType::kF64, {shape[0], count, with_vectors ? 1 + length + count : 1}};
  }

  void gradient(const Adjoint& adjoint) const {
    const auto [values, left, right] =
        unpack_svd(with_vectors ? adjoint.y : prim::emit(Svd{true}, {adjoint.operand(0)}));
    Value weighted = part_of_axis(adjoint.g, 2, 0, 1) * left;
    if (with_vectors) {
      const SingularTriples g = unpack_svd(adjoint.g);
      const Value of_left = matmul(g.left, matrix_transpose(left));
      const Value of_right = matmul(g.right, matrix_transpose(right));
      const Value u = of_left - matrix_transpose(of_left),
                  v = of_right - matrix_transpose(of_right);
      const Value down = expand_dims(values, {2}), across = expand_dims(values, {1});
      const Value is_diagonal = on_diagonal(values.builder(), values.shape()[1]);
      const Value turns = chain_quotient(u + v, where(is_diagonal, 1, down - across)) +
                          chain_quotient(u - v, where(is_diagonal, 1, down + across));
      weighted = weighted + matmul(turns * 0.5, left);
      if (left.shape()[2] > left.shape()[1])
        weighted = weighted + chain_quotient(g.left - matmul(of_left, left), down);
    }
    adjoint.give(0, matmul(matrix_transpose(right), weighted));
  }

  Value batch(const BatchedNode& rows) const { return batch_of_stacks(rows); }
  int row_axis(const RowsInOperand& rows) const { return row_axis_of_stack(rows); }

  // With a = q r, and rotations j that make the rows of j r orthogonal, the left vectors are q j^T.
  Value expand(List<Value> operands) const {
    const Dim count = operands[0].shape()[1];
    const Value largest = largest_magnitude(operands[0], {1, 2});
    const auto [q, r] = unpack_qr(prim::emit(attrs::Qr{}, {scaled_down(operands[0], largest)}));
    const Value rotated = prim::emit(attrs::Jacobi{with_vectors}, {matrix_transpose(r)});
    const Value unsorted = norms_of(part_of_axis(rotated, 2, 0, count));
    const Value order = argsort(squeeze(unsorted, {2}), 1, true);
    const Value norms = permuted_rows(unsorted, order);
    const Value values = where(isfinite(largest), norms * scale_of(largest), NAN);
    if (!with_vectors) return values;
    // A second QR gives orthonormal vectors for the rows that are zero or too small to rotate.
    const Value sorted = permuted_rows(rotated, order);
    const Value directions = part_of_axis(sorted, 2, 0, count) / where(gt(norms, 0), norms, 1);
    const auto [basis, shares] = unpack_qr(prim::emit(attrs::Qr{}, {directions}));
    const Value signs = leading_signs(basis);
    const Value turned = where(lt(expand_dims(diagonal_of(shares), {2}), 0), -signs, signs);
    return concat(
        {values, matmul(part_of_axis(sorted, 2, count, count) * turned, q), basis * signs}, 2);
  }
};
template struct Rules<attrs::Svd>;

template <>
struct Definition<attrs::LeastSquares> : attrs::LeastSquares {
  TensorType type(const Typing& t) const {
    const Shape &a = stack_shape(t, 0), &b = stack_shape(t, 1);
    t.require(must_equal(b[1], a[transposed ? 2 : 1]) && t.operand(2).dtype == DType::kF64 &&
              must_equal(t.operand(2).shape, {a[0]}));
    return {DType::kF64, b.with(1, a[transposed ? 1 : 2])};
  }

  // That of the pseudo-inverse, at a rank that does not change.
  void gradient(const Adjoint& adjoint) const {
    const auto solved = [&](bool is_adjoint, Value sides) {
      return prim::emit(LeastSquares{transposed != is_adjoint},
                        {adjoint.operand(0), sides, adjoint.operand(2)});
    };
    const Value x = adjoint.y, of_b = solved(true, adjoint.g);
    adjoint.give(1, of_b);
    if (!adjoint.wants(0)) return;
    const Value a = transposed ? matrix_transpose(adjoint.operand(0)) : adjoint.operand(0);
    const auto outer = [](Value left, Value right) {
      return matmul(left, matrix_transpose(right));
    };
    const Value of_a = outer(adjoint.operand(1) - matmul(a, x), solved(false, of_b)) -
                       outer(of_b, x) +
                       outer(solved(true, x), adjoint.g - matmul(matrix_transpose(a), of_b));
    adjoint.give(0, transposed ? matrix_transpose(of_a) : of_a);
  }

  Value batch(const BatchedNode& rows) const { return batch_of_systems(rows); }
  int row_axis(const RowsInOperand& rows) const { return row_axis_of_stack(rows); }

  Value expand(List<Value> operands) const {
    auto [values, left, right] = thin_svd(operands[0]);
    if (transposed) std::swap(left, right);
    const Value shares = matmul(left, operands[1]) / expand_dims(values, {2});
    return matmul(matrix_transpose(right),
                  where(expand_dims(is_significant(values, operands[2]), {2}), shares, 0));
  }
};
template struct Rules<attrs::LeastSquares>;

}  // namespace mind
