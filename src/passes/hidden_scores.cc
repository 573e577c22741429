#include "passes/hidden_scores.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/symbols.h"
#include "ir/evaluate.h"

namespace mind::passes {
namespace {

using enum ScalarOp;

constexpr int kFiniteBits = 126;  // In an f32.
constexpr int64_t kMostDepthOfHead = 1 << 16;

// Whether it holds 0, 1, 2 and so on along this axis, and has no other.
bool counts_along(const Graph& graph, NodeId id, int axis) {
  const Shape& shape = graph[id].shape();
  if (axis == 0 || graph[id].dtype() != DType::kI64 ||
      !surely_equal(shape[shape.size() + axis], shape.product()))
    return false;
  while (graph[id].op == Op::kReshape) id = graph[id].operands[0];
  if (graph[id].op != Op::kConstant) return graph[id].op == Op::kIota;
  const Tensor positions = graph[id].payload->constant.tensor();
  int64_t next = 0;
  return std::ranges::all_of(positions.elements<int64_t>(),
                             [&](int64_t position) { return position == next++; });
}

}  // namespace

bool HiddenScores::may_skip(const ScoreProduct& product) {
  const Node& node = graph_[product.id];
  const ScorePart scores{node.operands[product.scores], product.axes};
  moderate_.insert({node.operands[1 - product.scores], {}});
  std::set<ScorePart> seen;
  return fact_of(scores).kind == Fact::kZero && reductions_may_skip(scores, seen);
}

bool HiddenScores::reductions_may_skip(ScorePart part, std::set<ScorePart>& seen) {
  const std::optional<std::vector<ScorePart>> operands = blocks_.operands_of(part);
  if (!operands || !seen.insert(part).second) return true;
  if (const Node& node = graph_[part.id]; node.op == Op::kReduce) {
    const ReduceKind kind = node.as<attrs::Reduce>().kind;
    const Fact::Kind hidden = fact_of(operands->front()).kind;
    if (!(kind == ReduceKind::kSum && hidden == Fact::kZero) &&
        !(kind == ReduceKind::kMax && hidden == Fact::kMinusInfinity))
      return false;
  }
  return std::ranges::all_of(*operands,
                             [&](ScorePart operand) { return reductions_may_skip(operand, seen); });
}

HiddenScores::Fact HiddenScores::fact_of(ScorePart part) {
  if (const auto known = facts_.find(part); known != facts_.end()) return known->second;
  Fact fact = derive(part);
  if (fact.kind == Fact::kFinite && fact.bits > kFiniteBits) fact = {};
  return facts_[part] = fact;
}

HiddenScores::Fact HiddenScores::derive(ScorePart part) {
  const Node& node = graph_[part.id];
  if (const std::optional<Scalar> fill = uniform_value(graph_, part.id);
      fill && is_float(node.dtype())) {
    const auto value = fill->as<double>();
    if (value == 0 || value == -INFINITY) return {value == 0 ? Fact::kZero : Fact::kMinusInfinity};
    return std::isfinite(value) ? Fact{Fact::kFinite, std::max(std::ilogb(value) + 1, 0)} : Fact{};
  }
  const std::optional<std::vector<ScorePart>> operands = blocks_.operands_of(part);
  if (!operands || part.axes.keys == 0) {
    if (node.dtype() != DType::kF32 && node.dtype() != DType::kF64) return {};
    moderate_.insert(operands ? part : ScorePart{part.id, {}});
    return {Fact::kFinite, kModerateBits};
  }
  if (node.op == Op::kElementwise) return of_function(node, *operands);
  if (node.op != Op::kMatMul) return fact_of(operands->front());
  if (graph_[node.operands[0]].shape().back() > kMostDepthOfHead) return {};
  for (const ScorePart operand : *operands) moderate_.insert({operand.id, {}});
  return {Fact::kFinite,
          2 * kModerateBits + static_cast<int>(std::bit_width(uint64_t{kMostDepthOfHead}))};
}

HiddenScores::Fact HiddenScores::of_function(const Node& node,
                                             const std::vector<ScorePart>& operands) {
  const auto is_key = [&](size_t i) {
    return counts_along(graph_, operands[i].id, operands[i].axes.keys);
  };
  const auto is_query = [&](size_t i) {
    return counts_along(graph_, operands[i].id, operands[i].axes.queries);
  };
  if (node.is(kLess) || node.is(kLessEqual))
    return {is_key(0) && is_query(1)   ? Fact::kFalse
            : is_query(0) && is_key(1) ? Fact::kTrue
                                       : Fact::kUnknown};
  if (node.is(kSelect)) {
    const Fact::Kind condition = fact_of(operands[0]).kind;
    if (condition == Fact::kFalse || condition == Fact::kTrue)
      return fact_of(operands[condition == Fact::kTrue ? 1 : 2]);
    const Fact::Kind otherwise = fact_of(operands[2]).kind;
    return {otherwise != Fact::kFinite && otherwise == fact_of(operands[1]).kind ? otherwise
                                                                                 : Fact::kUnknown};
  }
  if (operands.size() > 2) return {};
  const Fact a = fact_of(operands.front());
  const Fact b = fact_of(operands.back());
  const auto is_finite = [](Fact fact) {
    return fact.kind == Fact::kFinite || fact.kind == Fact::kZero;
  };
  const auto either_is = [&](Fact::Kind kind) { return a.kind == kind || b.kind == kind; };
  if (node.is(kAnd) && either_is(Fact::kFalse)) return {Fact::kFalse};
  if (node.is(kExp) && a.kind == Fact::kMinusInfinity) return {Fact::kZero};
  if ((node.is(kAdd) || node.is(kSub)) && a.kind == Fact::kMinusInfinity && is_finite(b)) return a;
  if (node.is(kAdd) && b.kind == Fact::kMinusInfinity && is_finite(a)) return b;
  if (!is_finite(a) || !is_finite(b)) return {};
  if (node.is(kNeg) || node.is(kTanh)) return {a.kind, node.is(kTanh) ? 0 : a.bits};
  if (node.is(kMul) || node.is(kChainMul))
    return either_is(Fact::kZero) ? Fact{Fact::kZero} : Fact{Fact::kFinite, a.bits + b.bits};
  if (node.is(kDiv) || node.is(kChainDiv)) {
    const std::optional<Scalar> divisor = uniform_value(graph_, operands[1].id);
    return divisor && std::abs(divisor->as<double>()) >= 1 ? a : Fact{};
  }
  if (!node.is(kAdd) && !node.is(kSub)) return {};
  return a.kind == Fact::kZero && b.kind == Fact::kZero
             ? a
             : Fact{Fact::kFinite, std::max(a.bits, b.bits) + 1};
}

}  // namespace mind::passes
