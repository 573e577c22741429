// The operators of ai.onnx.ml that scikit-learn's MLPs, linear models and scalers are exported
// with.
#include <cmath>

#include "onnx/operator.h"
#include "ops/ops.h"

namespace mind::onnx {
namespace {

using namespace ops;

template <class T>
Value list_of(const NodeView& node, const std::vector<T>& values, DType dtype) {
  return prim::constant(node.builder(), Tensor::of<T>({std::ssize(values)}, values).cast(dtype));
}

Value floats(const NodeView& node, std::string_view name, DType dtype = DType::kF32) {
  require(node.has_attribute(name), "the attribute ", name, " is missing");
  return list_of(node, node.numbers(name), dtype);
}

Value as_rows(Value x) { return x.rank() == 1 ? expand_dims(x, {0}) : x; }

Results pick_features(const NodeView& node) {
  return gather(as_rows(node[0]), flatten(node[1]), -1);
}

Results binarize(const NodeView& node) {
  const Value x = node[0];
  return cast(gt(cast(x, DType::kF64), node.number("threshold", 0)), x.dtype());
}

Results impute(const NodeView& node) {
  const Value x = node[0];
  if (!is_float(x.dtype())) {
    const Value missing = eq(cast(x, DType::kI64), node.integer("replaced_value_int64", 0));
    return where(missing, list_of(node, node.integers("imputed_value_int64s"), x.dtype()), x);
  }
  const double replaced = node.number("replaced_value_float", 0);
  return where(std::isnan(replaced) ? isnan(x) : eq(x, replaced),
               floats(node, "imputed_value_floats", x.dtype()), x);
}

Results scale(const NodeView& node) {
  // In f32, an offset would cancel the only digits that are left of a large integer or an f64.
  const DType dtype = node[0].dtype() == DType::kF32 ? DType::kF32 : DType::kF64;
  const Value centred = cast(node[0], dtype) - floats(node, "offset", dtype);
  return cast(centred * floats(node, "scale", dtype), DType::kF32);
}

Results normalize(const NodeView& node) {
  const Value x = cast(node.of_rank(0, 1, 2), DType::kF32);
  const std::string_view norm = node.text("norm", "MAX");
  Value size = norm == "MAX" ? max(x, {-1}, true) : sum(norm == "L1" ? abs(x) : x * x, {-1}, true);
  if (norm == "L2") size = sqrt(size);
  return where(eq(size, 0), x, x / size);
}

Value linear_scores(const NodeView& node) {
  const Value x = as_rows(cast(node.of_rank(0, 1, 2), DType::kF32));
  const Value y = matmul(x, transpose(reshape(floats(node, "coefficients"), {-1, x.shape()[1]})));
  return node.has_attribute("intercepts") ? y + floats(node, "intercepts") : y;
}

Value transformed(const NodeView& node, Value scores) {
  const std::string_view how = node.text("post_transform", "NONE");
  if (how == "NONE") return scores;
  return how == "SOFTMAX" ? softmax(scores) : sigmoid(scores);
}

Results regress(const NodeView& node) {
  const Value scores = linear_scores(node);
  const int64_t targets = scores.shape()[1];
  require(node.integer("targets", targets) == targets, "targets is not ", targets,
          ", as the coefficients have it");
  return transformed(node, scores);
}

Results classify(const NodeView& node) {
  const Value labels = list_of(node, node.integers("classlabels_ints"), DType::kI64);
  const Value scores = linear_scores(node);
  if (scores.shape()[1] != labels.count()) refuse("a classifier without one score for each class");
  return {gather(labels, argmax(scores, {1})), transformed(node, scores)};
}

Results zip_map(const NodeView& node) { return node[0]; }

constexpr std::string_view kTransforms = "`post_transform` is NONE, SOFTMAX or LOGISTIC.";

constexpr Operator kOperators[] = {
    {"ArrayFeatureExtractor", 1, pick_features, {"X Y"}},
    {"Binarizer", 1, binarize, {"X", "threshold"}},
    {"Imputer",
     1,
     impute,
     {"X", "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"}},
    {"LinearClassifier",
     1,
     classify,
     {"X",
      "classlabels_ints classlabels_strings coefficients intercepts multi_class "
      "post_transform(NONE|SOFTMAX|LOGISTIC)",
      "Y Z"},
     kTransforms},
    {"LinearRegressor",
     1,
     regress,
     {"X", "coefficients intercepts post_transform(NONE|SOFTMAX|LOGISTIC) targets"},
     kTransforms},
    {"Normalizer", 1, normalize, {"X", "norm(MAX|L1|L2)"}},
    {"Scaler", 1, scale, {"X", "offset scale"}},
    {"ZipMap",
     1,
     zip_map,
     {"X", "classlabels_int64s classlabels_strings"},
     "Gives its input, with a column for each class, in place of maps."},
};

}  // namespace

Family classical_operators() { return {"ai.onnx.ml", kOperators, "ai.onnx.ml", 5}; }

}  // namespace mind::onnx
