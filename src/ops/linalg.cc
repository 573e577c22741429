#include "ops/linalg.h"

#include "ops/schema.h"
#include "ops/shape.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

void expect_contractible(std::string_view op, Value a, Value b) {
  expect_same_dtype(op, a, b);
  if (a.rank() == 0 || b.rank() == 0) {
    throw_error(Code::kRank,
                cat(op, " takes vectors or matrices, not ", a.shape(), " and ", b.shape()),
                "multiply by a scalar with *");
  }
  if (a.dtype() == DType::kBool) fail(Code::kDTypeNotAllowed, op, " takes numbers, not ", a.type());
  if (!must_equal(a.shape().back(), b.shape()[std::max(b.rank() - 2, 0)])) {
    throw_error(Code::kDimension,
                cat(op, ": the inner dimensions of ", a.shape(), " and ", b.shape(), " differ"),
                "the left operand needs as many columns as the right one has rows");
  }
}

}  // namespace

Value matmul(Value a, Value b) {
  expect_contractible("matmul", a, b);
  if (a.rank() > 1 && b.rank() > 1) return prim::matmul(a, b);
  if (b.rank() > 1) return squeeze(prim::matmul(expand_dims(a, {0}), b), {-2});
  if (a.rank() > 1) return squeeze(prim::matmul(a, expand_dims(b, {1})), {-1});
  // A single chain of multiply-adds could not use vectors; a sum can.
  return cast(prim::reduce(ReduceKind::kSum, widened(a) * widened(b), 0, 1), a.dtype());
}

Value dot(Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0) {
    expect_same_dtype("dot", a, b);
    return a * b;
  }
  expect_contractible("dot", a, b);
  if (a.rank() == 1 || b.rank() <= 2) return matmul(a, b);
  const Shape shape = a.shape().erased(a.rank() - 1).append(b.shape().erased(b.rank() - 2));
  return prim::reshape(prim::matmul(a, flatten(move_axis(b, -2, 0), 1)), shape);
}

Value matrix_transpose(Value x) {
  expect_rank_at_least("matrix_transpose", x, 2);
  return swap_axes(x, -1, -2);
}

namespace {

Value outer(Value a, Value b) { return expand_dims(flatten(a), {1}) * flatten(b); }

constexpr Schema kOps[] = {
    define<matmul>("matmul(a: operand, b: operand)",
                   "`a @ b`. The leading axes broadcast, and a vector counts as a row on the left "
                   "and as a column on the right."),
    define<dot>("dot(a: operand, b: operand)", "NumPy's dot product."),
    define<outer>("outer(a: operand, b: operand)",
                  "The product of each element of `a` with each element of `b`."),
};

}  // namespace

Family linalg_family() { return {"Products", kOps}; }

}  // namespace mind::ops
