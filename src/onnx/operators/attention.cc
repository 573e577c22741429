#include <algorithm>
#include <cmath>

#include "onnx/operator.h"
#include "ops/attention.h"
#include "ops/ops.h"
#include "ops/support.h"

namespace mind::onnx {
namespace {

using namespace ops;

// [batch, heads, length, depth], from that or from [batch, length, heads * depth].
Value split_heads(const NodeView& node, size_t input, std::string_view heads_attribute) {
  const Value x = node.of_rank(input, 3, 4);
  if (x.rank() == 4) {
    const int64_t stated = node.integer(heads_attribute, 0);
    require(stated == 0 || stated == x.shape()[1], heads_attribute, " is ", stated, ", but ",
            x.shape(), " has ", x.shape()[1], " heads");
    return x;
  }
  const int64_t heads = node.integer(heads_attribute);
  require(heads >= 1, heads_attribute, " should be positive");
  return swap_axes(prim::reshape(x, x.shape().with(2, heads).append(Shape{x.shape()[2] / heads})),
                   1, 2);
}

Value join_heads(Value y, int rank) { return rank == 4 ? y : flatten(swap_axes(y, 1, 2), 2); }

AttentionOptions options_of(const NodeView& node, Value query, Dim keys) {
  AttentionOptions options{.causal = node.flag("is_causal"),
                           .softcap = node.number("softcap", 0),
                           .softmax_dtype = node.dtype("softmax_precision", query.dtype())};
  if (node.has_attribute("scale")) options.scale = node.number("scale", 1);
  if (node.has(3)) {
    // The keys beyond a short mask are hidden.
    const Value given = node.of_rank(3, 1, 4);
    const Value mask = given.dtype() == DType::kBool ? given : cast(given, query.dtype());
    const Shape none = Shape::filled(mask.rank(), 0);
    options.mask = pad(mask, none, none.with(mask.rank() - 1, keys - mask.shape().back()),
                       lowest_of(mask.dtype()));
  }
  // The queries are the last of the keys in a cache, and without one they are the first.
  if (node.has(4)) options.offset = full(node.builder(), {}, node[4].shape()[2], DType::kI64);
  if (node.has(6)) {
    options.key_count = prim::reshape(node[6], {query.shape()[0], 1, 1, 1});
    options.offset = options.key_count - query.shape()[2];
  }
  const auto window = [&](std::string_view name) {
    const int64_t size = node.integer(name, -1);
    require(size >= -1, name, " should be -1 or more, not ", size);
    return size >= 0 ? std::optional(size) : std::nullopt;
  };
  options.left_window = window("left_window_size");
  options.right_window = window("right_window_size");
  return options;
}

Results attend_by_heads(const NodeView& node) {
  const Value query = split_heads(node, 0, "q_num_heads");
  Value key = split_heads(node, 1, "kv_num_heads");
  Value value = split_heads(node, 2, "kv_num_heads");
  require(node.has(4) == node.has(5), "it needs both past_key and past_value, or neither");
  require(!node.has(4) || !node.has(6), "it takes past_key or nonpad_kv_seqlen, not both");
  if (node.has(4)) {
    key = concat({node[4], key}, 2);
    value = concat({node[5], value}, 2);
  }

  // Several heads of the query may share one head of the keys and values.
  const int64_t groups = key.shape()[1];
  const int64_t heads = query.shape()[1];
  require(groups >= 1 && heads % groups == 0 && value.shape()[1] == groups,
          "the heads of the keys and values do not divide those of the query");
  const DType wide = compute_dtype(query.dtype());
  const auto [scores, capped, bias, biased, weights, output] =
      attend(widened(query), cast(key, wide), cast(value, wide),
             options_of(node, widened(query), key.shape()[2]));
  // The bias decides which queries see no key, so they give zeros even if they hold a NaN.
  const bool may_see_nothing = (node.has(3) || node.has(6)) && !scores.is_surely_empty();
  const Value sees_nothing =
      may_see_nothing ? eq(extreme(true, bias, {-1}), lowest_of(wide)) : Value();
  const auto cleared = [&](Value x) { return sees_nothing ? where(sees_nothing, 0, x) : x; };
  const Value stages[] = {scores, capped, biased, cleared(weights)};
  return {join_heads(cast(cleared(output), query.dtype()), node[0].rank()), key, value,
          cast(stages[node.integer("qk_matmul_output_mode", 0)], query.dtype())};
}

// [length, batch, heads, depth], from [batch, length, heads * depth].
Value steps_by_heads(const NodeView& node, size_t input, int64_t heads) {
  const Value x = node.of_rank(input, 3, 3);
  require(x.shape().range(0, 2) == node[0].shape().range(0, 2) && x.shape()[2] % heads == 0,
          "input number ", input + 1, " is ", x.shape(), ", which does not fit the query and ",
          heads, " heads");
  const Shape shape = x.shape().with(2, heads).append(Shape{x.shape()[2] / heads});
  return swap_axes(prim::reshape(widened(x), shape), 0, 1);
}

// The state is a matrix for each head, to which each token adds the product of a key and a value.
Results attend_linearly(const NodeView& node) {
  const int64_t query_heads = node.integer("q_num_heads");
  const int64_t key_heads = node.integer("kv_num_heads");
  const int64_t value_heads = node.integer("v_num_heads", 0);
  const int64_t heads = value_heads == 0 ? key_heads : value_heads;
  require(query_heads >= 1 && key_heads >= 1 && heads >= 1 && heads % key_heads == 0 &&
              (value_heads == 0 ? query_heads % key_heads == 0 : query_heads == key_heads),
          "the numbers of heads do not fit together");
  const std::string_view rule = node.text("update_rule", "gated_delta");
  const bool decays = rule.starts_with("gated");
  const bool corrects = rule.ends_with("delta");
  require(node.has(4) == decays && node.has(5) == corrects, "the rule ", rule,
          decays ? " takes decay" : " takes no decay", corrects ? ", and beta" : ", and no beta");

  Builder& builder = node.builder();
  // [length, batch, heads, rows, depth], with the rows that read one state.
  const auto for_each_state = [&](Value x) {
    const Shape& shape = x.shape();
    if (shape[2] >= heads)
      return prim::reshape(x, shape.with(2, shape[2] / heads).inserted(2, heads));
    return expand_dims(gather(x, arange(builder, heads) / (heads / shape[2]), 2), {3});
  };
  const Value query = for_each_state(steps_by_heads(node, 0, query_heads));
  const Value key = for_each_state(steps_by_heads(node, 1, key_heads));
  const Value value = for_each_state(steps_by_heads(node, 2, heads));
  const Shape shape{query.shape()[1], heads, key.shape().back(), value.shape().back()};
  Values sequences{query, key, value};
  if (decays) sequences.push_back(expand_dims(exp(steps_by_heads(node, 4, heads)), {-1}));
  if (corrects) {
    const int64_t rates = node.of_rank(5, 3, 3).shape()[2];
    require(rates == 1 || rates == heads, "beta needs one rate, or one for each head");
    sequences.push_back(expand_dims(steps_by_heads(node, 5, rates), {-1}));
  }
  const Value first = node.has(3) ? widened(node[3]) : zeros(builder, shape, query.dtype());
  require(first.shape() == shape, "past_state is ", first.shape(), ", not ", shape);
  double scale = node.number("scale", 0);
  if (scale == 0) scale = 1 / std::sqrt(std::max<double>(shape[2], 1));

  const auto step = [&](List<Value> carried, List<Value> token) {
    const Value kept = decays ? carried[0] * token[3] : carried[0];
    const Value written = corrects ? token.back() * (token[2] - matmul(token[1], kept)) : token[2];
    const Value state = kept + matrix_transpose(token[1]) * written;
    Scanned next{{state}, {matmul(token[0], state) * scale}};
    if (node.wants(2)) next.outputs.push_back(state);
    return next;
  };
  const Scanned result = scan(builder, query.shape()[0], {first}, sequences, step);
  const DType state_dtype = node[node.has(3) ? 3 : 0].dtype();
  return {cast(flatten(swap_axes(result.outputs[0], 0, 1), 2), node[0].dtype()),
          cast(result.carried[0], state_dtype),
          node.wants(2) ? cast(swap_axes(result.outputs[1], 0, 1), state_dtype) : Value()};
}

Results rotate(const NodeView& node) {
  const Value x = split_heads(node, 0, "num_heads");
  int64_t turned = node.integer("rotary_embedding_dim", 0);
  if (turned == 0) turned = x.shape()[3];
  require(turned >= 0 && turned <= x.shape()[3] && turned % 2 == 0, "cannot rotate ", turned,
          " of ", x.shape()[3], " features in pairs");
  const auto table = [&](size_t input) {
    const Value rows = node.has(3) ? gather(node[input], node[3]) : node[input];
    require(rows.rank() == 3 && rows.shape()[2] == turned / 2, "the cache ", node[input].shape(),
            " does not have one angle for each pair");
    return expand_dims(rows, {1});
  };
  return join_heads(rotary_embedding(x, table(1), table(2), node.flag("interleaved")),
                    node[0].rank());
}

constexpr Operator kOperators[] = {
    {"Attention",
     23,
     attend_by_heads,
     {"Q K V attn_mask past_key past_value nonpad_kv_seqlen>=24",
      "is_causal kv_num_heads left_window_size>=25 q_num_heads qk_matmul_output_mode(0|1|2|3) "
      "right_window_size>=25 scale softcap softmax_precision",
      "Y present_key present_value qk_matmul_output"}},
    {"LinearAttention",
     27,
     attend_linearly,
     {"query key value past_state decay beta",
      "chunk_size kv_num_heads q_num_heads scale update_rule(linear|gated|delta|gated_delta) "
      "v_num_heads>=29",
      "output present_state states>=29"}},
    {"RotaryEmbedding",
     23,
     in_f32<rotate>,
     {"X cos_cache sin_cache position_ids", "interleaved num_heads rotary_embedding_dim"}},
};

}  // namespace

Family attention_operators() { return {"attention", kOperators}; }

}  // namespace mind::onnx
