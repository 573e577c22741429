// NumPy's linear algebra. As there, the work is in f64 and the results are rounded once.
#include <cfloat>
#include <cmath>

#include "ops/matrices.h"
#include "ops/schema.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

using namespace matrices;

// Python raises NumPy's LinAlgError for a message that has these words.
constexpr std::string_view kFailure = "linear algebra: ";

void require(Value holds, std::string_view op, std::string_view why) {
  prim::assert_that(all(holds), cat(kFailure, why, ", in ", op));
}

// The matrices of an operand as one stack, and the way back for results.
struct Matrices {
  Matrices(std::string_view op, Value x) : dtype(x.dtype()) {
    expect_float(op, x);
    if (x.rank() < 2) fail(Code::kRank, kFailure, op, " takes matrices, not ", x.shape());
    batch = x.shape().range(0, x.rank() - 2);
    rows = x.shape()[x.rank() - 2];
    columns = x.shape().back();
    stack = prim::reshape(cast(x, DType::kF64), {batch.product(), rows, columns});
  }

  static Matrices square(std::string_view op, Value x) {
    const Matrices a(op, x);
    if (a.rows != a.columns)
      fail(Code::kDimension, kFailure, op, " takes square matrices, not ", x.shape());
    return a;
  }

  Value unstacked(Value y) const {
    return prim::reshape(y, Shape(batch).append(y.shape().from(1)));
  }
  Value result(Value y) const { return cast(unstacked(y), dtype); }
  Value identity(Dim n) const {
    return prim::broadcast(eye(stack.builder(), n, n, DType::kF64), {stack.shape()[0], n, n});
  }

  DType dtype;
  Shape batch;
  int64_t rows;
  int64_t columns;
  Value stack;
};

// `method` takes two stacks of one length. A vector b is one column, and the batches broadcast.
Value solve_with(std::string_view op, const Matrices& a, Value b,
                 FunctionRef<Value(Value, Value)> method) {
  mind::expect_same_dtype(op, {a.dtype, Shape(a.batch).append(Shape{a.rows, a.columns})}, b.type());
  expect_rank_at_least(op, b, 1);
  if (b.rank() == 1) return squeeze(solve_with(op, a, expand_dims(b, {1}), method), {-1});
  if (!must_equal(b.shape()[b.rank() - 2], a.rows)) {
    fail(Code::kDimension, op, ": the matrices have ", a.rows,
         " rows, but the right-hand sides have ", b.shape()[b.rank() - 2]);
  }
  const Dim sides = b.shape().back();
  const Shape batch = broadcast_shapes(op, a.batch, b.shape().range(0, b.rank() - 2));
  const auto stacked = [&](Value x, Dim width) {
    return prim::reshape(prim::broadcast(x, Shape(batch).append(Shape{a.rows, width})),
                         {batch.product(), a.rows, width});
  };
  const Value right = stacked(cast(b, DType::kF64), sides);
  Value x;
  if (surely_equal(a.batch.product(), 1)) {
    // One matrix is factorised once, and all the right-hand sides are its columns.
    const Value wide = prim::reshape(swap_axes(right, 0, 1), {1, a.rows, batch.product() * sides});
    x = swap_axes(prim::reshape(method(a.stack, wide), {a.columns, batch.product(), sides}), 0, 1);
  } else {
    x = method(stacked(a.unstacked(a.stack), a.columns), right);
  }
  return cast(prim::reshape(x, Shape(batch).append(Shape{a.columns, sides})), a.dtype);
}

Value checked_solve(std::string_view op, Value a, Value b) {
  require(ne(diagonal_of(prim::emit(attrs::Lu{}, {stop_gradient(a)})), 0), op, "Singular matrix");
  return prim::emit(attrs::Solve{}, {a, b});
}

Value solve(Value a, Value b) {
  return solve_with("solve", Matrices::square("solve", a), b, [](Value matrices, Value sides) {
    return checked_solve("solve", matrices, sides);
  });
}

Value solve_triangular(Value a, Value b, bool lower, bool unit_diagonal) {
  constexpr std::string_view kName = "solve_triangular";
  return solve_with(kName, Matrices::square(kName, a), b, [&](Value matrices, Value sides) {
    if (!unit_diagonal) require(ne(diagonal_of(matrices), 0), kName, "Singular matrix");
    return (lower ? solve_lower : solve_upper)(matrices, sides, unit_diagonal);
  });
}

Value inv(Value x) {
  const Matrices a = Matrices::square("inv", x);
  return a.result(checked_solve("inv", a.stack, a.identity(a.rows)));
}

struct Pivots {
  explicit Pivots(const Matrices& a) {
    const Value packed = prim::emit(attrs::Lu{}, {a.stack});
    const LuFactors parts = unpack_lu(packed);
    factors = parts.factors;
    values = diagonal_of(packed);
    const Value is_inverted =
        triu(gt(expand_dims(parts.order, {2}), expand_dims(parts.order, {1})));
    parity = cast(1 - 2 * (sum(is_inverted, {1, 2}) & 1), DType::kF64);
    sign = parity * prod(ops::sign(stop_gradient(values)), {1});
  }

  Value factors;
  Value values;
  Value sign;    // Of the determinant.
  Value parity;  // Of the permutation.
};

Value det(Value x) {
  const Matrices a = Matrices::square("det", x);
  const Pivots pivots(a);
  const Value is_zero = eq(pivots.values, 0);
  const Value nonzero =
      where(is_zero, pivots.values + stand_in_pivot(pivots.factors), pivots.values);
  const Value product = prod(nonzero, {1}) * pivots.parity;
  // A partial product may leave the range of f64 although the whole does not.
  const Value is_in_range = isfinite(product) & ge(abs(product), DBL_MIN);
  const Value value = where(is_in_range, product, pivots.sign * exp(sum(log(abs(nonzero)), {1})));
  const Value finite = where(isfinite(value), value, 0);
  return a.result(
      where(any(is_zero, {1}) & ~isnan(pivots.sign), finite - stop_gradient(finite), value));
}

Values slogdet(Value x) {
  const Matrices a = Matrices::square("slogdet", x);
  const Pivots pivots(a);
  return {a.result(pivots.sign + 0), a.result(sum(log(abs(pivots.values)), {1}))};
}

Value cholesky(Value x, bool upper) {
  const Matrices a = Matrices::square("cholesky", x);
  const Value lower = prim::emit(attrs::Cholesky{}, {upper ? matrix_transpose(a.stack) : a.stack});
  require(gt(diagonal_of(lower), 0), "cholesky", "Matrix is not positive definite");
  return a.result(upper ? matrix_transpose(lower) : lower);
}

// Adds rows to orthonormal ones, until they are a basis. Projecting the given rows out again, and
// restoring the lengths, changes next to nothing, but makes the new rows follow them in a gradient.
Value completed(Value rows) {
  const Dim count = rows.shape()[1], missing = rows.shape()[2] - count;
  if (missing == 0) return rows;
  const Value square = pad(stop_gradient(rows), {0, 0, 0}, {0, missing, 0});
  const Value others =
      part_of_axis(unpack_qr(prim::emit(attrs::Qr{}, {square})).q, 1, count, missing);
  const Value overlap = matmul(others, matrix_transpose(rows));
  const Value apart = others - matmul(overlap, rows);
  return concat({rows, apart + matmul(overlap * 0.5, matmul(matrix_transpose(overlap), apart))}, 1);
}

Values qr(Value x, bool complete) {
  const Matrices a("qr", x);
  const int64_t count = std::min(a.rows, a.columns);
  const Value columns = matrix_transpose(part_of_axis(a.stack, 2, 0, count));
  const Value largest = largest_magnitude(columns, {2});
  auto [q, r] = unpack_qr(prim::emit(attrs::Qr{}, {scaled_down(columns, largest)}));
  const Value is_finite = all(isfinite(largest), {1}, true);
  q = where(is_finite, q, NAN);
  r = triu(matrix_transpose(where(is_finite, r * scale_of(largest), NAN)));
  if (a.columns > count)
    r = concat({r, matmul(q, part_of_axis(a.stack, 2, count, a.columns - count))}, 2);
  if (!complete) return {a.result(matrix_transpose(q)), a.result(r)};
  return {a.result(matrix_transpose(completed(q))),
          a.result(pad(r, {0, 0, 0}, {0, a.rows - count, 0}))};
}

Values eigen(std::string_view op, Value x, bool upper, bool with_vectors) {
  const Matrices a = Matrices::square(op, x);
  const Value symmetric = symmetric_from_lower(upper ? matrix_transpose(a.stack) : a.stack);
  const Value largest = largest_magnitude(symmetric, {1, 2});
  require(isfinite(largest), op, "Eigenvalues did not converge, as the matrix is not finite");
  const Value packed = prim::emit(attrs::Eigh{with_vectors}, {scaled_down(symmetric, largest)});
  const Value values = index_axis(packed, 1, 0) * squeeze(scale_of(largest), {2});
  const Value order = argsort(values, 1);
  if (!with_vectors) return {a.result(permuted_rows(values, order))};
  const Value vectors = permuted_rows(part_of_axis(packed, 1, 1, a.rows), order);
  return {a.result(permuted_rows(values, order)),
          a.result(matrix_transpose(vectors * leading_signs(vectors)))};
}

Values eigh(Value x, bool upper) { return eigen("eigh", x, upper, true); }
Value eigvalsh(Value x, bool upper) { return eigen("eigvalsh", x, upper, false)[0]; }

Matrices finite_matrices(std::string_view op, Value x) {
  const Matrices a(op, x);
  require(isfinite(a.stack), op, "SVD did not converge, as the matrix is not finite");
  return a;
}

Values svd(Value x, bool full_matrices) {
  const Matrices a = finite_matrices("svd", x);
  const auto [values, left, right] = thin_svd(a.stack);
  return {a.result(matrix_transpose(full_matrices ? completed(left) : left)), a.result(values),
          a.result(full_matrices ? completed(right) : right)};
}

Value svdvals(Value x) {
  const Matrices a = finite_matrices("svdvals", x);
  return a.result(thin_svd(a.stack, false).values);
}

// A negative share stands for the precision of f64, as in LAPACK.
Value share_for(Value stack, Value share) {
  return prim::broadcast(where(lt(share, 0), DBL_EPSILON / 2, share), {stack.shape()[0]});
}

Values lstsq(Value x, Value b, std::optional<Operand> rcond) {
  const Matrices a = finite_matrices("lstsq", x);
  const Value share = staged_scalar(
      "lstsq", rcond ? *rcond : DBL_EPSILON * static_cast<double>(std::max(a.rows, a.columns)),
      x.builder(), DType::kF64);
  const Value solution = solve_with("lstsq", a, b, [&](Value matrices, Value sides) {
    return prim::emit(attrs::LeastSquares{}, {matrices, sides, share_for(matrices, share)});
  });
  const Value values = thin_svd(a.stack).values;
  return {solution, a.unstacked(sum(is_significant(values, share_for(a.stack, share)), {1})),
          a.result(values)};
}

Value pinv(Value x, Operand rcond) {
  const Matrices a = finite_matrices("pinv", x);
  const Value share = staged_scalar("pinv", rcond, x.builder(), DType::kF64);
  // The identity is the smaller of the two.
  const bool is_tall = a.rows > a.columns;
  const Value y =
      prim::emit(attrs::LeastSquares{is_tall},
                 {a.stack, a.identity(std::min(a.rows, a.columns)), share_for(a.stack, share)});
  return a.result(is_tall ? matrix_transpose(y) : y);
}

constexpr Schema kOps[] = {
    define<solve>("solve(a: data, b: data)",
                  "The `x` for which `a @ x` is `b`, which is one vector or holds matrices. Here "
                  "and below, the last two axes are the matrices and the others broadcast. A "
                  "singular `a` is an error."),
    define<solve_triangular>(
        "solve_triangular(a: data, b: data, lower: bool = false, unit_diagonal: bool = false)",
        "`solve`, reading only the upper or the lower triangle of `a`."),
    define<inv>("inv(a: data)", "The inverse. A singular matrix is an error."),
    define<det>("det(a: data)", "The determinant."),
    define<slogdet>("slogdet(a: data) -> tensor, tensor",
                    "The determinant's sign, and the logarithm of its magnitude."),
    define<cholesky>("cholesky(a: data, upper: bool = false)",
                     "The lower triangular `l` for which `l @ transpose(l)` is `a`, or its "
                     "transpose. It reads that same triangle of `a`. A matrix that is not positive "
                     "definite is an error."),
    define<qr>("qr(a: data, complete: bool = false) -> tensor, tensor",
               "Orthonormal columns `q` and an upper triangular `r` whose product is `a`. With "
               "`complete`, `q` is square."),
    define<eigh>("eigh(a: data, upper: bool = false) -> tensor, tensor",
                 "The rising eigenvalues of a symmetric matrix, and its eigenvectors as columns. "
                 "It reads one triangle. Each vector's largest element is positive."),
    define<eigvalsh>("eigvalsh(a: data, upper: bool = false)", "The eigenvalues of `eigh` alone."),
    define<svd>("svd(a: data, full_matrices: bool = true) -> tensor, tensor, tensor",
                "`u`, the falling singular values `s`, and `vh`. With `full_matrices`, `u` and "
                "`vh` are square, and without it `u * s @ vh` is `a`."),
    define<svdvals>("svdvals(a: data)", "The singular values of `svd` alone."),
    define<lstsq>("lstsq(a: data, b: data, rcond: scalar = none) -> tensor, indices, tensor",
                  "The shortest `x` that minimises the length of `a @ x - b`, the rank of `a`, and "
                  "its singular values. Those up to `rcond` times the largest count as 0. By "
                  "default that is the precision of `f64` times the larger extent."),
    define<pinv>("pinv(a: data, rcond: scalar = 1e-15)",
                 "The pseudo-inverse, with `rcond` as in `lstsq`."),
};

}  // namespace

Family decompositions_family() { return {"Linear algebra", kOps}; }

}  // namespace mind::ops
