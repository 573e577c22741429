#include "lang/stage/overflow.h"

#include <cmath>

#include "ir/evaluation_cost.h"
#include "lang/limits.h"
#include "lang/stage/open_numbers.h"
#include "lang/syntax/number_literal.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"

namespace mind::lang {
namespace {

using enum Operator;

bool overflows(Operator op, DType dtype, __int128 a, __int128 b, bool is_untyped) {
  __int128 result = 1;
  switch (op) {
    case kAdd: return !fits(a + b, dtype);
    case kSub: return !fits(a - b, dtype);
    case kMul: return __builtin_mul_overflow(a, b, &result) || !fits(result, dtype);
    case kDiv: return b != 0 && !fits(a / b, dtype);
    case kPow:
      for (; b > 0 && (a > 1 || a < -1); --b) {
        if (__builtin_mul_overflow(result, a, &result) || !fits(result, dtype)) return true;
      }
      return false;
    case kShiftLeft:
      // A shift of a typed value is meant to move bits into the sign and out.
      if (b >= 8 * size_of(dtype)) return a != 0;
      return is_untyped && b > 0 && !fits(a * (result << static_cast<int>(b)), dtype);
    default: return false;
  }
}

bool float_overflows(Operator op, double a, double b) {
  if (!std::isfinite(a) || !std::isfinite(b) || b == 0) return false;
  return std::isinf(op == kAdd   ? a + b
                    : op == kSub ? a - b
                    : op == kMul ? a * b
                    : op == kDiv ? a / b
                                 : 0);
}

// None if only run time can tell.
std::optional<bool> decide(Context& context, Value flag) {
  if (!flag.node().is_constant || flag.node().is_symbolic ||
      context.checking_work > kMaxEvaluationWork)
    return std::nullopt;
  context.checking_work += evaluation_cost(flag);
  if (context.checking_work > kMaxEvaluationWork) return std::nullopt;
  const std::optional<Tensor> answer = try_evaluate(flag, context.evaluator);
  return answer ? std::optional(answer->at(0).bits != 0) : std::nullopt;
}

// A check makes no graph that runs, and its numbers may be guesses.
void require(Context& context, Value flags, const Error& otherwise) {
  if (context.is_guessing()) return;
  const Value flag = flags.rank() == 0 ? flags : ops::all(flags);
  if (const std::optional<bool> known = decide(context, flag)) {
    if (!*known) throw_error(otherwise.code, otherwise.what(), otherwise.hint);
  } else if (context.postponed_checks != nullptr) {
    context.postponed_checks->push_back({flag, otherwise.what()});
  } else {
    prim::assert_that(flag, otherwise.what());
  }
}

// Whether an operation on untyped i64s needs a check at run time. A counter's step does not, since
// it would take billions of trips to get from an ordinary number to the limit.
bool may_pass_64_bits(Context& context, Value result) {
  const Node node = result.node();
  if (node.op != Op::kElementwise) return true;
  if (node.is(ScalarOp::kMul) || node.is(ScalarOp::kPow) || node.is(ScalarOp::kFma)) return true;
  if (!node.is(ScalarOp::kAdd) && !node.is(ScalarOp::kSub)) return false;
  const auto is_small = [&](size_t i) {
    return context.ranges.of(result.operand(i)).fits(DType::kI32);
  };
  return context.has_integers_near_the_limit || !(is_small(0) || is_small(1));
}

Values converted(List<Value> values, DType dtype) {
  Values result;
  for (const Value value : values) result.push_back(prim::cast(value, dtype));
  return result;
}

}  // namespace

void check_typed_literal(const Context& context, const Syntax& literal, bool is_negated) {
  // One with a name is predefined, as `f32::INFINITY` is.
  if (context.language_version < 2 || literal.name != nullptr) return;
  const DType dtype = literal.value.dtype;
  const auto value = literal.value.as<double>();
  const bool is_outside = is_float(dtype)      ? std::isinf(value)
                          : is_unsigned(dtype) ? is_negated && value != 0
                                               : !is_negated && value < 0;
  if (is_outside) fail(Code::kBadNumber, "this number is out of range for ", dtype);
}

void check_conversion(const Context& context, const Object& object, DType dtype) {
  if (context.language_version < 2 || dtype == DType::kBool) return;
  if (object.kind == Object::kList && object.typing().adapts != Adapts::kFixed) {
    for (const Object& item : object.items()) check_conversion(context, item, dtype);
  }
  if (object.kind != Object::kNumber || object.adapts == Adapts::kFixed || object.symbolic ||
      (object.is_open && stays_in(object, dtype)))
    return;
  const Scalar value = object.scalar();
  const auto real = value.as<double>();
  const bool is_inside =
      is_float(dtype) ? !std::isfinite(real) || std::isfinite(value.cast(dtype).as<double>())
      : is_float(value.dtype) ? std::abs(real) < 0x1p100 && fits(static_cast<__int128>(real), dtype)
                              : fits(exact_integer(value), dtype);
  if (is_inside) return;
  throw_error(Code::kDTypeMismatch, cat(value, " does not fit in ", dtype),
              is_float(dtype) ? "use a wider dtype, or write `INFINITY`"
                              : "only a typed value wraps or saturates, as in `-1i32 as u32`");
}

void check_right_operand(Context& context, Operator op, const Object& a, const Object& b) {
  const bool divides = op == kDiv || op == kRem;
  if (context.language_version < 2 ||
      !(divides || op == kPow || op == kShiftLeft || op == kShiftRight))
    return;
  if (!a.is_numeric() || !b.is_numeric() || !is_integer(a.typing().dtype) ||
      !is_integer(b.typing().dtype))
    return;
  const auto mistake = [&] {
    if (divides) return Error(Code::kInvalidArgument, "an integer is divided by zero");
    if (op != kPow) return Error(Code::kInvalidArgument, "the count of a shift is negative");
    return Error(Code::kInvalidArgument, "an integer is raised to a negative power",
                 "make the base a float, as in `2.0 ** -1`");
  };
  if (b.kind == Object::kNumber) {
    if (b.is_open && !b.symbolic && stays_within(b.extent(), 1, INT64_MAX)) return;
    if (!b.symbolic && (divides ? b.scalar().bits == 0 : exact_integer(b.scalar()) < 0))
      throw mistake();
    return;
  }
  const Value right = context.held(b);
  if (!right.node().is_constant || context.ranges.of(right).low >= (divides ? 1 : 0)) return;
  require(context, divides ? ops::ne(right, 0) : ops::ge(right, 0), mistake());
}

void check_result(const Context& context, Operator op, const Object& a, const Object& b,
                  bool are_literals) {
  if (context.language_version < 2 || a.kind != Object::kNumber || b.kind != Object::kNumber ||
      a.symbolic || b.symbolic)
    return;
  const bool is_untyped = a.adapts == Adapts::kUntyped && b.adapts == Adapts::kUntyped;
  const bool has_float = is_float(a.dtype) || is_float(b.dtype);
  const DType dtype = has_float ? DType::kF64 : a.adapts == Adapts::kFixed ? a.dtype : b.dtype;
  if (dtype == DType::kBool || (is_unsigned(dtype) && !are_literals)) return;
  if (has_float ? float_overflows(op, a.scalar().as<double>(), b.scalar().as<double>())
                : overflows(op, dtype, exact_integer(a.scalar()), exact_integer(b.scalar()),
                            is_untyped)) {
    throw_error(Code::kInvalidArgument,
                cat(a.scalar(), ' ', spelling_of(op), ' ', b.scalar(), " overflows ", dtype),
                has_float ? "" : "use a wider dtype or a float; an unsigned variable wraps");
  }
}

Value narrowed(Context& context, Value value, DType dtype) {
  const Value result = prim::cast(value, dtype);
  if (context.language_version < 2 || value.dtype() == dtype || dtype == DType::kI64 ||
      context.ranges.of(value).fits(dtype))
    return result;
  const Value wide = prim::cast(value, DType::kI64);
  require(context,
          dtype == DType::kU64 ? ops::ge(wide, 0) : ops::eq(prim::cast(result, DType::kI64), wide),
          Error(Code::kDTypeMismatch, cat("an untyped integer does not fit in ", dtype),
                "convert what it meets to a wider dtype"));
  return result;
}

Value without_overflow(Context& context, Typing typing, List<Value> operands,
                       FunctionRef<Value(List<Value>)> function) {
  const NodeId first = context.builder.mark();
  const Value result = function(operands);
  const DType dtype = result.dtype();
  const bool can_widen = typing.adapts == Adapts::kListed && dtype == DType::kI32;
  const bool is_constant = result.node().is_constant;
  if (context.language_version < 2 || !is_integer(dtype) || is_unsigned(dtype)) return result;
  const bool must_be_exact = can_widen || is_constant ||
                             (typing.adapts < Adapts::kIndex && may_pass_64_bits(context, result));
  if (!must_be_exact || !context.ranges.may_wrap_since(first)) return result;
  // A result that has wrapped is off by a multiple of 2^bits, which is far more than f64 rounds by.
  const auto is_exact = [&] {
    const Value error =
        prim::cast(result, DType::kF64) - function(converted(operands, DType::kF64));
    return ops::all(ops::lt(ops::abs(error), highest_of(dtype).as<double>()));
  };
  if (!can_widen) {
    require(context, is_exact(),
            Error(Code::kInvalidArgument,
                  cat(is_constant ? "this constant" : "an untyped integer", " overflows ", dtype),
                  "convert its operands to a wider dtype or a float; an unsigned dtype wraps"));
    return result;
  }
  if (!context.ranges.needs_widening(result, first)) return result;
  if (is_constant && result.node().is_symbolic && !context.builder.graph().has_measures()) {
    if (!context.is_guessing()) IntegerTypes::fail_to_agree();
    return result;
  }
  if (is_constant && decide(context, is_exact()).value_or(false)) return result;
  return without_overflow(context, {DType::kI64, Adapts::kListed}, converted(operands, DType::kI64),
                          function);
}

}  // namespace mind::lang
