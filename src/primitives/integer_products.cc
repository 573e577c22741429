#include "primitives/products.h"

namespace mind {
namespace {

using namespace ops;

void expect_bytes(const Typing& t, Dim terms, Dim columns) {
  for (const size_t i : {0, 1}) {
    if (!is_byte(t.operand(i).dtype))
      fail(Code::kDTypeNotAllowed, t.name, " takes u8 or i8, not ", t.operand(i));
    t.require(t.operand(i + 2).dtype == t.operand(i).dtype);
  }
  const Shape& zeros = t.operand(3).shape;
  t.require(t.operand(2).shape.empty() && (zeros.empty() || must_equal(zeros, {columns})));
  t.require(must_be_at_most(terms, kMostIntegerTerms));
}

Value centred(List<Value> operands, size_t index, DType dtype) {
  return cast(operands[index], dtype) - cast(operands[index + 2], dtype);
}

// Adds the arguments that follow the two factors.
IntegerEpilogue lower_rest(NodeLowering& lowering, std::vector<plan::Argument>& arguments) {
  arguments.push_back(lowering.dense(2).argument());
  arguments.push_back(lowering.dense(3).argument());
  IntegerEpilogue epilogue = lowering.finish_integer_product(arguments);
  epilogue.weight_zeros = lowering.operand(3).shape().empty() ? Spread::kOne : Spread::kByColumn;
  return epilogue;
}

}  // namespace

template <>
struct Definition<attrs::IntegerMatMul> : attrs::IntegerMatMul {
  TensorType type(const Typing& t) const {
    const Shape shape = matmul_output(t);
    expect_bytes(t, t.operand(0).shape.back(), shape.back());
    return {DType::kI32, shape};
  }

  void gradient(const Adjoint& /*adjoint*/) const {}
  Value batch(const BatchedNode& rows) const { return batch_of_samples(rows); }

  int row_axis(const RowsInOperand& rows) const {
    const int summed = rows.operand_shape().size() - (rows.operand == 0 ? 1 : 2);
    return rows.operand > 1 || rows.axis == summed ? kMixedRows : rows.from_the_end();
  }

  Value expand(List<Value> operands) const {
    return prim::matmul(centred(operands, 0, DType::kI32), centred(operands, 1, DType::kI32));
  }

  void lower(NodeLowering& lowering) const {
    if (lowering.zero_if_an_operand_is_empty()) return;
    const Shape& shape = lowering.node.shape();
    const View a = lowering.dense(0);
    const View b = lowering.strided(1);
    const Dim k = a.layout.shape.back();
    // Against one shared matrix, the batch is just more rows.
    const Shape batch = shape.range(0, b.layout.shape.size() == 2 ? 0 : shape.size() - 2);
    const Dim m = shape.product(batch.size(), shape.size() - 1);
    const auto strides_of = [&](const SymbolicLayout& layout, Dim height, Dim width) {
      return words_of(
          plan::broadcast_layout(layout, Shape(batch).append(Shape{height, width})).strides);
    };
    const Shape a_batch = a.layout.shape.range(0, batch.empty() ? 0 : a.layout.shape.size() - 2);
    std::vector arguments{a.argument(), b.argument()};
    const IntegerMatMulSpec spec{
        a.dtype,
        b.dtype,
        words_of(batch),
        m.word(),
        shape.back().word(),
        k.word(),
        (a_batch.product() * m).word(),
        words_of(plan::broadcast_layout(SymbolicLayout::dense(a_batch), batch).strides),
        strides_of(b.layout, k, shape.back()),
        lower_rest(lowering, arguments)};
    lowering.emit(spec, arguments);
  }
};
template struct Rules<attrs::IntegerMatMul>;

template <>
struct Definition<attrs::IntegerConv> : attrs::IntegerConv {
  TensorType type(const Typing& t) const {
    const Shape shape = conv_output(t, t.operand(0).shape, t.operand(1).shape, conv.geometry);
    expect_bytes(t, t.operand(1).shape.product(0, 3), shape.back());
    return {DType::kI32, shape};
  }

  void gradient(const Adjoint& /*adjoint*/) const {}
  Value batch(const BatchedNode& rows) const { return batch_of_samples(rows); }

  int row_axis(const RowsInOperand& rows) const {
    return rows.operand == 0 && rows.axis == 0 ? 0 : kMixedRows;
  }

  // A convolution takes only floats, and in f64 these sums are exact.
  Value expand(List<Value> operands) const {
    return cast(prim::conv(centred(operands, 0, DType::kF64), centred(operands, 1, DType::kF64),
                           conv.geometry),
                DType::kI32);
  }

  void lower(NodeLowering& lowering) const {
    if (lowering.zero_if_an_operand_is_empty()) return;
    std::vector arguments{lowering.dense(0).argument()};
    const IntegerConvSpec spec{conv_shapes(lowering, conv.geometry),
                               lower_filter(lowering, arguments), lower_rest(lowering, arguments)};
    lowering.emit(spec, arguments);
  }
};
template struct Rules<attrs::IntegerConv>;

}  // namespace mind
