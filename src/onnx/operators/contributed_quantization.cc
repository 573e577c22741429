// The quantised operators that ONNX Runtime's tools write, in the domain com.microsoft.
#include <bit>

#include "onnx/layout.h"
#include "onnx/operators/quantization.h"
#include "onnx/operators/recurrent.h"
#include "onnx/operators/windows.h"
#include "onnx/small_types.h"
#include "ops/ops.h"
#include "ops/quantization.h"
#include "ops/support.h"

namespace mind::onnx {
namespace {

using namespace ops;

// Three inputs from `first` on: a tensor, its scale and its zero point.
Value real_input(const NodeView& node, size_t first) {
  return dequantize(quantized_input(node, first, first + 1, first + 2));
}

Value quantized_result(const NodeView& node, Value y, size_t scale, DType dtype) {
  require(!node.has(scale + 1) || node[scale + 1].dtype() == dtype,
          "the result's zero point should be ", dtype);
  return quantize(y, parameters_for(y, node[scale], node.optional(scale + 1), 1, 0), dtype);
}

Results sum_of_two(const NodeView& node) {
  require(!node.has(7) || node[7].dtype() == node[0].dtype(), "the result's zero point should be ",
          node[0].dtype());
  return requantize(QuantizedSum{{quantized_input(node, 0, 1, 2), quantized_input(node, 3, 4, 5)}},
                    parameters_for(node[0], node[6], node.optional(7), 1, 0), node[0].dtype());
}

Results product_of_two(const NodeView& node) {
  const Value y = combine_in_layout(real_input(node, 0), real_input(node, 3),
                                    [](Value a, Value b) { return a * b; });
  return quantized_result(node, y, 6, node[0].dtype());
}

template <Value (*function)(const NodeView&, Value)>
Results unary(const NodeView& node) {
  return quantized_result(node, function(node, real_input(node, 0)), 3, node[0].dtype());
}

Value in_place_of(const NodeView& node, Value x, std::string_view type) {
  const Arranged in(x);
  return in.restore(node.stage_on(in.value, type));
}

Value pooled(const NodeView& node, Value x, std::string_view type) {
  if (!node.flag("channels_last")) return node.stage_on(x, type);
  return to_channels_last(node.stage_on(from_channels_last(x), type));
}

Value leaky(const NodeView& node, Value x) { return in_place_of(node, x, "LeakyRelu"); }
Value logistic(const NodeView& node, Value x) { return in_place_of(node, x, "Sigmoid"); }
Value average(const NodeView& node, Value x) { return pooled(node, x, "AveragePool"); }
Value global_average(const NodeView& node, Value x) { return pooled(node, x, "GlobalAveragePool"); }
Value reduced_mean(const NodeView& node, Value x) {
  return mean(x, node.dims("axes"), node.flag("keepdims", true));
}

Value probabilities(const NodeView& node, Value x) {
  const int axis = normalize_axis("axis", node.integer("axis", -1), x.rank());
  return prim::reshape(softmax(node.integer("opset") < 13 ? flatten(x, axis) : x, axis), x.shape());
}

Results choose(const NodeView& node) {
  return quantized_result(node, where(node[0], real_input(node, 1), real_input(node, 4)), 7,
                          node[1].dtype());
}

Results join(const NodeView& node) {
  require(node.input_count() >= 5 && node.input_count() % 3 == 2,
          "each part needs a scale and a zero point");
  const Arranged layout(node[2]);
  Values parts;
  for (size_t first = 2; first < node.input_count(); first += 3) {
    const Value part = quantized_result(node, real_input(node, first), 0, node[1].dtype());
    parts.push_back(
        Arranged(part, is_channels_last(node[2]) && part.rank() == node[2].rank()).value);
  }
  return layout.restore(concat(parts, layout.axis(node.integer("axis"))));
}

Results general_product(const NodeView& node) {
  const bool turns_b = node.flag("transB");
  node.of_rank(0, 2, 2);
  node.of_rank(3, 2, 2);
  const Quantized a = quantized_input(node, 0, 1, 2);
  const Quantized b = quantized_input(node, 3, 4, 5, turns_b ? 0 : 1);
  require(a.axis == Quantized::kWhole, "A should have one scale and one zero point");
  Quantized sums = integer_matmul(node, node.flag("transA") ? transposed(a) : a,
                                  turns_b ? transposed(b) : b, node.optional(6));
  sums.scale = sums.scale * node.number("alpha", 1);
  if (!node.has(7)) return dequantize(sums);
  return requantize(sums, parameters_for(sums.values, node[7], node[8], 1, 0), node[8].dtype());
}

Value scaled_product(const NodeView& node, const Quantized& a, size_t b_scale, size_t b_zero,
                     size_t bias) {
  require(a.values.rank() > 0, "A is a scalar");
  const Value sums =
      ops::integer_matmul(a.values, node.of_rank(1, 1), a.zero, of_columns(node.optional(b_zero)));
  const Value y = cast(sums, DType::kF32) * (widened(a.scale) * widened(of_columns(node[b_scale])));
  return cast(node.has(bias) ? with_bias(y, widened(node[bias])) : y, node[b_scale].dtype());
}

Results dynamic_product(const NodeView& node) {
  return scaled_product(node, quantize_by_range(node[0]), 2, 3, 4);
}

Results product_to_float(const NodeView& node) {
  return scaled_product(node, {node[0], of_rows(node[2]), of_rows(node.optional(4))}, 3, 5, 6);
}

int64_t block_size_of(const NodeView& node, std::optional<int64_t> otherwise) {
  constexpr int64_t kLeast = 16;
  const int64_t block = node.integer("block_size", otherwise);
  require(block >= kLeast && block <= kMostIntegerTerms &&
              std::has_single_bit(static_cast<uint64_t>(block)),
          "block_size is ", block, ", but should be a power of two from 16 to ", kMostIntegerTerms);
  return block;
}

Value as_rows(Value x, std::string_view name, Dim rows, Dim length) {
  require(must_equal(x.count(), element_count({rows, length})), name, " is ", x.type(),
          ", but should have ", rows, " rows of ", length);
  return prim::reshape(x, {rows, length});
}

Results block_product(const NodeView& node) {
  const int64_t k = node.integer("K");
  const int64_t n = node.integer("N");
  const auto bits = static_cast<int>(node.integer("bits", 4));
  const int64_t block = block_size_of(node, {});
  require(k > 0 && n > 0, "K and N should be positive");
  const int64_t blocks = ceil_div(element_count({k}), block);
  require(node[1].dtype() == DType::kU8, "B should be u8, not ", node[1].type());
  require(must_equal(node.of_rank(0, 1).shape().back(), k), "K is ", k, ", but A is ",
          node[0].shape());
  QuantizedTensor weights{as_rows(node[1], "B", n, blocks * block * bits / 8),
                          as_rows(node[2], "scales", n, blocks), node.optional(3), bits, block};
  Value& zero = weights.zero_points;
  const bool has_real_zeros = zero && is_float(zero.dtype());
  if (has_real_zeros) {
    zero = as_rows(zero, "zero_points", n, blocks);
  } else if (zero) {
    require(zero.dtype() == DType::kU8, "zero_points should be u8 or floats, not ", zero.type());
    zero =
        slice_axis(unpack_bits(as_rows(zero, "zero_points", n, ceil_div(blocks * bits, 8)), bits),
                   1, {0, blocks});
  } else if (bits == 2) {
    zero = full(node.builder(), {n, blocks}, 2, DType::kU8);
  }
  Value y;
  if (has_real_zeros || node.has(4)) {
    const Value owners = node.has(4) ? as_rows(node[4], "g_idx", 1, k)
                                     : expand_dims(arange(node.builder(), k) / block, {0});
    const auto each = [&](Value x) {
      return cast(x.rank() == 0 ? x : gather(x, flatten(owners), 1), DType::kF32);
    };
    const Value values =
        cast(slice_axis(unpack_bits(weights.values, bits), 1, {0, k}), DType::kF32);
    y = matmul(widened(node[0]),
               matrix_transpose((values - each(zero_points_of(weights))) * each(weights.scales)));
  } else {
    if (bits == 2) {
      const auto wider = [&](List<Value> given) {
        return Values{pack_nibbles(unpack_bits(reshape(given[0], {n, -1}), 2))};
      };
      weights.values = node.converted({1}, wider)[0];
      weights.bits = 4;
    }
    weights.values = slice_axis(weights.values, 1, {0, ceil_div(k * weights.bits, 8)});
    y = quantized_matmul(widened(node[0]), weights, node.integer("accuracy_level", 0) == 4);
  }
  return cast(node.has(5) ? with_bias(y, widened(node[5])) : y, node[0].dtype());
}

// It picks the values and their parameters, and dequantises only those.
Results gather_blocks(const NodeView& node) {
  Value values = node.of_rank(0, 1);
  const Value scales = node.of_rank(2, values.rank(), values.rank());
  const int along = normalize_axis("gather_axis", node.integer("gather_axis", 0), values.rank());
  const int blocked =
      normalize_axis("quantize_axis", node.integer("quantize_axis", 1), values.rank());
  const bool is_packed = node.small_type(0) == nullptr;
  const int bits = is_packed ? static_cast<int>(node.integer("bits", 4)) : 8;
  require(!is_packed || (values.dtype() == DType::kU8 && along == 0),
          "data should have a type of 4 or 8 bits, and u8 is gathered on axis 0");
  require(bits == 8 || (along != blocked && values.rank() > 1),
          "packed data needs two different axes");
  const bool is_one_block = is_float(values.dtype()) && node.integer("block_size", 1) == 0;
  const Shape shape = values.shape().with(values.rank() - 1, values.shape().back() * (8 / bits));
  const int64_t block =
      is_one_block ? int64_t{max_of(shape[blocked], 1)} : block_size_of(node, 128);
  const Shape groups = shape.with(blocked, ceil_div(shape[blocked], block));
  const auto picked = [&](Value parameter, std::string_view name) {
    require(must_equal(parameter.shape()[blocked], groups[blocked]), name, ' ', parameter.shape(),
            " should be ", groups);
    expect_broadcasts_to("GatherBlockQuantized", name, parameter, groups);
    parameter = prim::broadcast(parameter, groups);
    if (along == blocked)
      return gather(parameter, mod(cast(node[1], DType::kI64), max_of(shape[along], 1)) / block,
                    along);
    const int place = blocked + (blocked > along ? node[1].rank() - 1 : 0);
    return gather(gather(parameter, node[1], along), arange(node.builder(), shape[blocked]) / block,
                  place);
  };
  Value y = cast(unpack_bits(gather(values, node[1], along), bits), DType::kF32);
  if (node.has(3)) {
    require(node[3].dtype() == values.dtype(), "zero_points should have the type of data");
    const Value zero = slice_axis(unpack_bits(node.of_rank(3, values.rank(), values.rank()), bits),
                                  -1, {0, groups.back()});
    y = y - cast(picked(zero, "zero_points"), DType::kF32);
  } else if (is_packed) {
    y = y - (1 << (bits - 1));
  }
  return cast(y * widened(picked(scales, "scales")), scales.dtype());
}

constexpr std::string_view kOne = "X X_scale X_zero_point y_scale y_zero_point";
constexpr std::string_view kTwo =
    "A A_scale A_zero_point B B_scale B_zero_point y_scale y_zero_point";

constexpr Operator kOperators[] = {
    {"DequantizeLinear", 1, dequantize_linear, {"x x_scale x_zero_point", "axis"}},
    {"DynamicQuantizeLSTM",
     1,
     quantized_lstm_layer,
     {"X W R B sequence_lens initial_h initial_c P W_scale W_zero_point R_scale R_zero_point",
      "input_forget", "Y Y_h Y_c", kLayerAttributes},
     "It dequantises the weights, and does not round the activations."},
    {"DynamicQuantizeMatMul", 1, dynamic_product, {"A B b_scale b_zero_point bias"}},
    {"GatherBlockQuantized",
     1,
     gather_blocks,
     {"data indices data_scale zero_points", "bits(2|4|8) block_size gather_axis quantize_axis"},
     "An index out of range is an error."},
    {"MatMulIntegerToFloat",
     1,
     product_to_float,
     {"A B a_scale b_scale a_zero_point b_zero_point bias"}},
    {"MatMulNBits",
     1,
     block_product,
     {"A B B_scale zero_points g_idx bias",
      "K N accuracy_level(0|1|2|3|4) bits(2|4|8) block_size weight_prepacked(0)"},
     "Accuracy level 4 rounds the activations to 8 bits, and the others work in f32."},
    {"QGemm",
     1,
     general_product,
     {"A a_scale a_zero_point B b_scale b_zero_point C y_scale y_zero_point",
      "alpha transA transB"}},
    {"QLinearAdd", 1, sum_of_two, {kTwo}},
    {"QLinearAveragePool", 1, unary<average>,
     windowed(kOne, "ceil_mode channels_last count_include_pad")},
    {"QLinearConcat", 1, join, {"y_scale y_zero_point inputs...", "axis"}},
    {"QLinearConv", 1, linear_conv,
     windowed("x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point B",
              "channels_last dilations group")},
    {"QLinearGlobalAveragePool", 1, unary<global_average>, {kOne, "channels_last"}},
    {"QLinearLeakyRelu", 1, unary<leaky>, {kOne, "alpha"}},
    {"QLinearMul", 1, product_of_two, {kTwo}},
    {"QLinearReduceMean", 1, unary<reduced_mean>, {kOne, "axes keepdims"}},
    {"QLinearSigmoid", 1, unary<logistic>, {kOne}},
    {"QLinearSoftmax", 1, unary<probabilities>, {kOne, "axis opset"}},
    {"QLinearWhere",
     1,
     choose,
     {"condition X X_scale X_zero_point Z Z_scale Z_zero_point y_scale y_zero_point"}},
    {"QuantizeLinear", 1, quantize_linear, {"x y_scale y_zero_point", "axis"}},
};

}  // namespace

Family contributed_quantization_operators() {
  return {"com.microsoft quantisation", kOperators, "com.microsoft", 1};
}

}  // namespace mind::onnx
