#include "ir/extent_evaluator.h"

#include <algorithm>
#include <cmath>

namespace mind {
namespace {

using Elements = ExtentEvaluator::Elements;
using enum ScalarOp;

constexpr int64_t kMostElements = 4 * int64_t{kMaxRank};
constexpr int kMostDepth = 100;
// Arithmetic on numbers below this cannot wrap.
constexpr int64_t kMostOperand = INT32_MAX;

// Whether the dtype holds this whole number exactly.
bool holds(DType dtype, Dim value) {
  if (!is_float(dtype)) return must_fit(value, dtype);
  const int64_t most = int64_t{1} << (dtype == DType::kF64 ? 53 : 24);
  return size_of(dtype) >= 4 && must_be_in(value, -most, most);
}

std::optional<Elements> whole_numbers(const Tensor& tensor) {
  Elements elements;
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const Scalar element = tensor.at(i);
    const auto whole = element.as<int64_t>();
    if (Scalar::of(element.dtype, whole) != element || Dim(whole).word() != whole ||
        (element.dtype == DType::kU64 && whole < 0))
      return std::nullopt;
    elements.emplace_back(whole);
  }
  return elements;
}

// The elements of a view with these strides, in order.
Elements walked(const Elements& source, const Dims& shape, const Dims& strides, int64_t first = 0) {
  Elements elements;
  for (int64_t flat = 0; flat < shape.product(); ++flat) {
    int64_t position = first;
    int64_t rest = flat;
    for (int axis = shape.size(); axis-- > 0; rest /= shape[axis])
      position += rest % shape[axis] * strides[axis];
    elements.push_back(source[position]);
  }
  return elements;
}

Elements broadcast(const Elements& source, const Dims& from, const Dims& to) {
  Dims strides = Dims::filled(to.size() - from.size(), 0).append(dense_strides(from));
  for (int axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) strides[to.size() - from.size() + axis] = 0;
  }
  return walked(source, to, strides);
}

std::optional<bool> at_most(Dim a, Dim b, bool may_guard) {
  if (may_guard) return a <= b;
  return surely_at_most(a, b)       ? std::optional(true)
         : surely_at_most(b + 1, a) ? std::optional(false)
                                    : std::nullopt;
}

std::optional<Dim> compared(ScalarOp op, Dim a, Dim b, bool may_guard) {
  std::optional<bool> answer;
  if (op == kLess || op == kLessEqual) {
    answer = op == kLess ? at_most(b, a, may_guard) : at_most(a, b, may_guard);
  } else if (may_guard || surely_equal(a, b) || high_bound(a) < low_bound(b) ||
             high_bound(b) < low_bound(a)) {
    answer = a == b;
  }
  return answer ? std::optional(Dim(*answer != (op == kLess || op == kNotEqual) ? 1 : 0))
                : std::nullopt;
}

std::optional<Dim> applied(const Node& node, const Dim (&x)[3], bool may_guard) {
  const ScalarOp op = node.scalar_op();
  if (op == kCast)
    return node.dtype() == DType::kBool ? compared(kNotEqual, x[0], 0, may_guard) : x[0];
  if (op == kSelect) return x[0] != 0 ? x[1] : x[2];
  if (op == kMin || op == kMax) return op == kMin ? min_of(x[0], x[1]) : max_of(x[0], x[1]);
  if (op == kFloor || op == kCeil || op == kTrunc || op == kRound) return x[0];
  if (std::ranges::any_of(x, [](Dim each) {
        return each.is_fixed() && (each > kMostOperand || each < -kMostOperand);
      }))
    return std::nullopt;
  if (is_comparison(op)) return compared(op, x[0], x[1], may_guard);
  if (node.dtype() == DType::kBool) {
    if (op == kNot) return 1 - x[0];
    return op == kAnd ? min_of(x[0], x[1]) : op == kOr ? max_of(x[0], x[1]) : std::optional<Dim>();
  }
  if (op == kAdd || op == kSub) return op == kAdd ? x[0] + x[1] : x[0] - x[1];
  if (op == kMul) return x[0] * x[1];
  if (op == kRelu) return max_of(x[0], 0);
  if (op == kNeg || op == kAbs) return op == kNeg ? -x[0] : max_of(x[0], -x[0]);
  if ((op != kDiv && op != kRem) || is_float(node.dtype())) return std::nullopt;
  if (!at_most(0, x[0], may_guard).value_or(false) || !at_most(1, x[1], may_guard).value_or(false))
    return std::nullopt;
  const Dim quotient = floor_quotient(x[0], x[1]);
  return op == kDiv ? quotient : x[0] - quotient * x[1];
}

// A float quotient of small whole numbers never rounds across a whole number.
bool rounds_a_quotient(Value value) {
  const Node node = value.node();
  const bool rounds = node.is(kFloor) || node.is(kCeil) || node.is(kTrunc) ||
                      (node.is(kCast) && is_integer(node.dtype()));
  return rounds && value.operand(0).node().is(kDiv) && is_float(value.operand(0).dtype());
}

std::optional<Elements> moved(Value value, const std::vector<Elements>& operands) {
  const Node node = value.node();
  const Dims shape = node.shape();
  const Dims from = value.operand(0).shape();
  const Elements& first = operands[0];
  if (node.op == Op::kReshape || node.op == Op::kContiguous || role_of(node.op) == Role::kAlias)
    return first;
  if (node.op == Op::kBroadcast) return broadcast(first, from, shape);
  if (node.op == Op::kTranspose)
    return walked(first, shape,
                  dense_strides(from).permuted(node.as<attrs::Transpose>().permutation));
  if (node.op == Op::kSlice) {
    const auto slice = node.as<attrs::Slice>();
    if (!slice.starts.is_fixed()) return std::nullopt;
    Dims strides = dense_strides(from);
    int64_t start = 0;
    for (int axis = 0; axis < shape.size() && shape.product() != 0; ++axis) {
      start += slice.starts[axis].word() * strides[axis];
      strides[axis] *= shape[axis] > 1 ? slice.steps[axis].word() : 0;
    }
    return walked(first, shape, strides, start);
  }
  Elements elements;
  if (node.op == Op::kConcat && shape.product(0, node.as<attrs::Concat>().axis) == 1) {
    for (const Elements& part : operands) elements.insert(elements.end(), part.begin(), part.end());
    return elements;
  }
  if (node.op != Op::kGather || from.size() != 1) return std::nullopt;
  for (const Dim index : operands[1]) {
    if (!index.is_fixed() || index < -from[0] || index >= from[0]) return std::nullopt;
    elements.push_back(first[index < 0 ? index.word() + from[0] : index.word()]);
  }
  return elements;
}

bool may_express(const Node& node) {
  if (node.op == Op::kReduce)
    return node.count() == 1 && !gives_index(node.as<attrs::Reduce>().kind);
  return node.op == Op::kElementwise || node.op == Op::kConcat || node.op == Op::kGather ||
         node.op == Op::kContiguous || role_of(node.op) == Role::kAlias ||
         (is_view(node.op) && node.op != Op::kWindows);
}

bool is_small(Value value) { return value.shape().is_fixed() && value.count() <= kMostElements; }

}  // namespace

std::optional<Elements> ExtentEvaluator::evaluate(Value value, const Fallback* fallback,
                                                  int depth) {
  if (const auto known = known_.find(value.id()); known != known_.end()) return known->second;
  std::optional<Elements> elements =
      is_small(value) && depth < kMostDepth ? compute(value, fallback, depth + 1) : std::nullopt;
  if (elements &&
      !std::ranges::all_of(*elements, [&](Dim element) { return holds(value.dtype(), element); }))
    elements.reset();
  // Only a whole result is left to the fallback, or a part that is integers.
  if (!elements && fallback != nullptr && (depth == 0 || !is_float(value.dtype())))
    elements = (*fallback)(value);
  if (elements) known_.emplace(value.id(), *elements);
  return elements;
}

std::optional<Elements> ExtentEvaluator::compute(Value value, const Fallback* fallback, int depth) {
  const Node node = value.node();
  if (node.op == Op::kExtent) return Elements{node.as<attrs::Extent>().value};
  if (node.op == Op::kLiteral) return whole_numbers(Tensor::filled({}, node.literal()));
  if (node.op == Op::kConstant) return whole_numbers(node.payload->constant.tensor());
  if (!may_express(node)) return std::nullopt;
  const Value reader = rounds_a_quotient(value) ? value.operand(0) : value;
  std::vector<Elements> operands;
  for (size_t i = 0; i < reader.node().operands.size(); ++i) {
    if (!is_small(reader.operand(i))) return std::nullopt;
  }
  for (size_t i = 0; i < reader.node().operands.size(); ++i) {
    std::optional<Elements> operand = evaluate(reader.operand(i), fallback, depth);
    if (!operand) return std::nullopt;
    operands.push_back(node.op == Op::kElementwise
                           ? broadcast(*operand, reader.operand(i).shape(), node.shape())
                           : std::move(*operand));
  }

  if (node.op == Op::kReduce) {
    const ReduceKind kind = node.as<attrs::Reduce>().kind;
    if (operands[0].empty()) return std::nullopt;
    Dim total = operands[0][0];
    for (const Dim next : std::span(operands[0]).subspan(1)) {
      if (std::max(hint_of(total), hint_of(next)) > kMostOperand ||
          std::min(hint_of(total), hint_of(next)) < -kMostOperand)
        return std::nullopt;
      total = kind == ReduceKind::kSum    ? total + next
              : kind == ReduceKind::kProd ? total * next
              : kind == ReduceKind::kMax  ? max_of(total, next)
                                          : min_of(total, next);
    }
    return Elements{total};
  }
  if (node.op != Op::kElementwise) return moved(value, operands);
  Elements elements;
  for (size_t position = 0; position < operands[0].size(); ++position) {
    Dim x[3];
    for (size_t i = 0; i < operands.size(); ++i) x[i] = operands[i][position];
    std::optional<Dim> element;
    if (reader.same_as(value)) {
      element = applied(node, x, fallback != nullptr);
    } else if (low_bound(x[0]) >= 0 && low_bound(x[1]) >= 1) {
      element = node.is(kCeil) ? ceil_div(x[0], x[1]) : floor_quotient(x[0], x[1]);
    }
    if (!element) return std::nullopt;
    elements.push_back(*element);
  }
  return elements;
}

}  // namespace mind
