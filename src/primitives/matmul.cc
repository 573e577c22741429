#include "primitives/products.h"

namespace mind {
namespace {

using namespace ops;

// A product's extents and strides, as in `MatMulSpec`.
struct Product {
  Shape batch;
  Dim m;
  Shape a_strides;
  Shape b_strides;

  // Against one shared matrix, the batch is just more rows: one large product packs it once.
  void merge_batch_into_rows() {
    const int batch_rank = batch.size();
    if (batch_rank == 0) return;
    for (int axis = 0; axis < batch_rank; ++axis) {
      if (b_strides[axis] != 0 && batch[axis] != 1) return;
    }
    const SymbolicLayout rows =
        SymbolicLayout{batch.inserted(batch_rank, m), a_strides.range(0, batch_rank + 1)}
            .collapsed();
    if (rows.shape.size() > 1) return;
    m *= batch.product();
    batch = {};
    a_strides = {rows.strides.empty() ? Dim(0) : rows.strides[0], a_strides.back()};
    b_strides = b_strides.from(batch_rank);
  }
};

}  // namespace

Shape matmul_output(const Typing& t) {
  const Shape& a = t.operand(0).shape;
  const Shape& b = t.operand(1).shape;
  if (a.size() < 2 || b.size() < 2) {
    fail(Code::kRank, "matmul takes matrices, not ", a, " and ", b);
  }
  if (!must_equal(a.back(), b[b.size() - 2])) {
    throw_error(Code::kDimension, cat("matmul: the inner dimensions of ", a, " and ", b, " differ"),
                "the left operand needs as many columns as the right one has rows");
  }
  Shape shape = broadcast_shapes(t.name, a.range(0, a.size() - 2), b.range(0, b.size() - 2));
  shape.push_back(a[a.size() - 2]);
  shape.push_back(b.back());
  return shape;
}

template <>
struct Definition<attrs::MatMul> : attrs::MatMul {
  TensorType type(const Typing& t) const {
    expect_same_dtype(t.name, t.operand(0), t.operand(1));
    expect_computable(t, DTypeClass::kNumber, t.operand(0));
    return {t.operand(0).dtype, matmul_output(t)};
  }

  void gradient(const Adjoint& adjoint) const {
    adjoint.give_product(0, [&](Value g, Value b) {
      return sum_to(prim::matmul(g, matrix_transpose(b)), adjoint.operand(0).shape());
    });
    adjoint.give_product(1, [&](Value g, Value a) {
      if (adjoint.operand(1).rank() == 2) {
        // Shared weights: the batch joins the rows, and one product sums over both.
        a = flatten(a, 0, -2);
        g = flatten(g, 0, -2);
      }
      return sum_to(prim::matmul(matrix_transpose(a), g), adjoint.operand(1).shape());
    });
  }

  // A shared matrix meets all the rows in one product.
  Value batch(const BatchedNode& rows) const {
    const auto [a, a_batched] = rows.operands[0];
    const auto [b, b_batched] = rows.operands[1];
    const Shape shape = rows.node.shape().inserted(0, rows.batch.size);
    if (!b_batched && b.rank() == 2)
      return prim::reshape(prim::matmul(flatten(a, 0, -2), b), shape);
    if (!a_batched && a.rank() == 2 && surely_equal(b.shape().back(), 1)) {
      const Value vectors = flatten(squeeze(b, {-1}), 0, -2);
      return prim::reshape(prim::matmul(vectors, matrix_transpose(a)), shape);
    }
    return rows.emit_broadcasting(rows.operands);
  }

  int row_axis(const RowsInOperand& rows) const {
    const int summed = rows.operand_shape().size() - (rows.operand == 0 ? 1 : 2);
    return rows.axis == summed ? kMixedRows : rows.from_the_end();
  }

  void lower(NodeLowering& lowering) const {
    if (lowering.zero_if_an_operand_is_empty()) return;
    const Shape& shape = lowering.node.shape();
    const int batch_rank = shape.size() - 2;
    const Dim n = shape.back();
    const Dim k = lowering.operand(0).shape().back();
    Product product{shape.range(0, batch_rank), shape[batch_rank]};
    std::vector<plan::Argument> arguments;
    arguments.reserve(4);
    const auto strides_of = [&](size_t operand, Dim height, Dim width) {
      const View& matrices = lowering.strided(operand);
      arguments.push_back(matrices.argument());
      return plan::broadcast_layout(matrices.layout,
                                    Shape(product.batch).append(Shape{height, width}))
          .strides;
    };
    product.a_strides = strides_of(0, product.m, k);
    product.b_strides = strides_of(1, k, n);
    product.merge_batch_into_rows();
    MatMulSpec spec{lowering.node.dtype(),
                    words_of(product.batch),
                    product.m.word(),
                    n.word(),
                    k.word(),
                    words_of(product.a_strides),
                    words_of(product.b_strides)};
    spec.a_has_zeros = lowering.comes_from(ScalarOp::kRelu, 0);
    spec.epilogue = lowering.finish_product(arguments);
    lowering.emit(spec, arguments);
  }
};
template struct Rules<attrs::MatMul>;

}  // namespace mind
