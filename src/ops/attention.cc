#include "ops/attention.h"

#include <cmath>

#include "base/float_mode.h"
#include "ops/ops.h"
#include "ops/schema.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

constexpr std::string_view kName = "attention";

// x @ shared, where each head of `shared` may serve a group of adjacent heads of x.
Value by_shared_heads(Value x, Value shared) {
  if (std::min(x.rank(), shared.rank()) < 4) return matmul(x, shared);
  const int axis = x.rank() - 3;
  const Dim heads = x.shape()[axis];
  const Dim groups = shared.shape()[shared.rank() - 3];
  if (surely_equal(groups, heads) || groups <= 1 || groups >= heads || heads % groups != 0)
    return matmul(x, shared);
  const Value grouped =
      prim::reshape(x, x.shape().with(axis, heads / groups).inserted(axis, groups));
  return flatten(matmul(grouped, expand_dims(shared, {-3})), -4, -3);
}

// Masks are added, not chosen with `where`, whose gradient would make later matmuls check it.
Value score_bias(Value scores, const AttentionOptions& options) {
  Builder& builder = scores.builder();
  const Shape& shape = scores.shape();
  Value bias;
  const auto allow = [&](Value allowed) {
    bias =
        where(allowed, bias ? bias : zeros(builder, {}, scores.dtype()), lowest_of(scores.dtype()));
  };
  const auto positions = [&](std::string_view role, Value given) {
    expect_dtype(cat(kName, ": ", role), DTypeClass::kInteger, given.type());
    expect_broadcasts_to(kName, role, given, shape.with(shape.size() - 1, 1));
    return cast(given, DType::kI64);
  };
  if (const Value mask = options.mask) {
    expect_broadcasts_to(kName, "the mask", mask, shape);
    if (mask.dtype() == DType::kBool) {
      allow(mask);
    } else {
      bias = widened(mask);
    }
  }
  const Value key = prim::iota(builder, {shape.back()});
  Value query = prim::iota(builder, {shape[shape.size() - 2], 1});
  if (options.offset) query = query + positions("the offset", options.offset);
  if (options.key_count) allow(lt(key, positions("the count of keys", options.key_count)));
  if (options.causal) allow(le(key, query));
  if (options.left_window) allow(le(query - key, *options.left_window));
  if (options.right_window) allow(le(key - query, *options.right_window));
  return bias;
}

}  // namespace

double usual_attention_scale(int64_t depth) {
  const DefaultFloatMode mode;
  return 1 / std::sqrt(std::max<double>(depth, 1));
}

AttentionStages attend(Value query, Value key, Value value, const AttentionOptions& options) {
  expect_float(kName, query);
  for (const Value x : {query, key, value}) {
    expect_same_dtype(kName, query, x);
    expect_rank_at_least(kName, x, 2);
  }
  const Dim depth = query.shape().back();
  const Dim keys = key.shape()[key.rank() - 2];
  if (!must_equal(key.shape().back(), depth) ||
      !must_equal(value.shape()[value.rank() - 2], keys)) {
    throw_error(Code::kDimension,
                cat(kName, ": query ", query.shape(), ", key ", key.shape(), " and value ",
                    value.shape(), " do not fit together"),
                "query and key share their last dimension; key and value the one before it");
  }
  if (!(options.softcap >= 0)) {
    fail(Code::kInvalidArgument, kName, ": softcap must be 0 or more, not ", options.softcap);
  }
  if (options.mask && options.mask.dtype() != DType::kBool)
    expect_same_dtype(kName, query, options.mask);
  const DType dtype = compute_dtype(query.dtype());
  const auto usual_scale = [&]() -> Operand {
    if (depth.is_fixed()) return usual_attention_scale(depth);
    return 1 / sqrt(prim::extent(query.builder(), max_of(depth, 1), DType::kF64));
  };
  const DefaultFloatMode mode;
  const Operand scale = options.scale ? *options.scale : usual_scale();
  const double cap = options.softcap;

  AttentionStages stages;
  stages.scores = by_shared_heads(widened(query), matrix_transpose(widened(key)));
  stages.scores = stages.scores * staged_scalar(kName, scale, query.builder(), dtype);
  stages.capped = cap > 0 ? tanh(stages.scores / cap) * cap : stages.scores;
  stages.bias = score_bias(stages.scores, options);
  stages.biased = stages.bias ? stages.capped + stages.bias : stages.capped;
  // The causal mask alone leaves every query the first key.
  const bool may_see_nothing =
      options.mask || options.offset || options.key_count || options.left_window;
  const Value logits = cast(stages.biased, options.softmax_dtype.value_or(dtype));
  expect_float(kName, logits);
  if (options.sink) {
    const Value sink =
        broadcast_to(cast(options.sink, logits.dtype()), logits.shape().with(logits.rank() - 1, 1));
    stages.weights =
        cast(part_of_axis(softmax(concat({logits, sink}, -1)), logits.rank() - 1, 0, keys), dtype);
  } else {
    stages.weights = cast(may_see_nothing ? masked_softmax(logits) : softmax(logits), dtype);
  }
  stages.output = by_shared_heads(stages.weights, widened(value));
  return stages;
}

Value rotary_embedding(Value x, Value cosine, Value sine, bool interleaved) {
  constexpr std::string_view kRotary = "rotary_embedding";
  expect_float(kRotary, x);
  for (const Value each : {x, cosine, sine}) {
    expect_same_dtype(kRotary, x, each);
    expect_rank_at_least(kRotary, each, 1);
  }
  const Dim pairs = cosine.shape().back();
  if (!must_equal(sine.shape(), cosine.shape()) || !must_be_at_most(2 * pairs, x.shape().back())) {
    fail(Code::kDimension, kRotary, ": ", x.shape(),
         " needs one cosine and one sine for each pair that it turns, not ", cosine.shape(),
         " and ", sine.shape());
  }
  expect_broadcasts_to(kRotary, "the angles", cosine, x.shape().with(x.rank() - 1, pairs));
  const Value wide = widened(x);
  const Value real = slice_axis(wide, -1, interleaved ? Slice{0, 2 * pairs, 2} : Slice{0, pairs});
  const Value imaginary =
      slice_axis(wide, -1, interleaved ? Slice{1, 2 * pairs, 2} : Slice{pairs, 2 * pairs});
  cosine = widened(cosine);
  sine = widened(sine);
  const Value turned = stack({cosine * real - sine * imaginary, sine * real + cosine * imaginary},
                             interleaved ? -1 : -2);
  const Value y = cast(flatten(turned, -2), x.dtype());
  return 2 * pairs == x.shape().back() ? y : concat({y, slice_axis(x, -1, {2 * pairs, {}})}, -1);
}

namespace {

Value attention(Value query, Value key, Value value, Value mask, bool causal,
                std::optional<Operand> scale, Value offset, std::optional<int64_t> window,
                double softcap) {
  AttentionOptions options{
      .mask = mask, .causal = causal, .scale = scale, .offset = offset, .softcap = softcap};
  if ((offset || window) && !causal)
    fail(Code::kInvalidArgument, kName, ": `offset` and `window` need `causal`");
  if (window && *window < 1)
    fail(Code::kInvalidArgument, kName, ": a window of ", *window, " holds no key");
  if (window) options.left_window = *window - 1;
  return cast(attend(query, key, value, options).output, query.dtype());
}

constexpr Schema kOps[] = {
    define<attention>(
        "attention(query|q: data, key|k: data, value|v: data, mask: data = none, causal|is_causal: "
        "bool = false, scale: scalar = none, offset: indices = none, window: int = none, softcap: "
        "number = 0.0)",
        "`softmax(query @ key.mT * scale) @ value` on `[..., length, depth]`, where the scale "
        "defaults to `1 / sqrt(depth)`. The mask holds bools, true where a query may look, or "
        "floats to add to the scores. With `[batch, heads, length, depth]`, adjacent heads of the "
        "query may share one head of the keys and values. With `causal`, query `i` sees the keys "
        "up to `offset + i`, so `offset` is the length of a cache. With `window`, it sees only "
        "that many, counting back from there. A positive `softcap` bounds the scores with `tanh`."),
    define<rotary_embedding>(
        "rotary_embedding(x: data, cos: data, sin: data, interleaved: bool = false)",
        "Turns pairs of features on the last axis by the angles in `[..., pairs]`, and leaves any "
        "further features alone. A pair is one feature from each half, or with `interleaved` two "
        "neighbours."),
};

}  // namespace

Family attention_family() { return {"Attention and recurrence", kOps}; }

}  // namespace mind::ops
