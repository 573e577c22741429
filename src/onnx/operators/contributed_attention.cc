// The attention operators that ONNX Runtime's optimiser and model builder write.
#include "onnx/qdq.h"
#include "ops/attention.h"
#include "ops/ops.h"
#include "ops/support.h"

namespace mind::onnx {
namespace {

using namespace ops;

int64_t head_count(const NodeView& node, std::string_view name = "num_heads") {
  const int64_t heads = node.integer(name);
  require(heads >= 1 && heads <= INT32_MAX, name, " should be positive");
  return heads;
}

// [batch, heads, length, depth], from [batch, length, heads * depth].
Value by_heads(Value x, int64_t heads) {
  require(x.rank() == 3 && must_divide(heads, x.shape()[2]), x.shape(),
          " is not [batch, length, features] with ", heads, " heads");
  return swap_axes(prim::reshape(x, x.shape().with(2, heads).inserted(3, x.shape()[2] / heads)), 1,
                   2);
}

Value joined(Value y) { return flatten(swap_axes(y, 1, 2), 2); }

AttentionOptions scaled_options(const NodeView& node) {
  AttentionOptions options;
  if (node.number("scale", 0) != 0) options.scale = node.number("scale", 0);
  return options;
}

// Which keys each query may see, in a shape that broadcasts against the scores.
Value visible_keys(Value mask, Dim batch, Dim keys) {
  require(is_integer(mask.dtype()) && mask.rank() >= 1 && mask.rank() <= 3, "the mask ",
          mask.type(), " should be integers with one to three axes");
  if (mask.rank() > 1) return expand_dims(gt(mask, 0), mask.rank() == 2 ? Dims{1, 2} : Dims{1});
  const Value key = arange(mask.builder(), keys, mask.dtype());
  const auto bound = [&](Dim first) {
    return prim::reshape(part_of_axis(mask, 0, first, batch), {batch, 1, 1, 1});
  };
  if (mask.count() == batch) return lt(key, bound(0));
  require(must_equal(mask.count(), 2 * batch), "the mask ", mask.shape(),
          " should have each sequence's end, and may then have its start");
  return lt(key, bound(0)) & ge(key, bound(batch));
}

// A key that the mask hides gets a finite penalty.
Value attend_with_penalty(const NodeView& node, Value query, Value key, Value value, Value mask,
                          Value bias) {
  AttentionOptions options = scaled_options(node);
  const Dim keys = key.shape()[2];
  if (mask) {
    const Value penalty =
        full(node.builder(), {}, node.number("mask_filter_value", -10000), query.dtype());
    options.mask = where(visible_keys(mask, query.shape()[0], keys), 0, penalty);
  }
  if (bias) options.mask = mask ? options.mask + bias : bias;
  options.causal = node.flag("unidirectional");
  if (options.causal && !surely_equal(keys, query.shape()[2]))
    options.offset = full(node.builder(), {}, keys - query.shape()[2], DType::kI64);
  return joined(attend(query, key, value, options).output);
}

// `parts` are the projected query, key and value. The past is [2, batch, heads, length, depth].
Results attend_projected(const NodeView& node, Values parts, Value mask, Value past, Value bias) {
  for (Value& part : parts) part = by_heads(part, head_count(node));
  for (int i = 1; past && i <= 2; ++i) parts[i] = concat({index_axis(past, 0, i - 1), parts[i]}, 2);
  return {attend_with_penalty(node, parts[0], parts[1], parts[2], mask, bias),
          node.wants(1) ? stack({parts[1], parts[2]}) : Value()};
}

Values three_parts(const NodeView& node, Value x) {
  const std::vector<int64_t> given = node.integers("qkv_hidden_sizes");
  require(given.empty() || given.size() == 3, "qkv_hidden_sizes should have three entries");
  return split(x,
               given.empty() ? std::vector(3, x.shape().back() / 3)
                             : std::vector<Dim>(given.begin(), given.end()),
               -1);
}

Results attend_to_self(const NodeView& node) {
  const Value projected = matmul(node.of_rank(0, 3, 3), node.of_rank(1, 2, 2));
  return attend_projected(node, three_parts(node, node.has(2) ? projected + node[2] : projected),
                          node.optional(3), node.optional(4), node.optional(5));
}

Results attend_to_self_in_bytes(const NodeView& node) {
  const Quantized x = quantized_input(node, 0, 3, 6);
  require(x.axis == Quantized::kWhole, "the input should have one scale and one zero point");
  const Value projected =
      dequantize(integer_matmul(node, x, quantized_input(node, 1, 4, 7))) + node[2];
  return attend_projected(node, three_parts(node, projected), node.optional(5), node.optional(8),
                          {});
}

Results attend_by_heads(const NodeView& node) {
  const int64_t heads = head_count(node);
  // The packed forms are [batch, length, heads, parts, depth].
  Values parts;
  for (size_t i = 0; i < 3; ++i) {
    if (!node.has(i)) continue;
    const Value x = node.of_rank(i, 3, 5);
    if (x.rank() < 5) parts.push_back(x);
    require(x.rank() < 5 || x.shape()[3] <= 3, x.shape(),
            " packs more than a query, a key and a value");
    for (int64_t part = 0; x.rank() == 5 && part < x.shape()[3]; ++part)
      parts.push_back(flatten(index_axis(x, 3, part), 2));
  }
  require(parts.size() == 3, "it needs one query, one key and one value");
  Dim first = 0;
  for (Value& part : parts) {
    const Dim width = part.rank() == 3 ? part.shape()[2] : part.shape()[1] * part.shape()[3];
    // Keys and values that come by heads are from a cache, and have their bias already.
    if (part.rank() == 3)
      part = by_heads(node.has(3) ? part + slice_axis(node[3], 0, {first, first + width}) : part,
                      heads);
    first += width;
  }
  require(node.has(6) == node.has(7), "it needs both past_key and past_value, or neither");
  for (size_t i = 1; node.has(6) && i <= 2; ++i) parts[i] = concat({node[5 + i], parts[i]}, 2);
  return {
      attend_with_penalty(node, parts[0], parts[1], parts[2], node.optional(4), node.optional(5)),
      parts[1], parts[2]};
}

// `positions` is [batch, length], or broadcasts to that.
Value rotated(Value x, Value positions, Value cosines, Value sines, bool interleaved) {
  require(cosines.rank() == 2, "the cache of cosines ", cosines.shape(),
          " should be [positions, pairs]");
  const auto rows = [&](Value table) {
    return expand_dims(widened(gather(table, positions)), {1});
  };
  return rotary_embedding(x, rows(cosines), rows(sines), interleaved);
}

Results rotate(const NodeView& node) {
  const Value given = node.of_rank(0, 3, 4);
  const int64_t turned = node.integer("rotary_embedding_dim", 0);
  const Dim pairs = turned > 0 ? Dim(turned / 2) : node.of_rank(2, 2, 2).shape()[1];
  require(must_be_at_most(1, pairs), "it turns no pairs");
  Value x = widened(given);
  if (x.rank() == 3)
    x = by_heads(x, turned > 0 ? head_count(node) : int64_t{max_of(x.shape()[2] / (2 * pairs), 1)});
  Value positions = node.of_rank(1, 0, 2);
  if (positions.rank() < 2)
    positions =
        prim::reshape(positions, {1, 1}) + arange(node.builder(), x.shape()[2], positions.dtype());
  const Value y = rotated(x, positions, slice_axis(node[2], -1, {0, pairs}),
                          slice_axis(node[3], -1, {0, pairs}), node.flag("interleaved"));
  return cast(given.rank() == 3 ? joined(y) : y, given.dtype());
}

// Each sequence's new keys and values go into the cache after its own earlier ones.
Results attend_by_groups(const NodeView& node) {
  Builder& builder = node.builder();
  const int64_t heads = head_count(node);
  const int64_t groups = head_count(node, "kv_num_heads");
  require(heads % groups == 0, "kv_num_heads does not divide num_heads");
  require(node.has(1) == node.has(2) && node.has(3) == node.has(4) && node.has(14) == node.has(15),
          "it has only one of a pair of inputs");
  const DType dtype = node[0].dtype();
  const auto wide = [&](size_t input) { return widened(node[input]); };
  Values parts =
      node.has(1)
          ? Values{by_heads(wide(0), heads), by_heads(wide(1), groups), by_heads(wide(2), groups)}
          : split(by_heads(wide(0), heads + 2 * groups), {heads, groups, groups}, 1);
  const Dim batch = parts[0].shape()[0];
  const Dim length = parts[0].shape()[2];
  require(must_equal(node[5].count(), batch), "seqlens_k ", node[5].shape(),
          " should have one entry for each of ", batch, " sequences");
  const Value totals = cast(prim::reshape(node[5], {batch, 1}), DType::kI64) + 1;
  // A first prompt may be padded at its end, and is then longer than its total.
  const Value earlier = maximum(totals - length, 0);
  const Value places = earlier + arange(builder, length);
  for (const size_t i : {0, 1}) {
    const double shared = node.number("qk_norm_epsilon", 1e-6);
    if (node.has(14))
      parts[i] = rms_norm(parts[i], wide(14 + i),
                          node.number(i == 0 ? "q_norm_epsilon" : "k_norm_epsilon", shared));
    if (node.flag("do_rotary"))
      parts[i] = rotated(parts[i], node.has(9) ? node.of_rank(9, 2, 2) : places, node[7], node[8],
                         node.flag("rotary_interleaved"));
  }
  const Dim total = node.extent_of(node[6]);
  require(must_be_at_most(length, total), "total_sequence_length is ", total,
          ", which is less than the ", length, " new tokens");
  Values caches;
  for (const size_t i : {1, 2}) {
    const Value past = node.has(3) ? node.of_rank(2 + i, 4, 4)
                                   : zeros(builder, parts[i].shape().with(2, 0), dtype);
    const Value room = pad(past, {0, 0, 0, 0}, {0, 0, max_of(total - past.shape()[2], 0), 0});
    parts[i] = widened(part_of_axis(
        caches.emplace_back(prim::scatter(room, places, cast(parts[i], dtype), 2, 1, false)), 2, 0,
        total));
  }

  AttentionOptions options = scaled_options(node);
  options.causal = node.flag("causal", true);
  options.offset = expand_dims(earlier, {2, 3});
  options.key_count = expand_dims(totals, {2, 3});
  options.softcap = node.number("softcap", 0);
  if (const int64_t window = node.integer("local_window_size", -1); window > 0)
    options.left_window = window - 1;
  if (node.has(10)) options.mask = slice_axis(wide(10), -1, {0, total});
  if (node.has(11)) options.sink = prim::reshape(node[11], {heads, 1, 1});
  if (!node.has(11) && node.integer("smooth_softmax", -1) == 1) options.sink = zeros(builder, {});
  return {cast(joined(attend(parts[0], parts[1], parts[2], options).output), dtype), caches[0],
          caches[1]};
}

constexpr std::string_view kSelfAttention =
    "do_rotary(0) mask_filter_value num_heads past_present_share_buffer(0) scale unidirectional";

constexpr Operator kOperators[] = {
    {"Attention",
     1,
     in_f32<attend_to_self>,
     {"input weights bias mask_index past attention_bias", "qkv_hidden_sizes rotary_embedding_dim",
      "output present", kSelfAttention}},
    {"GroupQueryAttention",
     1,
     attend_by_groups,
     {"query key value past_key past_value seqlens_k total_sequence_length cos_cache sin_cache "
      "position_ids attention_bias head_sink k_factor v_factor q_norm_weight k_norm_weight",
      "causal do_rotary k_norm_epsilon k_quant_type(NONE) kv_cache_bit_width(0) kv_num_heads "
      "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output(0) rotary_interleaved "
      "scale sliding_window_cache(0) smooth_softmax softcap v_quant_type(NONE)",
      "output present_key present_value"},
     "The cache is neither quantised nor windowed."},
    {"MultiHeadAttention",
     1,
     in_f32<attend_by_heads>,
     {"query key value bias key_padding_mask attention_bias past_key past_value",
      "mask_filter_value num_heads scale unidirectional", "output present_key present_value"}},
    {"QAttention",
     1,
     attend_to_self_in_bytes,
     {"input weight bias input_scale weight_scale mask_index input_zero_point weight_zero_point "
      "past",
      "", "output present", kSelfAttention}},
    {"RotaryEmbedding",
     1,
     rotate,
     {"input position_ids cos_cache sin_cache",
      "interleaved is_packed_batching(0) num_heads rotary_embedding_dim scale"},
     "As in ONNX Runtime, `scale` has no effect."},
};

}  // namespace

Family contributed_attention_operators() {
  return {"com.microsoft attention", kOperators, "com.microsoft", 1};
}

}  // namespace mind::onnx
