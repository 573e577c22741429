// Causal attention over a cache of pages, whose lengths are data and not shapes.
#include <cmath>

#include "kernel/paged_attention_spec.h"
#include "ops/attention.h"
#include "ops/schema.h"
#include "ops/support.h"
#include "primitives/products.h"
#include "transforms/grad.h"

namespace mind {

using namespace ops;

namespace {

// The page that holds each row's position, as [rows, 1]. A negative position is out of range.
Value present_page(Value pages, Value positions, Dim page_size) {
  const Value column = where(lt(positions, 0), pages.shape()[1], positions / page_size);
  return take_along_axis(pages, expand_dims(column, {1}), 1);
}

void expect_cache(std::string_view op, const TensorType& keys, const TensorType& values) {
  mind::expect_same_dtype(op, keys, values);
  if (keys.dtype != DType::kF32 && keys.dtype != DType::kF16)
    fail(Code::kDTypeNotAllowed, op, ": the cache is f32 or f16, not ", keys.dtype);
  const Shape& k = keys.shape;
  if (k.size() != 4 || !must_equal(values.shape, {k[0], k[1], k[3], k[2]}) || k[0] == 0) {
    throw_error(Code::kDimension,
                cat(op, ": keys ", k, " and values ", values.shape, " are no cache"),
                "keys are [pages, heads, depth, page size], and values [pages, heads, page size, "
                "depth]");
  }
  const int64_t depth = k[2];
  const int64_t page_size = k[3];
  if (page_size == 0 || page_size % kPageUnit != 0)
    fail(Code::kDimension, op, ": a page of ", page_size, " is no multiple of ", kPageUnit);
  if (depth == 0 || depth > kMostHeadDepth)
    fail(Code::kLimit, op, ": the depth is ", depth, ", but must be from 1 to ", kMostHeadDepth);
}

void expect_rows(std::string_view op, const Shape& x, const Shape& keys, const Shape& pages,
                 const Shape& positions) {
  if (x.size() != 3 || !must_equal(x[2], keys[2]) || pages.size() != 2 ||
      !must_equal(pages[0], x[0]) || !must_be_at_most(1, pages[1]) ||
      !must_equal(positions, {x[0]})) {
    throw_error(Code::kDimension,
                cat(op, ": ", x, ", pages ", pages, " and positions ", positions,
                    " do not fit the keys ", keys),
                "they are [rows, heads, depth], [rows, pages in a sequence] and [rows]");
  }
}

}  // namespace

template <>
struct Definition<attrs::PagedAttention> : attrs::PagedAttention {
  TensorType type(const Typing& t) const {
    const auto& [dtype, query] = t.operand(0);
    const Shape& keys = t.operand(1).shape;
    expect_cache(t.name, t.operand(1), t.operand(2));
    expect_rows(t.name, query, keys, t.operand(3).shape, t.operand(4).shape);
    const int64_t heads = query[1];
    const int64_t cache_heads = keys[1];
    if (cache_heads == 0 || heads % cache_heads != 0)
      fail(Code::kDimension, t.name, ": ", heads, " heads cannot share ", cache_heads, " evenly");
    t.require(dtype == DType::kF32 && window >= 0 && window <= INT32_MAX);
    t.require(t.operand(3).dtype == DType::kI32 && t.operand(4).dtype == DType::kI32);
    t.require(t.operand(5) == TensorType{DType::kF32, {}});
    return t.operand(0);
  }

  void gradient(const Adjoint& adjoint) const {
    Values operands, wanted;
    for (size_t i = 0; i < adjoint.node.operands.size(); ++i) {
      operands.push_back(prim::identity(adjoint.operand(i)));
      if (adjoint.wants(i)) wanted.push_back(operands.back());
    }
    const Values gradients = vjp({expand(operands)}, {adjoint.g}, wanted);
    for (size_t i = 0, next = 0; i < operands.size(); ++i) {
      if (adjoint.wants(i)) adjoint.give(i, gradients[next++]);
    }
  }

  Value batch(const BatchedNode& rows) const { return one_sample_at_a_time(rows); }
  int row_axis(const RowsInOperand& /*rows*/) const { return kMixedRows; }

  Value expand(List<Value> operands) const {
    const Value query = operands[0], pages = operands[3], positions = operands[4];
    Builder& builder = query.builder();
    const Shape& cache = operands[1].shape();
    const Dim rows = query.shape()[0], heads = cache[1], depth = cache[2], page_size = cache[3];
    const Dim length = pages.shape()[1] * page_size;
    const Value back = expand_dims(positions, {1}) - arange(builder, length, DType::kI32);
    const Value is_seen = window > 0 ? ge(back, 0) & lt(back, window) : ge(back, 0);
    const Value used = where(any(prim::reshape(is_seen, {rows, pages.shape()[1], page_size}), {2}),
                             pages, present_page(pages, positions, page_size));
    const auto unpaged = [&](Value table, const Dims& order, const Shape& shape) {
      return cast(prim::reshape(prim::transpose(gather(table, used), order), shape), DType::kF32);
    };
    const Value keys = unpaged(operands[1], {0, 2, 3, 1, 4}, {rows, heads, depth, length});
    const Value values = unpaged(operands[2], {0, 2, 1, 3, 4}, {rows, heads, length, depth});
    const Value grouped = prim::reshape(query, {rows, heads, query.shape()[1] / heads, depth});
    const Value scores =
        where(expand_dims(is_seen, {1, 2}), prim::matmul(grouped, keys) * operands[5], -HUGE_VAL);
    const Value seen_values = where(expand_dims(is_seen, {1, 3}), values, 0);
    // Hidden keys add terms of +0, which change nothing but a sum of -0.
    return prim::reshape(prim::matmul(softmax(scores), seen_values) + 0, query.shape());
  }

  void lower(NodeLowering& lowering) const {
    const auto& [dtype, cache] = *lowering.operand(1).type;
    const Shape& query = lowering.node.shape();
    lowering.run_on_dense(PagedAttentionSpec{dtype, query[0].word(), query[1], cache[1], cache[2],
                                             cache[0].word(), cache[3],
                                             lowering.operand(3).shape()[1].word(), window});
  }
};
template struct Rules<attrs::PagedAttention>;

namespace ops {
namespace {

// An index past i32 stays out of range.
Value narrowed(std::string_view op, Value indices) {
  expect_dtype(op, DTypeClass::kInteger, indices.type());
  if (indices.dtype() == DType::kI32) return indices;
  return cast(clamp(cast(indices, DType::kI64), INT32_MIN, INT32_MAX), DType::kI32);
}

Value paged_attention(Value query, Value keys, Value values, Value pages, Value positions,
                      std::optional<Operand> scale, std::optional<int64_t> window) {
  constexpr std::string_view kName = "paged_attention";
  if (compute_dtype(query.dtype()) != DType::kF32)
    fail(Code::kDTypeNotAllowed, kName, ": the query is f32, f16 or bf16, not ", query.dtype());
  expect_cache(kName, keys.type(), values.type());
  if (window && *window < 1)
    fail(Code::kInvalidArgument, kName, ": a window of ", *window, " holds no key");
  const Value factor = staged_scalar(kName, scale ? *scale : usual_attention_scale(keys.shape()[2]),
                                     query.builder(), DType::kF32);
  return cast(prim::emit(attrs::PagedAttention{std::min<int64_t>(window.value_or(0), INT32_MAX)},
                         {widened(query), keys, values, narrowed(kName, pages),
                          narrowed(kName, positions), factor}),
              query.dtype());
}

Values write_pages(Value keys, Value values, Value key, Value value, Value pages, Value positions) {
  constexpr std::string_view kName = "write_pages";
  expect_cache(kName, keys.type(), values.type());
  const Shape& cache = keys.shape();
  const Dim heads = cache[1], depth = cache[2], page_size = cache[3];
  for (const Value x : {key, value}) {
    expect_float(kName, x);
    expect_rows(kName, x.shape(), cache, pages.shape(), positions.shape());
    if (!must_equal(x.shape()[1], heads))
      fail(Code::kDimension, kName, ": ", x.shape(), " does not have the cache's ", heads,
           " heads");
  }
  Builder& builder = keys.builder();
  positions = cast(narrowed(kName, positions), DType::kI64);
  const Value page = cast(present_page(narrowed(kName, pages), positions, page_size), DType::kI64);
  const Value head = page * heads + arange(builder, heads);
  const Value slot = expand_dims(rem(positions, page_size), {1});
  const Value key_places = (expand_dims(head, {2}) * depth + arange(builder, depth)) * page_size +
                           expand_dims(slot, {2});
  const auto put = [](Value table, const Shape& as, Value places, Value x) {
    return prim::reshape(
        prim::scatter(reshape(table, as), places, cast(x, table.dtype()), 0, 0, false),
        table.shape());
  };
  return {put(keys, {-1}, key_places, key),
          put(values, {-1, depth}, head * page_size + slot, value)};
}

constexpr Schema kOps[] = {
    define<paged_attention>(
        "paged_attention(query: data, keys: tensor, values: tensor, pages: indices, positions: "
        "indices, scale: scalar = none, window: int = none)",
        "Causal `attention` of `[rows, heads, depth]` over a cache that many sequences share. Row "
        "`i` sees positions 0 to `positions[i]` of the sequence whose pages `pages[i]` lists, or "
        "the last `window` of those. The keys are `[pages, heads, depth, page size]` and the "
        "values `[pages, heads, page size, depth]`, in f32 or f16. The page size is a multiple of "
        "16, and the depth is at most 256."),
    define<write_pages>(
        "write_pages(keys: tensor, values: tensor, key: tensor, value: tensor, pages: indices, "
        "positions: indices) -> tensor, tensor",
        "The cache of `paged_attention`, with each row of `key` and `value` stored at its "
        "position. If the results replace the cache, nothing else is copied."),
};

}  // namespace

Family paged_attention_family() { return {"Attention and recurrence", kOps}; }

}  // namespace ops
}  // namespace mind
