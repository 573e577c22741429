#include <algorithm>
#include <cmath>

#include "onnx/operator.h"
#include "ops/ops.h"
#include "ops/support.h"

namespace mind::onnx {
namespace {

using namespace ops;

// [batch, heads, length, depth], from that or from [batch, length, heads * depth].
Value split_heads(const Call& node, size_t input, std::string_view heads_attribute) {
  const Value x = node.of_rank(input, 3, 4);
  if (x.rank() == 4) {
    const int64_t stated = node.integer(heads_attribute, 0);
    require(stated == 0 || stated == x.shape()[1], heads_attribute, " is ", stated, ", but ",
            x.shape(), " has ", x.shape()[1], " heads");
    return x;
  }
  const int64_t heads = node.integer(heads_attribute);
  require(heads >= 1, heads_attribute, " should be positive");
  return swap_axes(prim::reshape(x, x.shape().with(2, heads).append(Dims{x.shape()[2] / heads})), 1,
                   2);
}

Value join_heads(Value y, int rank) { return rank == 4 ? y : flatten(swap_axes(y, 1, 2), 2); }

// What is added to the scores, or null.
Value score_bias(const Call& node, const Shape& scores, DType dtype) {
  Builder& builder = node.builder();
  const Scalar never = lowest_of(dtype);
  Value bias;
  const auto allow = [&](Value allowed) {
    bias = where(allowed, bias ? bias : zeros(builder, {}, dtype), never);
  };
  if (node.has(3)) {
    const Value mask = node.of_rank(3, 1, 4);
    if (mask.dtype() == DType::kBool) {
      allow(mask);
    } else {
      bias = cast(mask, dtype);
    }
    const Dims none = Dims::filled(mask.rank(), 0);
    bias = pad(bias, none, none.with(mask.rank() - 1, scores[3] - mask.shape().back()), never);
  }
  const Value key = prim::iota(builder, {scores[3]});
  // The queries are the last of the keys in a cache, and without one they are the first.
  Value place = prim::iota(builder, {scores[2], 1});
  if (node.has(4)) place = place + node[4].shape()[2];
  if (node.has(6)) {
    const Value lengths = prim::reshape(node[6], {scores[0], 1, 1, 1});
    allow(lt(key, lengths));
    place = place + (lengths - scores[2]);
  }
  if (node.flag("is_causal")) allow(le(key, place));
  const auto limit = [&](std::string_view window, Value distance) {
    const int64_t size = node.integer(window, -1);
    require(size >= -1, window, " should be -1 or more, not ", size);
    if (size >= 0) allow(le(distance, size));
  };
  limit("left_window_size", place - key);
  limit("right_window_size", key - place);
  if (bias) expect_broadcasts_to("Attention", "the mask", bias, scores);
  return bias;
}

Results attend(const Call& node) {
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
  const auto by_groups = [&](Value x, Value shared) {
    const Value grouped = prim::reshape(x, x.shape().with(1, heads / groups).inserted(1, groups));
    return flatten(matmul(cast(grouped, wide), expand_dims(cast(shared, wide), {2})), 1, 2);
  };
  const double depth = std::max<double>(query.shape()[3], 1);
  const double scale = node.has_attribute("scale") ? node.number("scale", 1) : 1 / std::sqrt(depth);

  // The stages that qk_matmul_output_mode chooses between.
  Value stages[4];
  stages[0] = by_groups(query, matrix_transpose(key)) * scale;
  const double cap = node.number("softcap", 0);
  require(cap >= 0, "softcap should be 0 or more, not ", cap);
  stages[1] = cap > 0 ? tanh(stages[0] / cap) * cap : stages[0];
  const Value bias = score_bias(node, stages[0].shape(), wide);
  stages[2] = bias ? stages[1] + bias : stages[1];
  const Value scores = cast(stages[2], node.dtype("softmax_precision", wide));
  expect_float("softmax_precision", scores);
  stages[3] = cast(bias ? masked_softmax(scores) : softmax(scores), wide);
  const int64_t shown = node.integer("qk_matmul_output_mode", 0);
  Value y = by_groups(stages[3], value);
  // The bias decides which queries see no key, so they give zeros even if they hold a NaN.
  if ((node.has(3) || node.has(6)) && scores.count() != 0) {
    const Value sees_nothing = eq(max(bias, {-1}, true), lowest_of(wide));
    y = where(sees_nothing, 0, y);
    stages[3] = where(sees_nothing, 0, stages[3]);
  }
  return {join_heads(cast(y, query.dtype()), node[0].rank()), key, value,
          cast(stages[shown], query.dtype())};
}

// [length, batch, heads, depth], from [batch, length, heads * depth].
Value steps_by_heads(const Call& node, size_t input, int64_t heads) {
  const Value x = node.of_rank(input, 3, 3);
  require(x.shape().range(0, 2) == node[0].shape().range(0, 2) && x.shape()[2] % heads == 0,
          "input number ", input + 1, " is ", x.shape(), ", which does not fit the query and ",
          heads, " heads");
  const Shape shape = x.shape().with(2, heads).append(Dims{x.shape()[2] / heads});
  return swap_axes(prim::reshape(widened(x), shape), 0, 1);
}

// The state is a matrix for each head, to which each token adds the product of a key and a value.
Results attend_linearly(const Call& node) {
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

Results rotate(const Call& node) {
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
  const Value cosine = table(1);
  const Value sine = table(2);
  const bool alternates = node.flag("interleaved");
  const Value real = slice_axis(x, 3, alternates ? Slice{0, turned, 2} : Slice{0, turned / 2});
  const Value imaginary =
      slice_axis(x, 3, alternates ? Slice{1, turned, 2} : Slice{turned / 2, turned});
  const Value pairs = stack({cosine * real - sine * imaginary, sine * real + cosine * imaginary},
                            alternates ? 4 : 3);
  const Value y = flatten(pairs, 3);
  return join_heads(turned == x.shape()[3] ? y : concat({y, slice_axis(x, 3, {turned, {}})}, 3),
                    node[0].rank());
}

constexpr Operator kOperators[] = {
    {"Attention",
     23,
     attend,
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
