#include "ops/losses.h"

#include "base/label_index.h"
#include "ops/indexing.h"
#include "ops/make.h"
#include "ops/reduce.h"
#include "ops/schema.h"
#include "ops/softmax.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

// Unlike a `where`, this leaves later matmuls of the gradient free not to check for masks.
Value weighed(Value weights, Value x) { return apply(ScalarOp::kChainMul, {weights, x}); }

Value reduced(Value losses, Reduction reduction, DType dtype) {
  if (reduction == Reduction::kMean) losses = mean(losses);
  if (reduction == Reduction::kSum) losses = sum(losses);
  return cast(losses, dtype);
}

void expect_targets(std::string_view op, Value scores, Value targets, const ClassOptions& options) {
  expect_float(op, scores);
  expect_rank_at_least(op, scores, 1);
  const int last = scores.rank() - 1;
  const bool has_labels = is_integer(targets.dtype());
  if (!has_labels) expect_same_dtype(op, scores, targets);
  const Shape expected = has_labels ? scores.shape().erased(last) : scores.shape();
  if (!must_equal(targets.shape(), expected) || !must_be_at_most(1, scores.shape()[last])) {
    throw_error(Code::kDimension,
                cat(op, ": logits ", scores.shape(), " do not fit targets ", targets.type()),
                "give one integer label for each row of logits, or one probability for each logit");
  }
  if (options.weights && !must_equal(options.weights.shape(), {scores.shape()[last]})) {
    fail(Code::kDimension, op, ": ", scores.shape()[last], " classes need as many weights, not ",
         options.weights.shape());
  }
}

Value class_weights(Value scores, const ClassOptions& options) {
  return cast(options.weights, compute_dtype(scores.dtype()));
}

// The labels of one call, as indices that are safe to gather with, and what each row weighs.
class Labels {
 public:
  Labels(Value scores, Value labels, const ClassOptions& options) : dtype_(scores.dtype()) {
    if (labels.dtype() == DType::kU64) labels = minimum(labels, INT64_MAX);
    labels = cast(labels, DType::kI64);
    counts_ = options.ignore_index ? ne(labels, *options.ignore_index)
                                   : ones(labels.builder(), labels.shape(), DType::kBool);
    const Value shifted = maximum(labels, kLowestReportedLabel) + kNegativeLabelShift;
    indices_ = where(counts_, where(lt(labels, 0), shifted, labels), 0);
    if (options.weights) weights_ = gather(class_weights(scores, options), indices_);
  }

  Value pick(Value scores) const {
    return prim::gather(scores, indices_, scores.rank() - 1, scores.rank() - 1);
  }
  Value by_class(Value losses) const { return weights_ ? weighed(weights_, losses) : losses; }

  Value total_weight() const {
    if (weights_) return sum(counted(weights_));
    return cast(sum(counts_), compute_dtype(dtype_));
  }

  Value reduced(Value losses, Reduction reduction) const {
    losses = counted(losses);
    if (reduction != Reduction::kNone) losses = sum(losses);
    return cast(reduction == Reduction::kMean ? losses / total_weight() : losses, dtype_);
  }

 private:
  Value counted(Value x) const { return weighed(cast(counts_, x.dtype()), x); }

  DType dtype_;
  Value counts_;
  Value indices_;
  Value weights_;
};

Value weighted_log_softmax(Value wide, const ClassOptions& options) {
  const Value logs = log_softmax(wide);
  return options.weights ? weighed(class_weights(wide, options), logs) : logs;
}

Value smoothed(Value losses, Value wide, const ClassOptions& options) {
  if (options.label_smoothing == 0) return losses;
  return lerp(losses, -mean(weighted_log_softmax(wide, options), {-1}), options.label_smoothing);
}

}  // namespace

Value nll_loss(Value log_probabilities, Value labels, Reduction reduction,
               const ClassOptions& options) {
  if (!is_integer(labels.dtype())) {
    fail(Code::kDTypeNotAllowed, "nll_loss: the labels are ", labels.type(),
         ", but must be integers");
  }
  expect_targets("nll_loss", log_probabilities, labels, options);
  const Labels chosen(log_probabilities, labels, options);
  return chosen.reduced(chosen.by_class(-chosen.pick(widened(log_probabilities))), reduction);
}

Value total_label_weight(Value scores, Value labels, const ClassOptions& options) {
  return Labels(scores, labels, options).total_weight();
}

namespace {

Value cross_entropy(Value logits, Value targets, Reduction reduction, double label_smoothing,
                    Value weights, int64_t ignore_index) {
  if (!(label_smoothing >= 0 && label_smoothing <= 1)) {
    fail(Code::kInvalidArgument, "cross_entropy: label_smoothing is ", label_smoothing,
         ", but must be from 0 to 1");
  }
  const ClassOptions options{weights, ignore_index, label_smoothing};
  expect_targets("cross_entropy", logits, targets, options);
  const Value wide = widened(logits);
  if (!is_integer(targets.dtype())) {
    const Value terms = weighed(widened(targets), weighted_log_softmax(wide, options));
    return reduced(smoothed(-sum(terms, {-1}), wide, options), reduction, logits.dtype());
  }
  const Labels labels(logits, targets, options);
  // The shift changes no result in exact arithmetic, so it needs no gradient.
  const Value largest = stop_gradient(max(wide, {-1}, true));
  const Value log_total = log(sum(exp(wide - largest), {-1}));
  const Value chosen = labels.pick(wide) - prim::reshape(largest, targets.shape());
  return labels.reduced(smoothed(labels.by_class(log_total - chosen), wide, options), reduction);
}

Value mse(Value prediction, Value target, Reduction reduction) {
  expect_float("mse", prediction);
  expect_same_dtype("mse", prediction, target);
  // [n, 1] against [n] would broadcast to [n, n], and train without complaint on the wrong loss.
  expect_broadcasts_to("mse", "the target", target, prediction.shape());
  return reduced(square(widened(prediction) - widened(target)), reduction, prediction.dtype());
}

Value nll_loss_op(Value log_probabilities, Value labels, Reduction reduction, Value weights,
                  int64_t ignore_index) {
  return nll_loss(log_probabilities, labels, reduction, {weights, ignore_index});
}

constexpr Schema kOps[] = {
    define<cross_entropy>(
        "cross_entropy(logits: data, targets|labels|target: indices, reduction: {mean|sum|none} = "
        "mean, label_smoothing: number = 0.0, weight: data = none, ignore_index: int = -100)",
        "The classes are on the last axis, and the targets are integer labels or probabilities. "
        "`weight` has one factor for each class, and the mean over labels divides by the sum of "
        "their weights. Rows with the label `ignore_index` do not count, and any other negative "
        "label is an error."),
    define<nll_loss_op>(
        "nll_loss(log_probabilities: data, labels: indices, reduction: {mean|sum|none} = mean, "
        "weight: data = none, ignore_index: int = -100)",
        "Minus the log probability of each label, with the options of `cross_entropy`."),
    define<mse>("mse(prediction|pred: data, target: data, reduction: {mean|sum|none} = mean)",
                "The squared error."),
};

}  // namespace

Family losses_family() { return {"Losses", kOps}; }

}  // namespace mind::ops
