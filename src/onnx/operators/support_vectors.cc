// Support vector machines, as LIBSVM defines them. They work in f64, where a squared distance can
// be taken from a matrix product with no loss.
#include "onnx/operators/classical.h"
#include "ops/ops.h"

namespace mind::onnx {
namespace {

using namespace ops;

constexpr int64_t kMostClasses = 1024;

Value doubles(const NodeView& node, std::string_view name, const Shape& shape) {
  const Value list = floats(node, name, DType::kF64);
  require(must_equal(list.count(), element_count(shape)), name, " has ", list.count(),
          " entries, but should be ", shape);
  return prim::reshape(list, shape);
}

// [rows, vectors]
Value kernel_values(const NodeView& node, Value x, int64_t count) {
  std::vector<double> parameters = node.numbers("kernel_params");
  parameters.resize(3);
  const double gamma = parameters[0];
  const Value vectors = doubles(node, "support_vectors", {count, x.shape()[1]});
  const Value products = matmul(x, transpose(vectors));
  const std::string_view type = node.text("kernel_type", "LINEAR");
  if (type == "LINEAR") return products;
  if (type == "POLY") return pow(products * gamma + parameters[1], parameters[2]);
  if (type == "SIGMOID") return tanh(products * gamma + parameters[1]);
  return exp((sum(square(x), {1}, true) + sum(square(vectors), {1}) - 2 * products) * -gamma);
}

Value first_offset(const NodeView& node) {
  return index_axis(floats(node, "rho", DType::kF64), 0, 0);
}

Results regress(const NodeView& node) {
  const Value x = feature_rows(node, DType::kF64);
  const int64_t count = node.integer("n_supports", 0);
  const Value terms = count > 0 ? kernel_values(node, x, count) : x;
  const Value y =
      matmul(terms, doubles(node, "coefficients", {terms.shape()[1], 1})) + first_offset(node);
  if (node.flag("one_class")) return cast(where(gt(y, 0), 1, -1), DType::kF32);
  return cast(transformed(y, transform_of(node)), DType::kF32);
}

// The second method of Wu, Lin and Weng, "Probability estimates for multi-class classification by
// pairwise coupling", 2004. `wins` is [rows, i, j]: the chance that class i beats class j, or 0.
Value couple(Value wins) {
  constexpr int64_t kMostSweeps = 100;
  Builder& builder = wins.builder();
  const Dim classes = wins.shape()[1];
  const Value identity = eye(builder, classes, classes, DType::kF64);
  const Value diagonal = sum(square(wins), {1});
  const Value q = identity * expand_dims(diagonal, {1}) - wins * matrix_transpose(wins);
  const Value first = full(builder, diagonal.shape(), 1.0 / int64_t{classes}, DType::kF64);
  const Region sweep = builder.trace({{DType::kI64, {}}, first.type()}, [&](List<Value> given) {
    const Value p = given[1];
    const Value qp = sum(q * expand_dims(p, {1}), {2});
    const Value pqp = sum(p * qp, {1}, true);
    const Value goes_on = ge(max(abs(qp - pqp), {1}, true), 0.005 / int64_t{classes});
    const Values next =
        repeat(prim::extent(builder, classes), {p, qp, pqp}, [&](Value i, List<Value> now) {
          const Value own = expand_dims(gather(diagonal, i, 1), {1});
          const Value slope = expand_dims(gather(now[1], i, 1), {1});
          const Value change = (now[2] - slope) / own;
          const Value total = 1 + change;
          return Values{(now[0] + change * gather(identity, i)) / total,
                        (now[1] + change * gather(q, i, 1)) / total,
                        (now[2] + change * (change * own + 2 * slope)) / square(total)};
        });
    return Values{any(goes_on), where(goes_on, next[0], p)};
  });
  return prim::loop(prim::extent(builder, kMostSweeps), ones(builder, {}, DType::kBool), {first},
                    sweep)[0];
}

// One classifier for each pair of classes, in the order (0, 1), (0, 2) and so on.
class Pairs {
 public:
  Pairs(Builder& builder, int64_t classes)
      : builder_(builder), classes_(classes), numbers_(classes * classes) {
    for (int64_t i = 0; i < classes; ++i) {
      for (int64_t j = i + 1; j < classes; ++j) {
        numbers_[i * classes + j] = numbers_[j * classes + i] = count();
        firsts_.push_back(i * (classes - 1) + j - 1);
        seconds_.push_back(j * (classes - 1) + i);
      }
    }
  }

  int64_t count() const { return std::ssize(firsts_); }
  // From [rows, classes * (classes - 1)]: what each class's vectors add against each other class.
  Value decisions(Value parts) const {
    return gather(parts, constant_list(builder_, firsts_), 1) +
           gather(parts, constant_list(builder_, seconds_), 1);
  }
  // [rows, i, j], from the share of each pair that its first class has.
  Value wins(Value shares) const {
    const Value spread =
        gather(shares, prim::reshape(constant_list(builder_, numbers_), {classes_, classes_}), 1);
    const Value j = prim::iota(builder_, {classes_});
    const Value i = expand_dims(j, {1});
    return where(lt(i, j), spread, where(gt(i, j), 1 - spread, 0));
  }

 private:
  Builder& builder_;
  int64_t classes_;
  std::vector<int64_t> numbers_, firsts_, seconds_;
};

Results classify(const NodeView& node) {
  const Value x = feature_rows(node, DType::kF64);
  const int64_t classes = class_count(node);
  const Transform how = transform_of(node);
  const std::vector<int64_t> sizes = node.integers("vectors_per_class");
  int64_t count = 0;
  for (const int64_t size : sizes) count = element_count({count + element_count({size})});
  if (count == 0) {
    const Value scores =
        matmul(x, transpose(doubles(node, "coefficients", {classes, x.shape()[1]}))) +
        first_offset(node);
    return {labels_at(node, argmax(scores, {1})), cast(transformed(scores, how), DType::kF32)};
  }
  require(std::ssize(sizes) == classes && classes >= 2,
          "vectors_per_class needs an entry for each of two or more classes");
  if (classes > kMostClasses) fail(Code::kLimit, "it has over ", kMostClasses, " classes");
  const std::vector<Dim> extents(sizes.begin(), sizes.end());
  Values parts = split(kernel_values(node, x, count), extents, 1);
  const Values coefficients =
      split(doubles(node, "coefficients", {classes - 1, count}), extents, 1);
  for (int64_t i = 0; i < classes; ++i) parts[i] = matmul(parts[i], transpose(coefficients[i]));
  const Pairs pairs(node.builder(), classes);
  const Value decisions = pairs.decisions(concat(parts, 1)) + doubles(node, "rho", {pairs.count()});
  const Value label =
      labels_at(node, argmax(sum(pairs.wins(cast(gt(decisions, 0), DType::kF32)), {2}), {1}));
  if (node.numbers("prob_a").empty()) {
    return {label, cast(classes == 2 ? two_columns(decisions, how != Transform::kNone, how)
                                     : transformed(decisions, how),
                        DType::kF32)};
  }
  const Value chances = sigmoid(-(decisions * doubles(node, "prob_a", {pairs.count()}) +
                                  doubles(node, "prob_b", {pairs.count()})));
  return {label,
          cast(transformed(couple(pairs.wins(clamp(chances, 1e-7, 1 - 1e-7))), how), DType::kF32)};
}

constexpr Operator kOperators[] = {
    {"SVMClassifier", 1, classify,
     scored(
         "classlabels_ints classlabels_strings coefficients kernel_params "
         "kernel_type(LINEAR|POLY|RBF|SIGMOID) prob_a prob_b rho support_vectors vectors_per_class",
         "Y Z")},
    {"SVMRegressor", 1, regress,
     scored("coefficients kernel_params kernel_type(LINEAR|POLY|RBF|SIGMOID) n_supports one_class "
            "rho support_vectors")},
};

}  // namespace

Family support_vector_operators() {
  return classical_family("ai.onnx.ml support vector machines", kOperators);
}

}  // namespace mind::onnx
