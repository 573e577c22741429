#include <bit>
#include <cmath>

#include "ir/primitives.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace mind::passes {
namespace {

using enum ScalarOp;

// By bits, so that 0.0 is not -0.0.
bool is(Value x, double number) {
  return uniform_value(x) == Scalar::of(x.dtype(), number) &&
         (number >= 0 || !is_unsigned(x.dtype()));
}

Value apply(ScalarOp op, Value x, Scalar number) {
  return prim::elementwise(op, {x, prim::literal(x.builder(), number)});
}

Value add(Value x, Value y) { return is(y, -0.0) ? x : Value(); }  // But -0 + 0 is +0.

Value multiply(Value x, Value y) {
  if (is(y, 1)) return x;
  if (is(y, -1)) return prim::elementwise(kNeg, {x});
  if (is(y, 0) && is_integer(x.dtype())) return y;
  return {};
}

Value maximum(Value x, Value y) {
  return is(y, 0) && x.dtype() != DType::kBool ? prim::elementwise(kRelu, {x}) : Value();
}

Value divide(Value x, Value y) {
  if (is(y, 1)) return x;
  const auto divisor = uniform_value(y);
  if (!divisor) return {};
  const DType dtype = x.dtype();
  if (is_unsigned(dtype) && std::has_single_bit(divisor->bits)) {
    return apply(kShiftRight, x, Scalar::of(dtype, std::countr_zero(divisor->bits)));
  }
  if (!is_float(dtype)) return {};
  // Only a power of two has an exact reciprocal.
  int exponent = 0;
  const auto number = divisor->as<double>();
  const Scalar reciprocal = Scalar::of(dtype, 1 / number);
  const bool exact =
      std::abs(std::frexp(number, &exponent)) == 0.5 && reciprocal.as<double>() * number == 1;
  return exact ? apply(kMul, x, reciprocal) : Value();
}

Value remainder(Value x, Value y) {
  const auto divisor = uniform_value(y);
  if (!divisor || !is_unsigned(x.dtype()) || !std::has_single_bit(divisor->bits)) return {};
  return apply(kAnd, x, {x.dtype(), divisor->bits - 1});
}

// A cotangent that is known not to be zero needs no guard.
Value unguard(ScalarOp plain, Value (*reduce)(Value, Value), Value cotangent, Value factor) {
  const auto number = uniform_value(cotangent);
  if (!number || number->as<double>() == 0) return {};
  const Value reduced = reduce != nullptr ? reduce(factor, cotangent) : Value();
  return reduced ? reduced : prim::elementwise(plain, {cotangent, factor});
}

Value either_order(Value (*rule)(Value, Value), List<Value> operands) {
  const Value result = rule(operands[0], operands[1]);
  return result ? result : rule(operands[1], operands[0]);
}

Value twice_is_nothing(ScalarOp op, Value x) { return x.node().is(op) ? x.operand(0) : Value(); }

// Null if there is nothing cheaper. The result may still need broadcasting.
Value cheaper(ScalarOp op, List<Value> x) {
  switch (op) {
    case kAdd: return either_order(add, x);
    case kMul: return either_order(multiply, x);
    case kMax: return either_order(maximum, x);
    case kSub: return is(x[1], 0) ? x[0] : Value();
    case kDiv: return divide(x[0], x[1]);
    case kRem: return remainder(x[0], x[1]);
    case kChainMul: return unguard(kMul, multiply, x[0], x[1]);
    case kChainDiv: return unguard(kDiv, nullptr, x[0], x[1]);
    case kNeg:
    case kNot: return twice_is_nothing(op, x[0]);
    case kSelect: {
      if (const auto condition = uniform_value(x[0])) return condition->bits != 0 ? x[1] : x[2];
      return x[1].same_as(x[2]) ? x[1] : Value();
    }
    default: return {};
  }
}

bool reduces_one_element(const Node& reduction, Value x) {
  const auto [kind, first, last] = reduction.as<attrs::Reduce>();
  return !gives_index(kind) && surely_equal(x.shape().product(first, last), 1);
}

class ReduceStrength final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value rewrite(const Graph& graph, NodeId id, List<Value> operands) override {
    const Node& node = graph[id];
    if (node.op == Op::kElementwise) {
      const Value result = cheaper(node.scalar_op(), operands);
      if (result) return prim::broadcast(result, node.shape());
    } else if (node.op == Op::kReduce && reduces_one_element(node, operands[0])) {
      return prim::reshape(operands[0], node.shape());
    }
    return copy(node, operands);
  }
};

}  // namespace

GraphPtr reduce_strength(const GraphPtr& graph, const Context& /*context*/) {
  // Every rule needs a literal, or one of these ops.
  const bool applies = any_node(*graph, [](const Graph&, const Node& node) {
    return node.op == Op::kLiteral || node.op == Op::kReduce || node.is(kNeg) || node.is(kNot) ||
           node.is(kSelect);
  });
  return applies ? ReduceStrength(*graph).run() : graph;
}

}  // namespace mind::passes
