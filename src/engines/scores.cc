#include "engines/scores.h"

#include <algorithm>

#include "base/float_mode.h"
#include "math/exponential.h"
#include "math/scalar_lanes.h"

namespace mind::engines {
namespace {

[[noreturn]] void ask_for_reading(std::string_view why) {
  throw_error(Code::kBadInput,
              cat("classify cannot tell whether the scores are logits or probabilities: ", why),
              "say which as the net is made: scores=\"logits\" or \"probabilities\" in Python, "
              "mind::Scores in C++, or mind_net_create_with_scores in C");
}

// Follows each value from the last layer that decides its kind.
class KindFinder {
 public:
  enum Kind : uint8_t {
    kUnknown,
    kLogits,
    kProduct,  // Logits, unless it only mixes its operand with weights that are not negative.
    kProbabilities,
    kFromProbabilities,
  };

  explicit KindFinder(const Graph& graph) : graph_(graph) {
    found_.reserve(graph.size());
    for (NodeId id = 0; id < graph.size(); ++id) found_.push_back(find(id));
  }

  Kind of_output(size_t index) const {
    const auto [kind, product] = found_[graph_.outputs()[index]];
    if (kind != kProduct) return kind;
    const auto operands = graph_[product].operands;
    for (const NodeId operand : operands) {
      const Node& weights = graph_[source_of(operand)];
      if (weights.op == Op::kConstant) return has_negative(weights) ? kLogits : kUnknown;
    }
    return std::ranges::any_of(operands, [&](NodeId id) { return has_probabilities(id); })
               ? kUnknown
               : kLogits;
  }

 private:
  struct Found {
    Kind kind = kUnknown;
    NodeId product = kNoNode;
  };

  static bool has_negative(const Node& constant) {
    const Tensor weights = constant.payload->constant.tensor();
    for (int64_t i = 0, count = weights.count(); i < count; ++i) {
      if (weights.at(i).as<double>() < 0) return true;
    }
    return false;
  }

  static bool only_moves(const Node& node) {
    return is_view(node.op) || node.op == Op::kContiguous || node.op == Op::kIdentity ||
           node.op == Op::kStopGradient || (node.is(ScalarOp::kCast) && is_float(node.dtype()));
  }

  NodeId source_of(NodeId id) const {
    while (only_moves(graph_[id])) id = graph_[id].operands[0];
    return id;
  }

  bool has_probabilities(NodeId id) const { return found_[id].kind >= kProbabilities; }
  bool has_logits(NodeId id) const {
    return found_[id].kind == kLogits || found_[id].kind == kProduct;
  }
  bool is_log(NodeId id) const { return graph_[source_of(id)].is(ScalarOp::kLog); }

  bool is_sum_of(NodeId total, NodeId parts) const {
    const Node& node = graph_[source_of(total)];
    return node.op == Op::kReduce && node.as<attrs::Reduce>().kind == ReduceKind::kSum &&
           source_of(node.operands[0]) == source_of(parts);
  }

  // x / sum(x), or x * (1 / sum(x)) as in softmax.
  bool normalizes(const Node& node) const {
    if (node.is(ScalarOp::kDiv)) return is_sum_of(node.operands[1], node.operands[0]);
    if (!node.is(ScalarOp::kMul)) return false;
    const Node& scale = graph_[source_of(node.operands[1])];
    return scale.is(ScalarOp::kDiv) && is_sum_of(scale.operands[1], node.operands[0]) &&
           graph_[source_of(scale.operands[0])].is_constant;
  }

  // Of a value that is one or the other.
  static Kind either(Kind a, Kind b) {
    if (a == b && a != kProduct) return a;
    return std::max(a, b) >= kProbabilities ? kFromProbabilities : kUnknown;
  }

  Kind find_in_regions(const Node& result) const {
    const Node& owner = graph_[result.operands[0]];
    const size_t index =
        result.as<attrs::Result>().index + (owner.op == Op::kLoop ? kFirstCarriedInRegion : 0);
    const Kind first = KindFinder(owner.region()).of_output(index);
    return owner.op == Op::kLoop ? first
                                 : either(first, KindFinder(owner.region(1)).of_output(index));
  }

  Found find_for_function(const Node& node) const {
    using enum ScalarOp;
    const NodeId first = node.operands.front();
    const NodeId last = node.operands.back();
    if (node.is(kSigmoid) || normalizes(node)) return {kProbabilities};
    if (node.is(kLog)) return {kLogits};
    if (node.is(kExp)) {
      const Node& exponent = graph_[source_of(first)];
      const bool undoes_log_softmax = exponent.is(kSub) && is_log(exponent.operands[1]);
      return {undoes_log_softmax ? kProbabilities : kFromProbabilities};
    }
    if (std::ranges::any_of(node.operands, [&](NodeId id) { return has_probabilities(id); })) {
      return {kFromProbabilities};
    }
    switch (node.scalar_op()) {
      case kAdd:
      case kFma: return {has_logits(first) || has_logits(last) ? kLogits : kUnknown};
      case kSub:
        return {is_log(last) || (graph_[last].is_constant && has_logits(first)) ? kLogits
                                                                                : kUnknown};
      case kMul:
      case kDiv:
      case kMin:
      case kMax:
        if (graph_[last].is_constant) return found_[first];
        return graph_[first].is_constant && !node.is(kDiv) ? found_[last] : Found{};
      case kNeg:
      case kRelu:
      case kTanh:
      case kSilu:
      case kGelu: return found_[first];
      default: return {};
    }
  }

  Found find(NodeId id) const {
    const Node& node = graph_[id];
    if (node.operands.empty() || node.is_constant || !gives_tensor(node.op)) return {};
    if (role_of(node.op) == Role::kProduct) return {kProduct, id};
    if (node.op == Op::kResult) return {is_float(node.dtype()) ? find_in_regions(node) : kUnknown};
    const Found first = found_[node.operands[0]];
    // A quantised model holds its probabilities in integers.
    if (node.dtype() == DType::kBool || node.op == Op::kArgSort) return {};
    if (only_moves(node) || node.op == Op::kGather) return first;
    if (node.op == Op::kElementwise) return find_for_function(node);
    if (node.op == Op::kReduce && first.kind < kProbabilities) return first;
    Kind kind = node.op == Op::kConcat ? first.kind : kUnknown;
    for (const NodeId operand : node.operands) kind = either(kind, found_[operand].kind);
    return {kind};
  }

  const Graph& graph_;
  std::vector<Found> found_;
};

struct Row {
  int64_t best = 0;
  double sum = 0;
  bool is_within_one = true;
};

Row survey(std::span<const double> scores, double tolerance) {
  Row row;
  for (int64_t i = 0; i < std::ssize(scores); ++i) {
    if (std::isnan(scores[i])) return {i, scores[i]};
    if (scores[i] > scores[row.best]) row.best = i;
    row.sum += scores[i];
    row.is_within_one &= scores[i] >= -tolerance && scores[i] <= 1 + tolerance;
  }
  return row;
}

double softmax_of(std::span<const double> logits, double best) {
  double odds = 0;
  for (const double logit : logits) {
    odds += logit == best ? 1 : math::exp(math::ScalarLanes<double>(), logit - best);
  }
  return 1 / odds;
}

}  // namespace

Scores scores_of(const Graph& graph) {
  const auto output =
      std::ranges::find_if(graph.outputs(), [&](NodeId id) { return is_float(graph[id].dtype()); });
  MIND_CHECK(output != graph.outputs().end());
  const KindFinder::Kind kind = KindFinder(graph).of_output(output - graph.outputs().begin());
  if (kind == KindFinder::kFromProbabilities) {
    ask_for_reading("the model computes them from the result of a softmax, a sigmoid or an exp");
  }
  if (kind == KindFinder::kUnknown) return Scores::kUnstated;
  return kind == KindFinder::kLogits ? Scores::kLogits : Scores::kProbabilities;
}

const Tensor& find_scores(List<NamedTensor> results) {
  const auto found = std::ranges::find_if(
      results, [](const NamedTensor& result) { return is_float(result.tensor.dtype()); });
  if (found == results.end()) fail(Code::kBadInput, "classify needs a model with a float result");
  const Tensor& scores = found->tensor;
  if (scores.shape().empty() || scores.shape().back() < 2) {
    throw_error(Code::kBadInput,
                cat("classify needs a score for each of two or more classes, but result ",
                    found->name, " is ", scores.type()),
                "use predict, and compare a lone score with your own threshold");
  }
  return scores;
}

std::vector<NamedTensor> classify_scores(const Tensor& scores, Scores reading) {
  const DefaultFloatMode float_mode;
  // Wide enough for probabilities that were rounded to 16 bits, or to two decimals.
  constexpr double kTolerance = 0.02;
  const Shape rows = scores.shape().range(0, scores.shape().size() - 1);
  const Tensor labels({DType::kI64, rows});
  const Tensor confidences({DType::kF64, rows});
  std::vector<double> values(scores.shape().back());
  bool are_all_within_one = true;
  bool has_sum_of_one = false;
  for (int64_t i = 0, next = 0; i < labels.count(); ++i) {
    for (double& score : values) score = scores.at(next++).as<double>();
    const Row row = survey(values, kTolerance);
    if (reading == Scores::kProbabilities && !row.is_within_one) {
      fail(Code::kBadInput, "the model's scores are read as probabilities, but row ", i,
           " has one that is not between 0 and 1");
    }
    are_all_within_one &= row.is_within_one;
    has_sum_of_one |= std::abs(row.sum - 1) <= kTolerance;
    const double best = values[row.best];
    labels.elements<int64_t>()[i] = row.best;
    confidences.elements<double>()[i] =
        reading == Scores::kProbabilities || std::isnan(best) ? best : softmax_of(values, best);
  }
  if (reading == Scores::kUnstated && are_all_within_one && has_sum_of_one) {
    ask_for_reading("they sum to 1, but the model ends in neither a softmax nor a linear layer");
  }
  return {{"label", labels}, {"confidence", confidences}};
}

}  // namespace mind::engines
