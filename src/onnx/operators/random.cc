#include "ops/random.h"
#include <bit>
#include "onnx/operator.h"
#include "ops/ops.h"
#include "ops/support.h"

namespace mind::onnx {
namespace {

using namespace ops;

TensorType type_to_draw(const NodeView& node) {
  const TensorType type = node.has(0)
                              ? TensorType{node.dtype("dtype", node[0].dtype()), node[0].shape()}
                              : TensorType{node.dtype("dtype", DType::kF32), node.dims("shape")};
  require(is_float(type.dtype), "it draws floats, not ", type.dtype);
  element_count(type.shape);
  return type;
}

Results normal(const NodeView& node) {
  const auto [dtype, shape] = type_to_draw(node);
  const Value noise = random_normal(node.random_key(), shape, compute_dtype(dtype));
  return cast(noise * node.number("scale", 1) + node.number("mean", 0), dtype);
}

Results uniform(const NodeView& node) {
  const auto [dtype, shape] = type_to_draw(node);
  const double low = node.number("low", 0);
  return cast(
      widened(random_uniform(node.random_key(), shape, dtype)) * (node.number("high", 1) - low) +
          low,
      dtype);
}

Results bernoulli(const NodeView& node) {
  const Value chance = widened(node[0]);
  expect_float("Bernoulli", chance);
  return cast(lt(random_uniform(node.random_key(), chance.shape(), chance.dtype()), chance),
              node.dtype("dtype", node[0].dtype()));
}

// A binary search for each draw in the running sum of the classes' weights.
Results multinomial(const NodeView& node) {
  const Value logits = cast(node.of_rank(0, 2, 2), DType::kF64);
  const int64_t classes = logits.shape()[1];
  require(classes > 0, "there are no classes to draw from");
  const Value sums = cumsum(exp(logits - max(logits, {1}, true)), 1);
  const Shape shape{logits.shape()[0], element_count({node.integer("sample_size", 1)})};
  const Value draw =
      random_uniform(node.random_key(), shape, DType::kF64) * slice_axis(sums, 1, {-1, {}});
  Value passed = zeros(node.builder(), shape, DType::kI64);
  for (auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(classes))); step > 0;
       step /= 2) {
    const Value next = minimum(passed + step, classes - 1);
    passed = where(le(prim::gather(sums, next - 1, 1, 1), draw), next, passed);
  }
  return cast(passed, node.dtype("dtype", DType::kI32));
}

Results drop(const NodeView& node) {
  const Value x = node[0];
  if (!node.has(2) || !node.known_scalar(2).as<bool>())
    return {x, ones(node.builder(), x.shape(), node.opset() < 10 ? x.dtype() : DType::kBool)};
  const Value ratio =
      node.has(1) ? cast(prim::reshape(node[1], {}), DType::kF32) : full(node.builder(), {}, 0.5);
  prim::assert_that(ge(ratio, 0) & lt(ratio, 1), "a dropout's ratio is at least 0 and under 1");
  const Value is_kept = ge(random_uniform(node.random_key(), x.shape()), ratio);
  const Value wide = widened(x);
  return {cast(where(is_kept, wide * cast(1 / (1 - ratio), wide.dtype()), 0), x.dtype()), is_kept};
}

constexpr Operator kOperators[] = {
    drawing({"Bernoulli", 15, bernoulli, {"input", "dtype seed"}}),
    drawing({"Dropout",
             7,
             drop,
             {"data ratio>=12 training_mode>=12", "ratio<12 seed>=12", "output mask"}}),
    drawing({"Multinomial", 7, multinomial, {"input", "dtype sample_size seed"}}),
    drawing({"RandomNormal", 1, normal, {"", "dtype mean scale seed shape"}}),
    drawing({"RandomNormalLike", 1, normal, {"input", "dtype mean scale seed"}}),
    drawing({"RandomUniform", 1, uniform, {"", "dtype high low seed shape"}}),
    drawing({"RandomUniformLike", 1, uniform, {"input", "dtype high low seed"}}),
};

}  // namespace

Family random_operators() { return {"random", kOperators}; }

}  // namespace mind::onnx
