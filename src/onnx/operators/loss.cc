#include "base/label_index.h"
#include "onnx/operator.h"
#include "onnx/operators/log_softmax.h"
#include "ops/ops.h"

namespace mind::onnx {
namespace {

using namespace ops;

// The classes are on axis 1.
Value negative_log_likelihood(const Call& node, Value log_probabilities) {
  const Value scores = move_axis(log_probabilities, 1, -1);
  const int last = scores.rank() - 1;
  Value labels = cast(node.of_rank(1, last, last), DType::kI64);
  Value counts = ones(node.builder(), labels.shape(), DType::kBool);
  if (node.has_attribute("ignore_index")) {
    counts = ne(labels, node.integer("ignore_index"));
    labels = where(counts, labels, 0);
  }
  const Value out_of_range = maximum(labels, kLowestReportedLabel) + kNegativeLabelShift;
  labels = where(lt(labels, 0), out_of_range, labels);
  const Value weights = where(counts,
                              node.has(2) ? gather(node.of_rank(2, 1, 1), labels)
                                          : ones(node.builder(), {}, scores.dtype()),
                              0);
  Value loss = where(counts, -prim::gather(scores, labels, last, last) * weights, 0);
  const std::string_view reduction = node.text("reduction", "mean");
  if (reduction != "none") loss = sum(loss);
  if (reduction == "mean") loss = loss / sum(weights);
  return loss;
}

Results likelihood_loss(const Call& node) {
  return negative_log_likelihood(node, node.of_rank(0, 2));
}

Results cross_entropy_loss(const Call& node) {
  const Value log_probabilities = precise_log_softmax(node.of_rank(0, 2), 1);
  return {negative_log_likelihood(node, log_probabilities), log_probabilities};
}

constexpr Operator kOperators[] = {
    {"NegativeLogLikelihoodLoss",
     12,
     in_f32<likelihood_loss>,
     {"input target weight", "ignore_index reduction(mean|sum|none)"}},
    {"SoftmaxCrossEntropyLoss",
     12,
     in_f32<cross_entropy_loss>,
     {"scores labels weights", "ignore_index reduction(mean|sum|none)", "output log_prob"}},
};

}  // namespace

Family loss_operators() { return {"loss", kOperators}; }

}  // namespace mind::onnx
