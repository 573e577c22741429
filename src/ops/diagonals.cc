// Diagonals, and the products of vectors and matrices that only rearrange and multiply.
#include "ops/ops.h"
#include "ops/schema.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

Value diagonal(Value x, Dim offset, int64_t axis1, int64_t axis2) {
  expect_rank_at_least("diagonal", x, 2);
  const Dims axes = normalize_axes("diagonal", {axis1, axis2}, x.rank());
  Dims order;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != axes[0] && axis != axes[1]) order.push_back(axis);
  }
  order.push_back(axes[0]);
  order.push_back(axes[1]);
  const Dim rows = x.shape()[axes[0]];
  const Dim columns = x.shape()[axes[1]];
  const Dim first_row = clamped(-offset, 0, rows);
  const Dim first_column = clamped(offset, 0, columns);
  const Value steps = arange(x.builder(), min_of(rows - first_row, columns - first_column));
  return gather(flatten(prim::transpose(x, order), -2, -1),
                steps * (columns + 1) + (first_row * columns + first_column), -1);
}

Value diag(Value x, Dim offset) {
  if (x.rank() == 2) return diagonal(x, offset, 0, 1);
  if (x.rank() != 1) fail(Code::kRank, "diag takes a vector or a matrix, not ", x.shape());
  const Value by_column = pad(x, {max_of(offset, 0)}, {max_of(-offset, 0)});
  const Dim size = by_column.count();
  return where(eye(x.builder(), size, size, DType::kBool, offset), by_column, 0);
}

Value trace(Value x, Dim offset, int64_t axis1, int64_t axis2) {
  return sum(diagonal(x, offset, axis1, axis2), {-1});
}

Value cross(Value a, Value b, int64_t axis) {
  expect_same_dtype("cross", a, b);
  Values parts[2];
  for (int side = 0; side < 2; ++side) {
    const Value x = side == 0 ? a : b;
    if (!must_equal(x.shape()[normalize_axis("cross", axis, x.rank())], 3)) {
      fail(Code::kDimension, "cross takes vectors of 3 elements, not ", a.shape(), " and ",
           b.shape());
    }
    for (int i = 0; i < 3; ++i) parts[side].push_back(index_axis(x, axis, i));
  }
  const auto minor = [&](int i, int j) {
    return parts[0][i] * parts[1][j] - parts[0][j] * parts[1][i];
  };
  return stack({minor(1, 2), minor(2, 0), minor(0, 1)}, axis);
}

Value kron(Value a, Value b) {
  expect_same_dtype("kron", a, b);
  const int rank = std::max(a.rank(), b.rank());
  Shape outer, inner, merged;
  for (int axis = -rank; axis < 0; ++axis) {
    const auto extent = [&](Value x) {
      return axis < -x.rank() ? Dim(1) : x.shape()[x.rank() + axis];
    };
    outer.append(Shape{extent(a), 1});
    inner.append(Shape{1, extent(b)});
    merged.push_back(element_count({extent(a), extent(b)}));
  }
  return prim::reshape(prim::reshape(a, outer) * prim::reshape(b, inner), merged);
}

constexpr Schema kOps[] = {
    define<diagonal>(
        "diagonal(x: tensor, offset|k: extent = 0, axis1: int = 0, axis2: int = 1) -> elements",
        "The diagonal of two axes that is `offset` above the main one, as a last axis."),
    define<diag>("diag(x: tensor, k: extent = 0) -> elements",
                 "A matrix with this vector on diagonal `k`, or that diagonal of a matrix."),
    define<trace>("trace(x: tensor, offset|k: extent = 0, axis1: int = 0, axis2: int = 1) -> total",
                  "The sum of a diagonal."),
    define<cross>("cross(a: operand, b: operand, axis|dim: int = -1)",
                  "The cross product of vectors of 3 elements."),
    define<kron>("kron(a: operand, b: operand)",
                 "The Kronecker product: a block `a[i, j] * b` for each element of `a`."),
};

}  // namespace

Family diagonals_family() { return {"Products", kOps}; }

}  // namespace mind::ops
