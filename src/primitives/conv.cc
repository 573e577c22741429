// A 2-D convolution, and its gradient for the filter.
#include "primitives/products.h"

namespace mind {
namespace {

using namespace ops;

void expect_floats(const Typing& t) {
  expect_same_dtype(t.name, t.operand(0), t.operand(1));
  expect_computable(t, DTypeClass::kFloat, t.operand(0));
}

Value image_gradient(const Adjoint& adjoint, Value output, Value filter,
                     const ConvGeometry& geometry) {
  const Shape& image = adjoint.operand(0).shape();
  return conv2d_transpose(output, filter, geometry, image[1], image[2]);
}

// Each row of the batch becomes its own groups of channels. `geometry` is part of `attrs`.
template <class Attrs>
Value batch_as_groups(const BatchedNode& rows, const Attrs& attrs, ConvGeometry& geometry) {
  const auto grouped = [&](size_t i) { return flatten(move_axis(rows.stacked(i), 0, 3), 3, 4); };
  geometry.groups = element_count({geometry.groups, rows.batch.size});
  const Value result = prim::emit(attrs, {grouped(0), grouped(1)});
  return move_axis(prim::reshape(result, rows.node.shape().inserted(3, rows.batch.size)), 3, 0);
}

}  // namespace

Shape conv_output(const Typing& t, const Shape& image, const Shape& filter,
                  const ConvGeometry& geometry) {
  // Preparing a convolution makes a table with an offset for each of a window's inputs.
  constexpr int64_t kMaxWindowInputs = int64_t{1} << 26;
  if (image.size() != 4 || filter.size() != 4) {
    fail(Code::kRank, t.name, " takes an NHWC image and an HWIO filter, both of rank 4, not ",
         image, " and ", filter);
  }
  const auto& [height, width, groups] = geometry;
  if (groups < 1 || !must_divide(groups, image[3]) || !must_divide(groups, filter[3])) {
    fail(Code::kDimension, t.name, ": ", groups, " groups do not divide the channels of image ",
         image, " and filter ", filter);
  }
  if (!must_equal(image[3] / groups, filter[2])) {
    throw_error(
        Code::kDimension,
        cat(t.name, ": image ", image, " has ", image[3] / groups,
            " channels in a group, but filter ", filter, " takes ", filter[2]),
        "images are [batch, height, width, channels]; filters are [height, width, in, out]");
  }
  if (element_count(filter.range(0, 3)) > kMaxWindowInputs) {
    fail(Code::kLimit, t.name, ": a window of filter ", filter, " has more than 2^26 inputs");
  }
  expect_window(t.name, height, filter[0]);
  expect_window(t.name, width, filter[1]);
  return {image[0], height.positions(image[1], filter[0]), width.positions(image[2], filter[1]),
          filter[3]};
}

template <>
struct Definition<attrs::Conv> : attrs::Conv {
  TensorType type(const Typing& t) const {
    expect_floats(t);
    return {t.operand(0).dtype, conv_output(t, t.operand(0).shape, t.operand(1).shape, geometry)};
  }

  void gradient(const Adjoint& adjoint) const {
    adjoint.give_product(
        0, [&](Value g, Value filter) { return image_gradient(adjoint, g, filter, geometry); });
    adjoint.give_product(1, [&](Value g, Value image) {
      const Shape& filter = adjoint.operand(1).shape();
      return prim::conv_filter_grad(image, g, geometry, filter[0], filter[1]);
    });
  }

  Value batch(const BatchedNode& rows) const {
    Conv changed = *this;
    if (rows.operands[1].batched) return batch_as_groups(rows, changed, changed.geometry);
    const Value images = flatten(rows.operands[0].value, 0, 1);
    return prim::reshape(prim::emit(changed, {images, rows.operands[1].value}),
                         rows.node.shape().inserted(0, rows.batch.size));
  }

  int row_axis(const RowsInOperand& rows) const {
    return rows.operand == 0 && rows.axis == 0 ? 0 : kMixedRows;
  }

  void lower(NodeLowering& lowering) const {
    if (lowering.zero_if_an_operand_is_empty()) return;
    std::vector arguments{lowering.dense(0).argument(), lowering.dense(1).argument()};
    const ConvSpec spec{
        {lowering.node.dtype(), words_of(lowering.operand(0).shape()),
         words_of(lowering.operand(1).shape()), words_of(lowering.node.shape()), geometry},
        lowering.finish_product(arguments),
        lowering.comes_from(ScalarOp::kRelu, 0),
        lowering.comes_from(ScalarOp::kSelect, 0)};
    lowering.emit(spec, arguments);
  }
};
template struct Rules<attrs::Conv>;

template <>
struct Definition<attrs::ConvFilterGrad> : attrs::ConvFilterGrad {
  TensorType type(const Typing& t) const {
    expect_floats(t);
    const Shape& image = t.operand(0).shape;
    const Shape& output = t.operand(1).shape;
    t.require(image.size() == 4 && output.size() == 4 && conv.geometry.groups >= 1);
    const Shape filter{filter_height, filter_width, image[3] / conv.geometry.groups, output[3]};
    t.require(must_equal(conv_output(t, image, filter, conv.geometry), output));
    return {t.operand(0).dtype, filter};
  }

  void gradient(const Adjoint& adjoint) const {
    adjoint.give_product(0, [&](Value g, Value output) {
      return image_gradient(adjoint, output, g, conv.geometry);
    });
    adjoint.give_product(1,
                         [&](Value g, Value image) { return prim::conv(image, g, conv.geometry); });
  }

  Value batch(const BatchedNode& rows) const {
    ConvFilterGrad changed = *this;
    return batch_as_groups(rows, changed, changed.conv.geometry);
  }

  int row_axis(const RowsInOperand& /*rows*/) const { return kMixedRows; }

  void lower(NodeLowering& lowering) const {
    if (lowering.zero_if_an_operand_is_empty()) return;
    lowering.run_on_dense(ConvFilterGradSpec{
        {lowering.node.dtype(), words_of(lowering.operand(0).shape()),
         words_of(lowering.node.shape()), words_of(lowering.operand(1).shape()), conv.geometry}});
  }
};
template struct Rules<attrs::ConvFilterGrad>;

}  // namespace mind
