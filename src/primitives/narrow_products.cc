// Products of floats with weights that stay in 16 bits or fewer.
#include "ops/control.h"
#include "ops/quantization.h"
#include "primitives/products.h"

namespace mind {
namespace {

using namespace ops;

bool is_half(DType dtype) { return dtype == DType::kF16 || dtype == DType::kBF16; }

// `groups` is the shape of the scales and of the zero points.
void expect_narrow(const Typing& t, bool rounds_activations, const Shape& groups) {
  const size_t count = t.node.operands.size();
  const DType dtype = t.operand(1).dtype;
  t.require(t.operand(0).dtype == DType::kF32);
  t.require(count == 2 ? is_half(dtype) && !rounds_activations : is_byte(dtype));
  if (count > 2) {
    t.require(t.operand(2).dtype == DType::kF32 || t.operand(2).dtype == DType::kF16);
    t.require(must_equal(t.operand(2).shape, groups));
  }
  if (count > 3) t.require(t.operand(3).dtype == dtype && must_equal(t.operand(3).shape, groups));
}

QuantizedTensor weights_of(List<Value> operands, int bits, int64_t block) {
  return {operands[1], operands.size() > 2 ? operands[2] : Value(),
          operands.size() > 3 ? operands[3] : Value(), bits, block};
}

Values operands_of(const Adjoint& adjoint) {
  Values operands;
  for (size_t i = 0; i < adjoint.node.operands.size(); ++i) operands.push_back(adjoint.operand(i));
  return operands;
}

Value scaled_filter(const QuantizedTensor& filter) {
  return filter.scales ? centred_values(filter) * cast(filter.scales, DType::kF32)
                       : cast(filter.values, DType::kF32);
}

WeightScales lower_scales(NodeLowering& lowering, std::vector<plan::Argument>& arguments) {
  const size_t count = lowering.node.operands.size();
  for (size_t i = 2; i < count; ++i) arguments.push_back(lowering.dense(i).argument());
  return {count > 2 ? std::optional(lowering.operand(2).dtype()) : std::nullopt, count > 3};
}

}  // namespace

template <>
struct Definition<attrs::NarrowMatMul> : attrs::NarrowMatMul {
  TensorType type(const Typing& t) const {
    const size_t count = t.node.operands.size();
    t.require(count >= 2 && count <= 4);
    const Shape& x = t.operand(0).shape;
    const auto& [dtype, values] = t.operand(1);
    t.require(x.size() >= 2 && values.size() == 2);
    t.require(bits == 8 * size_of(dtype) || (bits == 4 && dtype == DType::kU8));
    const int64_t terms = values[1] * (bits == 4 ? 2 : 1);
    t.require(terms > 0 && must_equal(x.back(), terms));
    t.require(block == terms ||
              (count > 2 && block > 0 && block < terms && block % kBlockUnit == 0));
    t.require(!rounds_activations || block <= kMostIntegerTerms);
    expect_narrow(t, rounds_activations, {values[0], ceil_div(terms, block)});
    return {DType::kF32, x.with(x.size() - 1, values[0])};
  }

  // The rounding of activations counts as the identity.
  void gradient(const Adjoint& adjoint) const {
    const QuantizedTensor weights = weights_of(operands_of(adjoint), bits, block);
    if (adjoint.wants(0)) adjoint.give(0, prim::matmul(adjoint.g, dequantize(weights)));
    const size_t trained = weights.scales ? 2 : 1;
    if (!adjoint.wants(trained)) return;
    Value g = prim::matmul(matrix_transpose(flatten(adjoint.g, 0, -2)),
                           flatten(adjoint.operand(0), 0, -2));
    if (weights.scales) g = sum(in_blocks(g * centred_values(weights), block), {-1});
    adjoint.give(trained, cast(g, adjoint.operand(trained).dtype()));
  }

  Value batch(const BatchedNode& rows) const { return batch_of_samples(rows); }

  int row_axis(const RowsInOperand& rows) const {
    return rows.operand == 0 ? rows.unless_along(rows.operand_shape().size() - 1) : kMixedRows;
  }

  Value expand(List<Value> operands) const {
    const Value x = operands[0];
    const QuantizedTensor weights = weights_of(operands, bits, block);
    if (!rounds_activations) return prim::matmul(x, matrix_transpose(dequantize(weights)));
    const auto [bytes, scales] = round_activations(in_blocks(flatten(x, 0, -2), block));
    const Value values = cast(in_blocks(centred_values(weights), block), DType::kI32);
    const Values by_block{move_axis(cast(bytes, DType::kI32), 1, 0), move_axis(scales, 1, 0),
                          prim::transpose(values, {1, 2, 0}),
                          matrix_transpose(cast(weights.scales, DType::kF32))};
    const auto add_block = [](List<Value> total, List<Value> of) {
      return Scanned{{total[0] + cast(prim::matmul(of[0], of[2]), DType::kF32) * (of[1] * of[3])}};
    };
    const Value start = zeros(x.builder(), {bytes.shape()[0], values.shape()[0]});
    const Dim blocks = bytes.shape()[1];
    return prim::reshape(scan(x.builder(), blocks, {start}, by_block, add_block).carried[0],
                         x.shape().with(x.rank() - 1, values.shape()[0]));
  }

  void lower(NodeLowering& lowering) const {
    const Shape& x = lowering.operand(0).shape();
    std::vector arguments{lowering.dense(0).argument()};
    const View values = lowering.strided(1);
    arguments.push_back(values.argument());
    const NarrowMatMulSpec spec{x.product(0, x.size() - 1).word(),
                                values.layout.shape[0].word(),
                                x.back(),
                                values.dtype,
                                bits,
                                block,
                                words_of(values.layout.strides),
                                rounds_activations,
                                lower_scales(lowering, arguments),
                                lowering.finish_product(arguments)};
    lowering.emit(spec, arguments);
  }
};
template struct Rules<attrs::NarrowMatMul>;

template <>
struct Definition<attrs::NarrowConv> : attrs::NarrowConv {
  TensorType type(const Typing& t) const {
    t.require(t.node.operands.size() >= 2 && t.node.operands.size() <= 4);
    const Shape shape = conv_output(t, t.operand(0).shape, t.operand(1).shape, conv.geometry);
    expect_narrow(t, rounds_activations, {shape.back()});
    return {DType::kF32, shape};
  }

  void gradient(const Adjoint& adjoint) const {
    const Value image = adjoint.operand(0);
    const QuantizedTensor filter = weights_of(operands_of(adjoint), 8, 0);
    if (adjoint.wants(0)) {
      adjoint.give(0, conv2d_transpose(adjoint.g, scaled_filter(filter), conv.geometry,
                                       image.shape()[1], image.shape()[2]));
    }
    const size_t trained = filter.scales ? 2 : 1;
    if (!adjoint.wants(trained)) return;
    const Shape& taps = filter.values.shape();
    Value g = prim::conv_filter_grad(image, adjoint.g, conv.geometry, taps[0], taps[1]);
    if (filter.scales) g = sum(g * centred_values(filter), {0, 1, 2});
    adjoint.give(trained, cast(g, adjoint.operand(trained).dtype()));
  }

  Value batch(const BatchedNode& rows) const { return batch_of_samples(rows); }

  int row_axis(const RowsInOperand& rows) const {
    return rows.operand == 0 && rows.axis == 0 ? 0 : kMixedRows;
  }

  Value expand(List<Value> operands) const {
    const Value image = operands[0];
    const QuantizedTensor filter = weights_of(operands, 8, 0);
    if (!rounds_activations) return prim::conv(image, scaled_filter(filter), conv.geometry);
    const auto [bytes, scales] = round_activations(flatten(image, 1));
    const Value sums = integer_conv(prim::reshape(bytes, image.shape()), filter.values, {},
                                    zero_points_of(filter), conv.geometry);
    return cast(sums, DType::kF32) *
           (expand_dims(scales, {1, 2}) * cast(filter.scales, DType::kF32));
  }

  // With rounded activations it is always expanded.
  void lower(NodeLowering& lowering) const {
    MIND_CHECK(!rounds_activations);
    if (lowering.zero_if_an_operand_is_empty()) return;
    std::vector arguments{lowering.dense(0).argument()};
    const NarrowConvSpec spec{conv_shapes(lowering, conv.geometry),
                              lower_filter(lowering, arguments), lower_scales(lowering, arguments),
                              lowering.finish_product(arguments)};
    lowering.emit(spec, arguments);
  }
};
template struct Rules<attrs::NarrowConv>;

}  // namespace mind
