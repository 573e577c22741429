// The fused layers that ONNX Runtime's optimiser writes. Each is staged as the ops that it fused.
#include <algorithm>

#include "onnx/layout.h"
#include "onnx/operators/windows.h"
#include "ops/ops.h"
#include "ops/support.h"

namespace mind::onnx {
namespace {

using namespace ops;

Value plus_any(Value x, const NodeView& node, size_t input) {
  if (!node.has(input)) return x;
  expect_broadcasts_to("the sum", cat("input number ", input + 1), node[input], x.shape());
  return x + node[input];
}

Results exact_gelu(const NodeView& node) { return gelu(plus_any(node[0], node, 1)); }
Results fast_gelu(const NodeView& node) { return gelu_tanh(plus_any(node[0], node, 1)); }
Results product_with_gelu(const NodeView& node) {
  return gelu_tanh(plus_any(matmul(node[0], node[1]), node, 2));
}
Results add_both(const NodeView& node) { return plus_any(plus_any(node[0], node, 1), node, 2); }

Results quick_gelu(const NodeView& node) {
  const Arranged in(node[0]);
  return in.restore(in.value * sigmoid(in.value * node.number("alpha", 1.702)));
}

Results split_gelu(const NodeView& node) {
  const Value x = plus_any(node.of_rank(0, 1), node, 1);
  const Values halves = split(x, {x.shape().back() / 2, x.shape().back() / 2}, -1);
  return halves[0] * gelu(halves[1]);
}

Results biased_softmax(const NodeView& node) {
  const Value x = node.of_rank(0, 1);
  const int axis = normalize_axis("axis", node.integer("axis", 1), x.rank());
  const Dim width = x.shape().product(axis, x.rank());
  const Value bias = reshape(node[1], {-1, width});
  const bool is_inner = node.flag("is_inner_broadcast");
  const Dim rows = bias.shape()[0];
  const Value sums = reshape(x, is_inner ? Shape{rows, -1, width} : Shape{-1, rows, width}) +
                     expand_dims(bias, {is_inner ? 1 : 0});
  return prim::reshape(softmax(sums), x.shape());
}

Value activated(const NodeView& node, Value x, std::vector<double> parameters) {
  parameters.resize(2);
  const double alpha = parameters[0];
  const std::string_view name = node.text("activation");
  if (name == "Relu") return relu(x);
  if (name == "Tanh") return tanh(x);
  if (name == "Sigmoid") return sigmoid(x);
  if (name == "Softplus") return softplus(x);
  if (name == "Softsign") return softsign(x);
  if (name == "HardSwish") return hard_swish(x);
  if (name == "LeakyRelu") return leaky_relu(x, alpha);
  if (name == "Elu") return elu(x, alpha);
  if (name == "Clip") return clamp(x, alpha, parameters[1]);
  if (name == "Selu") return selu(x, alpha, parameters[1]);
  if (name == "HardSigmoid") return hard_sigmoid(x, alpha, parameters[1]);
  return x;
}

Value convolved(const NodeView& node, Value image, bool has_channels_last_weights) {
  const Value filter = node.converted({1}, [&](List<Value> given) {
    return Values{
        arranged_filter(has_channels_last_weights ? from_channels_last(given[0]) : given[0])};
  })[0];
  return with_bias(
      convolve(image, widened(filter), windows_of(node, image, filter), node.integer("group", 1)),
      node.optional(2));
}

Results fused_conv(const NodeView& node) {
  Value y = convolved(node, to_channels_last(node.of_rank(0, 3)), false);
  if (node.has(3)) {
    require(must_equal(node[3].shape(), from_channels_last(y).shape()), "Z is ", node[3].shape(),
            ", not ", from_channels_last(y).shape());
    y = y + to_channels_last(node[3]);
  }
  return from_channels_last(activated(node, y, node.numbers("activation_params")));
}

Results channels_last_conv(const NodeView& node) {
  return convolved(node, node.of_rank(0, 3), true);
}

Results fused_gemm(const NodeView& node) {
  const bool is_selu = node.text("activation") == "Selu";
  return activated(node, node.stage_on(node[0], "Gemm"),
                   {node.number("activation_alpha", 0),
                    node.number(is_selu ? "activation_gamma" : "activation_beta", 0)});
}

Results fused_matmul(const NodeView& node) {
  const auto operand = [&](size_t input, std::string_view moves_batch,
                           std::string_view transposes) {
    const Value x = node.flag(moves_batch) ? move_axis(node.of_rank(input, 3), 0, -2) : node[input];
    return node.flag(transposes) && x.rank() > 1 ? matrix_transpose(x) : x;
  };
  const Value y = matmul(operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB"));
  return node.number("alpha", 1) == 1 ? y : y * node.number("alpha", 1);
}

template <bool kIsCentred>
Results skip_norm(const NodeView& node) {
  const Value x = plus_any(plus_any(node.of_rank(0, 2), node, 1), node, kIsCentred ? 4 : 3);
  const double epsilon = node.number("epsilon", 1e-12);
  const Value y = kIsCentred ? layer_norm(x, node[2], node.optional(3), epsilon)
                             : rms_norm(x, node[2], epsilon);
  if (!node.wants(1) && !node.wants(2)) return {y, {}, {}, x};
  const Value centre = kIsCentred ? mean(x, {-1}, true) : zeros_like(slice_axis(x, -1, {0, 1}));
  return {y, centre, rsqrt(mean(square(x - centre), {-1}, true) + epsilon), x};
}

Results embed_and_normalize(const NodeView& node) {
  Builder& builder = node.builder();
  const Value tokens = node.of_rank(0, 2, 2);
  const auto rows = [&](size_t table, Value indices) {
    return widened(gather(node.of_rank(table, 2, 2), indices));
  };
  Value x = rows(2, tokens) + rows(3, node.has(8) ? node[8] : arange(builder, tokens.shape()[1]));
  if (node.has(1)) x = x + rows(4, node[1]);
  const DType dtype = node[2].dtype();
  return {
      cast(layer_norm(x, widened(node[5]), widened(node[6]), node.number("epsilon", 1e-12)), dtype),
      node.has(7) ? cast(sum(eq(node[7], 1), {1}), DType::kI32)
                  : zeros(builder, {tokens.shape()[0]}, DType::kI32),
      cast(x, dtype)};
}

Value group_normalized(const NodeView& node, Value x) {
  const Value y =
      group_norm(x, node.integer("groups"), node[1], node[2], node.number("epsilon", 1e-5), -1);
  return node.flag("activation") ? silu(y) : y;
}

Results normalize_groups(const NodeView& node) {
  const Value x = node.of_rank(0, 4, 4);
  return node.flag("channels_last", true)
             ? group_normalized(node, x)
             : from_channels_last(group_normalized(node, to_channels_last(x)));
}

Results skip_and_normalize_groups(const NodeView& node) {
  const Value skip = node[3].rank() == 2 ? expand_dims(node[3], {1, 2}) : node[3];
  const Value x = plus_any(node.of_rank(0, 4, 4) + skip, node, 4);
  return {group_normalized(node, x), x};
}

Results distances(const NodeView& node) {
  const Value a = cast(node.of_rank(0, 2, 2), DType::kF64);
  const Value b = cast(node.of_rank(1, 2, 2), DType::kF64);
  const Value squares =
      maximum(sum(square(a), {1}, true) + sum(square(b), {1}) - 2 * matmul(a, transpose(b)), 0);
  return cast(node.text("metric") == "euclidean" ? sqrt(squares) : squares, node[0].dtype());
}

constexpr std::string_view kSkipResults = "output mean inv_std_var input_skip_bias_sum";

constexpr Operator kOperators[] = {
    {"BiasAdd", 1, in_f32<add_both>, {"X bias skip"}},
    {"BiasGelu", 1, in_f32<exact_gelu>, {"A B"}},
    {"BiasSoftmax", 1, in_f32<biased_softmax>, {"data bias", "axis is_inner_broadcast"}},
    {"BiasSplitGelu", 1, in_f32<split_gelu>, {"X bias"}},
    {"CDist", 1, distances, {"A B", "metric(sqeuclidean|euclidean)"}},
    {"EmbedLayerNormalization",
     1,
     embed_and_normalize,
     {"input_ids segment_ids word_embedding position_embedding segment_embedding gamma beta mask "
      "position_ids",
      "epsilon mask_index_type", "output mask_index embedding_sum"}},
    {"FastGelu", 1, in_f32<fast_gelu>, {"X bias"}},
    {"FusedConv", 1, in_f32<fused_conv>,
     windowed("X W B Z",
              "activation(Relu|Tanh|Sigmoid|LeakyRelu|Clip|HardSigmoid|HardSwish) "
              "activation_params dilations group")},
    {"FusedGemm",
     1,
     in_f32<fused_gemm>,
     {"A B C",
      "activation(Relu|Tanh|Sigmoid|LeakyRelu|HardSigmoid|Elu|Selu|Softplus|Softsign) "
      "activation_alpha activation_beta activation_gamma alpha beta transA transB"}},
    {"FusedMatMul",
     1,
     in_f32<fused_matmul>,
     {"A B", "alpha transA transB transBatchA transBatchB"}},
    {"Gelu", 1, in_f32<exact_gelu>},
    {"GemmFastGelu", 1, in_f32<product_with_gelu>, {"X W bias"}},
    {"GroupNorm",
     1,
     in_f32<normalize_groups>,
     {"X gamma beta", "activation channels_last epsilon groups"}},
    {"NhwcConv", 1, in_f32<channels_last_conv>, windowed("X W B", "dilations group")},
    {"QuickGelu", 1, in_f32<quick_gelu>, {"X", "alpha"}},
    {"SkipGroupNorm",
     1,
     in_f32<skip_and_normalize_groups>,
     {"X gamma beta skip bias", "activation channels_last(1) epsilon groups", "Y S"}},
    {"SkipLayerNormalization",
     1,
     in_f32<skip_norm<true>>,
     {"input skip gamma beta bias", "epsilon", kSkipResults}},
    {"SkipSimplifiedLayerNormalization",
     1,
     in_f32<skip_norm<false>>,
     {"input skip gamma bias", "epsilon", kSkipResults}},
    {"TransposeMatMul", 1, in_f32<fused_matmul>, {"A B", "alpha transA transB"}},
};

}  // namespace

Family contributed_layer_operators() {
  return {"com.microsoft fused layers", kOperators, "com.microsoft", 1};
}

}  // namespace mind::onnx
