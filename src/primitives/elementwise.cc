#include <numbers>

#include "primitives/definition.h"

namespace mind {
namespace {

using namespace ops;
using transforms::chain;

Value chain_div(Value g, Value divisor) { return apply(ScalarOp::kChainDiv, {g, divisor}); }

// a * b, but zero wherever either is. Both keep their derivatives at zero.
Value chain_both(Value a, Value b) { return chain(where(eq(b, 0) & ~isfinite(a), 0, a), b); }

// All of g where `own` won, and half of it in a tie.
Value winners_share(Value g, Value lost, Value own, Value other) {
  return where(lost, 0, where(eq(own, other), g * 0.5, g));
}

Value silu_slope(Value x) {
  const Value gate = sigmoid(x);
  return gate + chain(gate * (1 - gate), x);
}

Value gelu_slope(Value x) {
  constexpr double kInverseSqrt2 = std::numbers::sqrt2 / 2;
  const Value density = exp(-0.5 * square(x)) * (kInverseSqrt2 * std::numbers::inv_sqrtpi);
  return 0.5 * (1 + erf(x * kInverseSqrt2)) + chain(density, x);
}

// The cotangent of one operand, still in the result's shape. Null means zeros.
Value partial(const Adjoint& adjoint, size_t index) {
  const Value g = adjoint.g;
  const Value y = adjoint.y;
  const Value x = adjoint.operand(index);
  const bool first = index == 0;
  // The other factor or term of a function of two.
  const Value other =
      adjoint.node.operands.size() > 1 && index < 2 ? adjoint.operand(1 - index) : Value();

  using enum ScalarOp;
  switch (adjoint.node.scalar_op()) {
    case kCast: return cast(g, x.dtype());
    case kNeg: return -g;
    case kAbs: return where(eq(x, 0), 0, where(lt(x, 0), -g, g));
    // From the result, so that a matmul's epilogue need not keep the input as well.
    case kRelu: return where(le(y, 0), 0, g);
    case kSqrt: return chain_div(g, y + y);
    case kExp:
    case kFastExp: return chain(g, y);
    case kExpm1: return chain(g, exp(x));
    case kLog: return chain_div(g, x);
    case kLog1p: return chain_div(g, 1 + x);
    case kSin: return chain(g, cos(x));
    case kCos: return chain(g, -sin(x));
    case kTan: return chain(g, 1 + square(y));
    case kAtan: return chain_div(g, 1 + square(x));
    case kTanh: return chain(g, 1 - square(y));
    case kErf: return chain(g, exp(-square(x)) * (2 * std::numbers::inv_sqrtpi));
    case kSigmoid: return chain(g, y * (1 - y));
    case kSoftplus: return chain(g, sigmoid(x));
    case kSilu: return chain(g, silu_slope(x));
    case kGelu: return chain(g, gelu_slope(x));
    case kAdd: return g;
    case kSub: return first ? g : -g;
    case kMul: return chain(g, other);
    case kDiv: return first ? chain_div(g, other) : -chain(chain_div(g, x), y);
    case kRem: return first ? g : -chain(g, round((other - y) / x));
    case kPow:
      if (first) return chain(g, chain(other, apply(kPow, {x, other - 1})));
      return chain(g, chain(y, log(where(eq(other, 0), 1, other))));
    case kMin: return winners_share(g, lt(other, x), x, other);
    case kMax: return winners_share(g, lt(x, other), x, other);
    case kChainMul: return first ? chain(g, other) : chain_both(other, g);
    case kChainDiv: return first ? chain_div(g, other) : -chain_both(y, chain_div(g, x));
    case kSelect:
      return index == 1 ? where(adjoint.operand(0), g, 0) : where(adjoint.operand(0), 0, g);
    case kFma: return index == 2 ? g : chain(g, other);

    // Flat wherever they are smooth, or not on floats.
    case kFloor:
    case kCeil:
    case kRound:
    case kTrunc:
    case kNot:
    case kPopCount:
    case kAnd:
    case kOr:
    case kXor:
    case kShiftLeft:
    case kShiftRight:
    case kRandomBits:
    case kEqual:
    case kNotEqual:
    case kLess:
    case kLessEqual: break;
  }
  return {};
}

}  // namespace

template <>
struct Definition<attrs::Elementwise> : attrs::Elementwise {
  TensorType type(const Typing& t) const {
    const auto& [name, arity, dtypes, kind] = info(function);
    t.require(arity == std::ssize(t.node.operands));
    if (function == ScalarOp::kCast) return {cast_to, t.operand(0).shape};

    const int first_value = function == ScalarOp::kSelect ? 1 : 0;
    if (function == ScalarOp::kSelect && t.operand(0).dtype != DType::kBool) {
      fail(Code::kDTypeNotAllowed, name, " takes a bool condition, not ", t.operand(0));
    }
    TensorType result{t.operand(first_value).dtype, t.operand(0).shape};
    for (int i = 1; i < arity; ++i) {
      expect_same_dtype(name, t.operand(first_value), t.operand(i));
      result.shape = broadcast_shapes(name, result.shape, t.operand(i).shape);
    }
    expect_dtype(name, dtypes, t.operand(first_value));
    if (is_comparison(function)) result.dtype = DType::kBool;
    return result;
  }

  void gradient(const Adjoint& adjoint) const {
    const bool masked = adjoint.masked || adjoint.node.is(ScalarOp::kSelect);
    for (size_t index = 0; index < adjoint.node.operands.size(); ++index) {
      if (!adjoint.wants(index)) continue;
      const Value x = adjoint.operand(index);
      if (const Value term = partial(adjoint, index)) {
        adjoint.backward.add(x, {sum_to(term, x.shape()), masked});
      }
    }
  }

  Value batch(const BatchedNode& rows) const {
    if (!divides_integers(rows.node) || !rows.batch.live)
      return rows.emit_broadcasting(rows.operands);
    // A row that a branch or a loop has left out must not fail the check for division by zero.
    const Value divisor = rows.stacked(1);
    const Value safe = transforms::choose_rows(rows.batch.live, divisor, zeros_like(divisor) + 1);
    return rows.emit_broadcasting({rows.operands[0], {safe, true}});
  }

  int row_axis(const RowsInOperand& rows) const { return rows.from_the_end(); }
};
template struct Rules<attrs::Elementwise>;

}  // namespace mind
