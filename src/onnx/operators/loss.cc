#include "onnx/operator.h"
#include "ops/losses.h"
#include "ops/ops.h"

namespace mind::onnx {
namespace {

using namespace ops;

// The classes are on axis 1.
Value negative_log_likelihood(const NodeView& node, Value log_probabilities) {
  ClassOptions options{node.optional(2)};
  if (node.has_attribute("ignore_index")) options.ignore_index = node.integer("ignore_index");
  return nll_loss(move_axis(log_probabilities, 1, -1), node[1],
                  node.choice<Reduction>("reduction", {"mean", "sum", "none"}), options);
}

Results likelihood_loss(const NodeView& node) {
  return negative_log_likelihood(node, node.of_rank(0, 2));
}

Results cross_entropy_loss(const NodeView& node) {
  const Value log_probabilities = log_softmax(node.of_rank(0, 2), 1, true);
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
