#include "ops/elementwise.h"

#include <limits>

#include "ops/make.h"
#include "ops/schema.h"
#include "ops/support.h"

namespace mind {

Value Operand::staged(std::string_view op, Builder& builder, DType dtype) const {
  if (tensor_) return tensor_;
  if (is_symbolic_ && (is_float(dtype) || must_fit(extent(), dtype)))
    return prim::extent(builder, extent(), dtype);
  const Scalar given = number();
  const Scalar converted = given.cast(dtype);
  if (!is_float(dtype)) {
    const bool exact = !is_float(given.dtype) && converted.cast(given.dtype) == given &&
                       (converted.as<double>() < 0) == (given.as<double>() < 0);
    if (!exact) {
      throw_error(Code::kDTypeMismatch,
                  cat(op, ": the ", is_float(given.dtype) ? "float " : "integer ", given,
                      " does not fit the dtype ", dtype),
                  "convert the tensor first");
    }
  }
  return prim::literal(builder, converted);
}

}  // namespace mind

namespace mind::ops {
namespace {

using enum ScalarOp;

Value unary(ScalarOp op, Value x) { return prim::elementwise(op, {x}); }
Value rounded(ScalarOp op, Value x) { return is_integer(x.dtype()) ? x : unary(op, x); }

Value binary(ScalarOp op, Operand a, Operand b) {
  if (a.tensor() && b.tensor()) return prim::elementwise(op, {a.tensor(), b.tensor()});
  return apply(op, {a, b});
}

// Where C's remainder has the other sign than Python's.
Value remainder_has_wrong_sign(Value remainder, Value divisor) {
  return ne(remainder, 0) & ne(lt(remainder, 0), lt(divisor, 0));
}

// Null where the exponent has no short form.
Value short_power(Value x, double exponent) {
  if (exponent == 0) return full_like(x, 1);
  if (exponent == 1) return x;
  if (exponent == 2) return square(x);
  if (exponent == 3) return square(x) * x;
  if (exponent == 4) return square(square(x));
  if (exponent == -1 && is_float(x.dtype())) return reciprocal(x);
  if (exponent == 0.5) return sqrt(x);
  return {};
}

}  // namespace

Value apply(ScalarOp op, List<Operand> operands) {
  const auto& [name, arity, dtypes, kind] = info(op);
  if (std::ssize(operands) != arity) {
    fail(Code::kArity, name, " takes ", arity, " arguments, not ", operands.size());
  }
  if (op == kSelect) {
    if (!operands[0].tensor()) fail(Code::kTypeMismatch, name, " takes a tensor as its condition");
    return where(operands[0].tensor(), operands[1], operands[2]);
  }
  Value model;
  for (const Operand& operand : operands) {
    if (!model) model = operand.tensor();
  }
  if (!model) fail(Code::kTypeMismatch, name, " needs at least one tensor");
  Value values[3];
  for (int i = 0; i < arity; ++i) values[i] = operands[i].beside(name, model);
  return prim::elementwise(op, {values, operands.size()});
}

Value neg(Value x) { return unary(kNeg, x); }
Value abs(Value x) { return unary(kAbs, x); }
Value square(Value x) { return x * x; }
Value sqrt(Value x) { return unary(kSqrt, x); }
Value exp(Value x) { return unary(kExp, x); }
Value fast_exp(Value x) { return unary(kFastExp, x); }
Value expm1(Value x) { return unary(kExpm1, x); }
Value log(Value x) { return unary(kLog, x); }
Value log1p(Value x) { return unary(kLog1p, x); }
Value sin(Value x) { return unary(kSin, x); }
Value cos(Value x) { return unary(kCos, x); }
Value tan(Value x) { return unary(kTan, x); }
Value atan(Value x) { return unary(kAtan, x); }
Value tanh(Value x) { return unary(kTanh, x); }
Value erf(Value x) { return unary(kErf, x); }
Value floor(Value x) { return rounded(kFloor, x); }
Value ceil(Value x) { return rounded(kCeil, x); }
Value round(Value x) { return rounded(kRound, x); }
Value trunc(Value x) { return rounded(kTrunc, x); }
Value relu(Value x) { return unary(kRelu, x); }
Value sigmoid(Value x) { return unary(kSigmoid, x); }
Value softplus(Value x) { return unary(kSoftplus, x); }
Value silu(Value x) { return unary(kSilu, x); }
Value gelu(Value x) { return unary(kGelu, x); }

Value sign(Value x) {
  if (x.dtype() == DType::kBool) fail(Code::kDTypeNotAllowed, "sign takes numbers, not ", x.type());
  if (is_unsigned(x.dtype())) return cast(ne(x, 0), x.dtype());
  const Value zero_or_nan = abs(stop_gradient(x));
  return where(gt(x, 0), 1, where(lt(x, 0), -1, zero_or_nan));
}

Value reciprocal(Value x) {
  expect_float("reciprocal", x);
  return 1 / x;
}

Value rsqrt(Value x) {
  expect_float("rsqrt", x);
  return cast(1 / sqrt(widened(x)), x.dtype());
}

Value isnan(Value x) { return ne(x, x); }

Value isinf(Value x) {
  if (!is_float(x.dtype())) return zeros(x.builder(), x.shape(), DType::kBool);
  return eq(abs(x), std::numeric_limits<double>::infinity());
}

Value isfinite(Value x) {
  if (!is_float(x.dtype())) return ones(x.builder(), x.shape(), DType::kBool);
  return lt(abs(x), std::numeric_limits<double>::infinity());
}

Value add(Operand a, Operand b) { return binary(kAdd, a, b); }
Value sub(Operand a, Operand b) { return binary(kSub, a, b); }
Value mul(Operand a, Operand b) { return binary(kMul, a, b); }
Value div(Operand a, Operand b) { return binary(kDiv, a, b); }
Value rem(Operand a, Operand b) { return binary(kRem, a, b); }
Value minimum(Operand a, Operand b) { return binary(kMin, a, b); }
Value maximum(Operand a, Operand b) { return binary(kMax, a, b); }
Value fma(Operand a, Operand b, Operand c) { return apply(kFma, {a, b, c}); }

Value floor_div(Operand a, Operand b) {
  const auto [x, y] = staged_pair("floor_div", a, b);
  if (is_unsigned(x.dtype())) return x / y;
  if (is_float(x.dtype()) && size_of(x.dtype()) == 2)
    return cast(floor_div(widened(x), widened(y)), x.dtype());
  const Value remainder = rem(x, y);
  const Value excess = cast(remainder_has_wrong_sign(remainder, y), x.dtype());
  if (!is_float(x.dtype())) return x / y - excess;
  // floor(x / y) would be one too high wherever the quotient rounds up to a whole number.
  return round(where(eq(y, 0), x / y, (x - remainder) / y - excess));
}

Value mod(Operand a, Operand b) {
  const auto [x, y] = staged_pair("mod", a, b);
  const Value remainder = rem(x, y);
  if (is_unsigned(x.dtype())) return remainder;
  return remainder + where(remainder_has_wrong_sign(remainder, y), y, 0);
}

Value pow(Operand base, Operand exponent) {
  // The short forms have other bits, so it matters which number an extent is.

  auto [x, y] = staged_pair("pow", base, exponent);
  if (y.node().op == Op::kExtent)
    y = prim::extent(y.builder(), int64_t{y.node().as<attrs::Extent>().value}, y.dtype());
  if (const auto known = known_number(y); known && x.dtype() != DType::kBool) {
    if (const Value power = short_power(x, known->as<double>())) return power;
  }
  return binary(kPow, x, y);
}

Value clamp(Value x, Operand low, Operand high) {
  const Value raised = maximum(x, staged_pair("clamp", x, low).second);
  return minimum(raised, staged_pair("clamp", raised, high).second);
}

Value lerp(Operand from, Operand to, Operand weight) {
  if (!from.tensor() && !to.tensor() && weight.tensor()) {
    from = from.beside("lerp", weight.tensor());
  }
  const auto [start, end] = staged_pair("lerp", from, to);
  expect_float("lerp", start);
  const auto [distance, share] = staged_pair("lerp", end - start, weight);
  return start + distance * share;
}

Value where(Value condition, Operand a, Operand b) {
  const Value model = a.tensor() ? a.tensor() : b.tensor();
  const auto either = [&](bool (*test)(DType)) {
    return test(a.number_dtype()) || test(b.number_dtype());
  };
  DType dtype = either(is_float) ? DType::kF32 : either(is_integer) ? DType::kI64 : DType::kBool;
  if (model) dtype = model.dtype();
  Builder& builder = condition.builder();
  return prim::elementwise(
      kSelect, {condition, a.staged("where", builder, dtype), b.staged("where", builder, dtype)});
}

Value eq(Operand a, Operand b) { return binary(kEqual, a, b); }
Value ne(Operand a, Operand b) { return binary(kNotEqual, a, b); }
Value lt(Operand a, Operand b) { return binary(kLess, a, b); }
Value le(Operand a, Operand b) { return binary(kLessEqual, a, b); }

Value gt(Operand a, Operand b) {
  const auto [x, y] = staged_pair("greater", a, b);
  return lt(y, x);
}

Value ge(Operand a, Operand b) {
  const auto [x, y] = staged_pair("greater_equal", a, b);
  return le(y, x);
}

Value bit_not(Value x) { return unary(kNot, x); }
Value bit_and(Operand a, Operand b) { return binary(kAnd, a, b); }
Value bit_or(Operand a, Operand b) { return binary(kOr, a, b); }
Value bit_xor(Operand a, Operand b) { return binary(kXor, a, b); }
Value shift_left(Operand a, Operand b) { return binary(kShiftLeft, a, b); }
Value shift_right(Operand a, Operand b) { return binary(kShiftRight, a, b); }

namespace {

Value clamp_op(Value x, std::optional<Operand> low, std::optional<Operand> high) {
  if (low && high) return clamp(x, *low, *high);
  if (low) return maximum(x, *low);
  return high ? minimum(x, *high) : prim::identity(x);
}

constexpr Schema kOps[] = {
    define<add>("add(a: operand, b: operand)", "`a + b`"),
    define<sub>("sub|subtract(a: operand, b: operand)", "`a - b`"),
    define<mul>("mul|multiply(a: operand, b: operand)", "`a * b`"),
    define<div>("div|divide(a: operand, b: operand)",
                "`a / b`. Integers truncate in `.mind`, and give floats in Python."),
    define<floor_div>("floor_divide|floor_div(a: operand, b: operand)",
                      "The quotient, rounded down."),
    define<mod>("mod|remainder(a: operand, b: operand)", "The remainder, with the sign of `b`."),
    define<rem>("fmod(a: operand, b: operand)", "The remainder, with the sign of `a`."),
    define<pow>("pow|power(base|a|x: operand, exponent|b: operand)", "`base ** exponent`"),
    define<neg>("neg|negative(x: operand)", "`-x`"),
    define<abs>("abs(x: operand)", "The absolute value."),
    define<sign>("sign(x: operand)", "-1, 0 or 1, and NaN for NaN."),
    define<square>("square(x: operand)", "`x * x`"),
    define<reciprocal>("reciprocal(x: float)", "`1 / x`"),
    define<sqrt>("sqrt(x: float)", "The square root."),
    define<rsqrt>("rsqrt(x: float)", "`1 / sqrt(x)`"),
    define<fma>("fma(a: operand, b: operand, c: operand)", "`a * b + c`, rounded once."),
    define<lerp>("lerp(start|a: float, end|b: float, weight|c: float)",
                 "`start + (end - start) * weight`"),
    define<minimum>("minimum(a: operand, b: operand)", "The smaller of each pair. NaN wins."),
    define<maximum>("maximum(a: operand, b: operand)", "The larger of each pair. NaN wins."),
    define<clamp_op>(
        "clamp|clip(x: operand, min|low|lo: operand = none, max|high|hi: operand = none)",
        "Limits `x` to the range from `min` to `max`."),
    define<floor>("floor(x: operand)", "Rounds down."),
    define<ceil>("ceil(x: operand)", "Rounds up."),
    define<round>("round(x: operand)",
                  "Rounds to the nearest whole number, and ties to the even one."),
    define<trunc>("trunc(x: operand)", "Rounds towards zero."),
    define<cast>(
        "astype|cast(x: tensor, dtype: dtype)",
        "Converts the elements. A float saturates on its way to an integer, and NaN becomes 0."),
    define<stop_gradient>("stop_gradient|detach(x: tensor)",
                          "`x`, with no gradient passing through it."),
};

}  // namespace

Family elementwise_family() { return {"Arithmetic", kOps}; }

}  // namespace mind::ops
