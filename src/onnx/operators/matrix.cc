#include "onnx/operator.h"
#include "ops/einsum.h"
#include "ops/ops.h"
#include "ops/support.h"

namespace mind::onnx {
namespace {

using namespace ops;

Results product(const NodeView& node) {
  return cast(matmul(widened(node[0]), widened(node[1])), node[0].dtype());
}

Results general_product(const NodeView& node) {
  const auto oriented = [&](Value x, std::string_view transposes) {
    return node.integer(transposes, 0) != 0 && x.rank() > 1 ? matrix_transpose(x) : x;
  };
  const auto scaled = [&](Value x, std::string_view name) {
    const double factor = node.number(name, 1);
    if (factor == 1) return x;
    return is_float(x.dtype()) ? x * factor : cast(cast(x, DType::kF64) * factor, x.dtype());
  };
  const Value a = widened(node.opset() < 29 ? node.of_rank(0, 2, 2) : node.of_rank(0, 1));
  const Value b = widened(node[1]);
  require(b.rank() == 2, "B should be a matrix, not ", b.shape());
  Value y = scaled(matmul(oriented(a, "transA"), oriented(b, "transB")), "alpha");
  if (node.has(2) && node.number("beta", 1) != 0) {
    const Value offset = scaled(widened(node[2]), "beta");
    expect_broadcasts_to("Gemm", "C", offset, y.shape());
    y = y + offset;
  }
  return cast(y, node[0].dtype());
}

// Each row meets the matrices of the groups that it selects.
Results grouped_product(const NodeView& node) {
  const Value rows = widened(node.of_rank(0, 2, 2));
  const Value groups = node.of_rank(2, 2, 2);
  Value weights = widened(node[1]);
  require(weights.rank() == 3 && groups.shape()[0] == rows.shape()[0], "the weights ",
          weights.shape(), " or the indices ", groups.shape(), " do not fit ", rows.shape());
  if (node.integer("transB", 0) != 0) weights = matrix_transpose(weights);
  // Copying the selected matrices is the cheaper way only while they are few.
  Value y = groups.count() < weights.shape()[0]
                ? squeeze(matmul(expand_dims(rows, {1, 2}), gather(weights, groups)), {2})
                : prim::gather(swap_axes(matmul(rows, weights), 0, 1), groups, 1, 1);
  if (node.has(3)) y = y + gather(widened(node.of_rank(3, 2, 2)), groups);
  return cast(y, node[0].dtype());
}

Results summation(const NodeView& node) {
  require(node.has_attribute("equation"), "the attribute equation is missing");
  return einsum(node.text("equation"), node.inputs());
}

// Gaussian elimination with partial pivoting. Each step leaves a matrix that is one smaller.
Results determinant(const NodeView& node) {
  const Value x = node.of_rank(0, 2);
  const int down = x.rank() - 2;
  require(x.shape()[down] == x.shape().back(), "the matrices of ", x.shape(), " are not square");
  Value rest = widened(x);
  Value result = ones(node.builder(), x.shape().range(0, down).append(Dims{1, 1}), rest.dtype());
  for (int64_t size = x.shape().back(); size > 0; --size) {
    const Value best = argmax(abs(slice_axis(rest, -1, {0, 1})), {down}, true);
    const Value pivot_row = take_along_axis(rest, best, down);
    const Value pivot = slice_axis(pivot_row, -1, {0, 1});
    const Value is_best = eq(prim::iota(node.builder(), {size, 1}), best);
    const Value others =
        slice_axis(where(is_best, slice_axis(rest, down, {0, 1}), rest), down, {1, {}});
    const Value factors = slice_axis(others, -1, {0, 1}) / where(eq(pivot, 0), 1, pivot);
    rest = slice_axis(others - factors * pivot_row, -1, {1, {}});
    result = result * where(eq(best, 0), pivot, -pivot);
  }
  return cast(squeeze(result, {-2, -1}), x.dtype());
}

constexpr Operator kOperators[] = {
    {"Det", 11, determinant},
    {"Einsum", 12, summation, {"Inputs...", "equation"}},
    {"Gemm", 7, general_product, {"A B C", "alpha beta transA transB"}},
    {"GroupedMatMul",
     29,
     grouped_product,
     {"input weights group_indices bias", "transB"},
     "With many rows, it multiplies each by every group."},
    {"MatMul", 1, product, {"A B"}},
};

}  // namespace

Family matrix_operators() { return {"matrix", kOperators}; }

}  // namespace mind::onnx
