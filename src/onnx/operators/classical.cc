// The scalers and linear models of ai.onnx.ml.
#include "onnx/operators/classical.h"

#include <cmath>
#include <numbers>

#include "onnx/containers.h"
#include "ops/ops.h"

namespace mind::onnx {
namespace {

using namespace ops;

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
    return where(missing,
                 constant_list(node.builder(), node.integers("imputed_value_int64s"), x.dtype()),
                 x);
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
  const Value x = feature_rows(node);
  const Value y = matmul(x, transpose(reshape(floats(node, "coefficients"), {-1, x.shape()[1]})));
  return node.has_attribute("intercepts") ? y + floats(node, "intercepts") : y;
}

Results regress(const NodeView& node) {
  const Value scores = linear_scores(node);
  const int64_t targets = scores.shape()[1];
  require(node.integer("targets", targets) == targets, "targets is not ", targets,
          ", as the coefficients have it");
  return transformed(scores, transform_of(node));
}

Results classify(const NodeView& node) {
  const Value scores = linear_scores(node);
  const Transform how = transform_of(node);
  if (class_count(node) == 2 && scores.shape()[1] == 1) {
    return {labels_at(node, cast(gt(flatten(scores), 0), DType::kI64)),
            two_columns(scores, how != Transform::kLogistic, how)};
  }
  require(scores.shape()[1] == class_count(node), "the coefficients give ", scores.shape()[1],
          " scores for ", class_count(node), " classes");
  return {labels_at(node, argmax(scores, {1})), transformed(scores, how)};
}

Results zip_map(const NodeView& node) {
  const Value x = node.of_rank(0, 1, 2);
  require(must_equal(x.shape().back(), class_count(node)), x.shape(),
          " does not have one column for each of ", class_count(node), " labels");
  return x;
}

// Winitzki's approximation, which ONNX's reference and ONNX Runtime both use.
Value probit(Value p) {
  constexpr double kShape = 0.147;
  const Value x = 2 * p - 1;
  const Value logarithm = log((1 - x) * (1 + x));
  const Value v = 2 / (std::numbers::pi * kShape) + 0.5 * logarithm;
  return sign(x) * sqrt(sqrt(v * v - logarithm / kShape) - v) * std::numbers::sqrt2;
}

std::vector<int64_t> integer_labels(const NodeView& node) {
  return node.integers(node.has_attribute("classlabels_ints") ? "classlabels_ints"
                                                              : "classlabels_int64s");
}

constexpr Operator kOperators[] = {
    {"ArrayFeatureExtractor", 1, pick_features, {"X Y"}},
    {"Binarizer", 1, binarize, {"X", "threshold"}},
    {"Imputer",
     1,
     impute,
     {"X", "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"}},
    {"LinearClassifier", 1, classify,
     scored("classlabels_ints classlabels_strings coefficients intercepts multi_class", "Y Z")},
    {"LinearRegressor", 1, regress, scored("coefficients intercepts targets")},
    {"Normalizer", 1, normalize, {"X", "norm(MAX|L1|L2)"}},
    {"Scaler", 1, scale, {"X", "offset scale"}},
    {"ZipMap",
     1,
     zip_map,
     {"X", "classlabels_int64s classlabels_strings"},
     "Gives its input, with a column for each class, in place of maps. `mindc.onnxruntime` gives "
     "the maps."},
};

}  // namespace

Transform transform_of(const NodeView& node) {
  return node.choice<Transform>("post_transform",
                                {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

Value transformed(Value scores, Transform how) {
  switch (how) {
    case Transform::kNone: return scores;
    case Transform::kSoftmax: return softmax(scores);
    case Transform::kLogistic: return sigmoid(scores);
    case Transform::kProbit: return probit(scores);
    case Transform::kSoftmaxZero: break;
  }
  const Value weights = where(le(abs(scores), 1e-7), 0, exp(scores - max(scores, {-1}, true)));
  return weights / sum(weights, {-1}, true);
}

Value two_columns(Value score, bool is_probability, Transform how) {
  if (is_probability) return concat({1 - score, score}, 1);
  const Value both = concat({-score, score}, 1);
  return how == Transform::kLogistic ? sigmoid(both) : both;
}

Value feature_rows(const NodeView& node, DType dtype) {
  return as_rows(cast(node.of_rank(0, 1, 2), dtype));
}

Value floats(const NodeView& node, std::string_view name, DType dtype) {
  require(node.has_attribute(name), "the attribute ", name, " is missing");
  return constant_list(node.builder(), node.numbers(name), dtype);
}

int64_t class_count(const NodeView& node) {
  const int64_t strings = std::ssize(node.texts("classlabels_strings"));
  const int64_t integers = std::ssize(integer_labels(node));
  require((strings == 0) != (integers == 0),
          "it needs class labels, as either strings or integers");
  return strings + integers;
}

Value labels_at(const NodeView& node, Value positions) {
  const std::vector<std::string_view> strings = node.texts("classlabels_strings");
  if (strings.empty())
    return gather(constant_list(node.builder(), integer_labels(node)), positions);
  return node.containers().add({positions, constant_strings(node.builder(), strings).dictionary});
}

Family classical_operators() {
  return classical_family("ai.onnx.ml scalers and linear models", kOperators);
}

}  // namespace mind::onnx
