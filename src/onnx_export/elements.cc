#include "onnx_export/elements.h"

#include <cmath>
#include <numbers>

namespace mind::onnx_export {
namespace {

Term negative(const Term& x) { return is_unsigned(x.dtype) ? like(x, 0) - x : op("Neg", {x}); }
Term is_zero(const Term& x) { return equal(x, like(x, 0)); }
Term is_negative(const Term& x) { return less(x, like(x, 0)); }
Term as_unsigned(const Term& x) {
  return cast(x, size_of(x.dtype) == 8 ? DType::kU64 : DType::kU32);
}

Term saturating_cast(const Term& x, DType to) {
  if (!is_float(x.dtype) || !is_integer(to)) return cast(x, to);
  const Term wide = carried(x);
  const auto limit = [&](Scalar value) { return x.scope->scalar(value); };
  const Term is_above_least = less(limit(lowest_of(to).cast(wide.dtype)), wide);
  const Term is_below_most = less(wide, limit(highest_of(to).cast(wide.dtype)));
  const Term inside = cast(where(is_above_least & is_below_most, wide, like(wide, 0)), to);
  const Term outside = where(is_above_least, limit(highest_of(to)), limit(lowest_of(to)));
  return where(is_above_least ^ is_below_most, outside, inside);
}

// Corrects for the rounding of 1 + x.
Term log1p(const Term& x) {
  const Term one = like(x, 1);
  const Term sum = x + one;
  const Term log = op("Log", {sum});
  const Term near_zero = where(equal(sum, one), x, log * (x / (sum - one)));
  return where(less(x, one), near_zero, log);
}

// ONNX Runtime has the next four only for f32.
Term tan(const Term& x) {
  return x.dtype == DType::kF32 ? op("Tan", {x}) : op("Sin", {x}) / op("Cos", {x});
}

Term atan(const Term& x) {
  if (x.dtype == DType::kF32) return op("Atan", {x});
  constexpr double kFlat = 1e30;
  const Term bounded = op("Clip", {x, like(x, -kFlat), like(x, kFlat)});
  const Term guess = cast(op("Atan", {cast(bounded, DType::kF32)}), x.dtype);
  const Term sine = op("Sin", {guess});
  const Term cosine = op("Cos", {guess});
  // The tangent of the guess's error, which is so small that it equals the error.
  return guess + (bounded * cosine - sine) / (cosine + bounded * sine);
}

// erf(x) is the integral of exp(-t*t) * sin(2*x*t) / t, times 2/π, which the trapezoid rule gives
// to within exp(-(π/step - x)**2).
Term erf(const Term& x) {
  if (x.dtype == DType::kF32) return op("Erf", {x});
  constexpr double kFlat = 6;
  constexpr double kStep = 0.25;
  constexpr int kPoints = 25;
  const Term bounded = op("Clip", {x, like(x, -kFlat), like(x, kFlat)});
  const Term counts = cast(range(*x.scope, kPoints, 1), x.dtype);
  const Term points = counts * like(x, kStep);
  const Term angles = op("Unsqueeze", {bounded + bounded, x.scope->extent(-1)}) * points;
  const Term terms = op("Sin", {angles}) * (op("Exp", {negative(points * points)}) / counts);
  const Term sum =
      op("Squeeze", {op("MatMul", {terms, expand(like(x, 1), {kPoints, 1})}), x.scope->extent(-1)});
  return (bounded * like(x, kStep) + sum) * like(x, 2 * std::numbers::inv_pi);
}

Term softplus(const Term& x) {
  if (x.dtype == DType::kF32) return op("Softplus", {x});
  return op("Relu", {x}) + log1p(op("Exp", {negative(op("Abs", {x}))}));
}

// Both are unsigned, and the count is below the width.
Term shifted(const Term& x, const Term& count, bool is_left) {
  return op("BitShift", {x, count}, {Attribute::text("direction", is_left ? "LEFT" : "RIGHT")});
}
Term shifted_left(const Term& x, int count) { return shifted(x, like(x, count), true); }
Term shifted_right(const Term& x, int count) { return shifted(x, like(x, count), false); }

Term shift(const Term& x, const Term& count, bool is_left) {
  const auto logically = [&](const Term& word) {
    const Term places = as_unsigned(count);
    const Term width = like(places, 8 * size_of(x.dtype));
    const Term moved = shifted(as_unsigned(word), places & (width - like(places, 1)), is_left);
    return cast(moved * cast(less(places, width), moved.dtype), x.dtype);
  };
  if (is_left || is_unsigned(x.dtype)) return logically(x);
  const Term signs = negative(cast(is_negative(x), x.dtype));
  return logically(x ^ signs) ^ signs;
}

// Adds neighbouring fields of 1, 2, 4 and more bits.
Term popcount(const Term& x) {
  Term sums = as_unsigned(x);
  for (int width = 1; width < 8 * size_of(x.dtype); width *= 2) {
    const Term mask = like(sums, UINT64_MAX / ((uint64_t{1} << width) + 1));
    const Term low = sums & mask;
    sums = low + (shifted_right(sums, width) & mask);
  }
  return cast(sums, x.dtype);
}

// Threefry-2x32-20, as docs/reference/numerics.md gives it.
Term random_bits(const Term& key, const Term& counter) {
  constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  const auto low = [](const Term& x) { return cast(x, DType::kU32); };
  Term keys[3] = {low(key), low(shifted_right(key, 32))};
  keys[2] = keys[0] ^ keys[1] ^ like(keys[0], 0x1bd11bda);
  Term x0 = low(counter) + keys[0];
  Term x1 = low(shifted_right(counter, 32)) + keys[1];
  for (int round = 1; round <= 20; ++round) {
    const int places = kRotations[(round - 1) % 8];
    x0 = x0 + x1;
    const Term wrapped = shifted_right(x1, 32 - places);
    x1 = (shifted_left(x1, places) | wrapped) ^ x0;
    if (round % 4 != 0) continue;
    x0 = x0 + keys[round / 4 % 3];
    x1 = x1 + (keys[(round / 4 + 1) % 3] + like(x1, round / 4));
  }
  const Term high = shifted_left(cast(x1, DType::kU64), 32);
  return high | cast(x0, DType::kU64);
}

// A runtime may trap on x / 0 and on MIN / -1.
Term quotient(const Term& a, const Term& b, const Node& divisor) {
  const bool is_safe = divisor.op == Op::kLiteral && divisor.literal().as<double>() > 0;
  if (is_float(a.dtype) || is_safe) return a / b;
  const Term is_trap = is_unsigned(b.dtype) ? is_zero(b) : is_zero(b) | equal(b, like(b, -1));
  const Term product = a * b;
  return where(is_trap, product, a / where(is_trap, like(b, 1), b));
}

Term remainder(const Term& a, const Term& b, const Node& divisor) {
  if (is_float(a.dtype)) return op("Mod", {a, b}, {Attribute::integer("fmod", 1)});
  const Term rest = a - quotient(a, b, divisor) * b;
  return where(is_zero(b), like(a, 0), rest);
}

// Pow takes integers through doubles, which do not wrap.
Term integer_power(const Term& base, const Term& exponent) {
  const Term one = like(base, 1);
  const Term bits = as_unsigned(exponent);
  Term power = one;
  Term square = base;
  for (int bit = 0; bit < 8 * size_of(base.dtype); ++bit) {
    power = power * where(is_zero(bits & like(bits, uint64_t{1} << bit)), one, square);
    square = square * square;
  }
  if (is_unsigned(base.dtype)) return power;
  const Term is_fraction = logical_not(equal(op("Abs", {base}), one));
  return where(is_negative(exponent) & is_fraction, like(base, 0), power);
}

// ONNX orders no bools.
Term ordered(const Term& x) { return x.dtype == DType::kBool ? carried(x) : x; }

Term apply(ScalarOp function, List<Term> operands, const Node& last_operand) {
  const Term& a = operands.front();
  const Term& b = operands[operands.size() > 1 ? 1 : 0];
  const bool is_bool = a.dtype == DType::kBool;
  switch (function) {
    case ScalarOp::kCast: break;
    case ScalarOp::kNeg: return negative(a);
    case ScalarOp::kAbs: return op("Abs", {a});
    case ScalarOp::kRelu: return is_float(a.dtype) ? op("Relu", {a}) : op("Max", {a, like(a, 0)});
    case ScalarOp::kFloor: return op("Floor", {a});
    case ScalarOp::kCeil: return op("Ceil", {a});
    case ScalarOp::kRound: return op("Round", {a});
    case ScalarOp::kTrunc: return op("Floor", {op("Abs", {a})}) * op("Sign", {a});
    case ScalarOp::kSqrt: return op("Sqrt", {a});
    case ScalarOp::kExp:
    case ScalarOp::kFastExp: return op("Exp", {a});
    case ScalarOp::kExpm1: return op("Tanh", {a * like(a, 0.5)}) * (op("Exp", {a}) + like(a, 1));
    case ScalarOp::kLog: return op("Log", {a});
    case ScalarOp::kLog1p: return log1p(a);
    case ScalarOp::kSin: return op("Sin", {a});
    case ScalarOp::kCos: return op("Cos", {a});
    case ScalarOp::kTan: return tan(a);
    case ScalarOp::kAtan: return atan(a);
    case ScalarOp::kTanh: return op("Tanh", {a});
    case ScalarOp::kErf: return erf(a);
    case ScalarOp::kSigmoid: return op("Sigmoid", {a});
    case ScalarOp::kSoftplus: return softplus(a);
    case ScalarOp::kSilu: return a * op("Sigmoid", {a});
    case ScalarOp::kGelu:
      return a * (erf(a / like(a, std::numbers::sqrt2)) + like(a, 1)) * like(a, 0.5);
    case ScalarOp::kNot: return op(is_bool ? "Not" : "BitwiseNot", {a});
    case ScalarOp::kPopCount: return popcount(a);
    case ScalarOp::kAdd: return a + b;
    case ScalarOp::kSub: return a - b;
    case ScalarOp::kMul: return a * b;
    case ScalarOp::kDiv: return quotient(a, b, last_operand);
    case ScalarOp::kRem: return remainder(a, b, last_operand);
    case ScalarOp::kPow: return is_float(a.dtype) ? op("Pow", {a, b}) : integer_power(a, b);
    case ScalarOp::kMin: return is_bool ? a & b : op("Min", {a, b});
    case ScalarOp::kMax: return is_bool ? a | b : op("Max", {a, b});
    case ScalarOp::kChainMul: return where(is_zero(a), like(a, 0), a * b);
    case ScalarOp::kChainDiv: return where(is_zero(a), like(a, 0), a / b);
    case ScalarOp::kAnd: return a & b;
    case ScalarOp::kOr: return a | b;
    case ScalarOp::kXor: return a ^ b;
    case ScalarOp::kShiftLeft: return shift(a, b, true);
    case ScalarOp::kShiftRight: return shift(a, b, false);
    case ScalarOp::kRandomBits: return random_bits(a, b);
    case ScalarOp::kEqual: return equal(a, b);
    case ScalarOp::kNotEqual: return logical_not(equal(a, b));
    case ScalarOp::kLess: return less(ordered(a), ordered(b));
    case ScalarOp::kLessEqual: return op("LessOrEqual", {ordered(a), ordered(b)}, DType::kBool);
    case ScalarOp::kSelect: return where(a, b, operands[2]);
    case ScalarOp::kFma: return a * b + operands[2];
  }
  fail(Code::kUnsupportedFeature, "ONNX has nothing for ", info(function).name);
}

}  // namespace

Term write_elementwise(const Graph& graph, const Node& node, List<Term> operands) {
  const ScalarOp function = node.scalar_op();
  if (function == ScalarOp::kCast) return saturating_cast(operands[0], node.dtype());
  Terms wide;
  for (const Term& operand : operands) {
    // The bits that widening adds to a negative number are not its own.
    const DType own_bits = size_of(operand.dtype) == 1 ? DType::kU8 : DType::kU16;
    const bool is_narrow_count = function == ScalarOp::kPopCount && size_of(operand.dtype) < 4;
    wide.push_back(
        cast(is_narrow_count ? cast(operand, own_bits) : operand, compute_dtype(operand.dtype)));
  }
  return cast(apply(function, wide, graph[node.operands.back()]), node.dtype());
}

}  // namespace mind::onnx_export
