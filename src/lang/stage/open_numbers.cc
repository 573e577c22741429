#include "lang/stage/open_numbers.h"

#include <cmath>

#include "ops/ops.h"

namespace mind::lang {
namespace {

using enum Operator;

// Within these, no result overflows, which plain numbers would report.
constexpr int64_t kLargestOperand = int64_t{1} << 40;
constexpr int64_t kLargestResult = int64_t{1} << 60;
constexpr double kLargestFactor = 0x1p24;
constexpr int kDeepestFormula = 2;

template <class T>
T applied(Operator op, T a, T b) {
  return op == kAdd ? a + b : op == kSub ? a - b : op == kMul ? a * b : a / b;
}

bool compared(Operator op, Dim a, Dim b) {
  if (op == kEqual || op == kNotEqual) return (a == b) == (op == kEqual);
  return op == kLess || op == kGreaterEqual ? (a < b) == (op == kLess)
                                            : (a > b) == (op == kGreater);
}

bool stays_in(Dim value, DType dtype) {
  const int64_t most = size_of(dtype) == 8 ? kLargestResult : highest_of(dtype).as<int64_t>();
  return stays_within(value, is_unsigned(dtype) ? 0 : -most - 1, most);
}

std::optional<Object> fold_integers(Operator op, const Object& a, const Object& b) {
  const Object& typed = a.adapts == Adapts::kFixed ? a : b;
  const auto suits = [&](const Object& x) {
    if (x.adapts == Adapts::kFixed ? x.dtype != typed.dtype : !stays_in(x.extent(), typed.dtype))
      return false;
    return x.is_open || (x.extent() <= kLargestOperand && x.extent() >= -kLargestOperand);
  };
  if (typed.dtype == DType::kBool || !suits(a) || !suits(b)) return std::nullopt;
  const Dim x = a.extent();
  const Dim y = b.extent();
  const bool is_guess = a.symbolic || b.symbolic;
  if (op >= kEqual) return Object::boolean(compared(op, x, y), is_guess);
  if (op < kAdd || op > kRem || (op >= kDiv && !stays_within(y, 1, INT64_MAX))) return std::nullopt;
  const Dim result = op == kRem ? x % y : applied(op, x, y);
  if (!stays_in(result, typed.dtype)) return std::nullopt;
  Object number = Object::of_extent(result, typed.dtype, typed.adapts);
  number.symbolic = is_guess;
  return number;
}

std::optional<Object> fold_floats(Context& context, Operator op, const Object& a, const Object& b) {
  int depth = 1;
  for (const Object* x : {&a, &b}) {
    if (x->adapts != Adapts::kUntyped) return std::nullopt;
    if (x->is_open && is_float(x->dtype)) depth = std::max(depth, x->formula->depth + 1);
    const double size = x->is_open ? 0 : std::abs(x->scalar().as<double>());
    if (size != 0 && !(size <= kLargestFactor && size >= 1 / kLargestFactor)) return std::nullopt;
  }
  if (op < kAdd || op > kDiv || depth > kDeepestFormula) return std::nullopt;
  Object number{Object::kNumber,          DType::kF64, Adapts::kUntyped,
                a.symbolic || b.symbolic, false,       true};
  number.formula = new (context.arena.allocate<Formula>(1)) Formula{op, a, b, depth};
  return number;
}

}  // namespace

std::optional<Object> fold_open(Context& context, Operator op, const Object& a, const Object& b) {
  return is_float(a.dtype) || is_float(b.dtype) ? fold_floats(context, op, a, b)
                                                : fold_integers(op, a, b);
}

Scalar pinned_value(const Object& number) {
  if (!is_float(number.dtype)) return Scalar::of(number.dtype, int64_t{number.extent()});
  const auto& [op, left, right, depth] = *number.formula;
  return Scalar::of(DType::kF64,
                    applied(op, left.scalar().as<double>(), right.scalar().as<double>()));
}

Object pinned(const Object& number) {
  if (!number.is_open) return number;
  // A check goes on with a guess, and the flag keeps it from relying on that.
  const bool is_guess = number.symbolic && !is_float(number.dtype);
  return Object::number(
      is_guess ? Scalar::of(number.dtype, hint_of(number.extent())) : number.scalar(),
      number.adapts, number.symbolic);
}

bool stays_in(const Object& number, DType dtype) {
  if (dtype == DType::kBool || (is_float(number.dtype) && !is_float(dtype))) return false;
  return number.symbolic ||
         (is_float(dtype) ? size_of(dtype) >= 4 : stays_in(number.extent(), dtype));
}

Value staged_open(Builder& builder, const Object& number, DType dtype) {
  if (!number.is_open) return prim::literal(builder, number.scalar().cast(dtype));
  if (!is_float(number.dtype)) return prim::extent(builder, number.extent(), dtype);
  const auto& [op, left, right, depth] = *number.formula;
  const Value first = staged_open(builder, left, DType::kF64);
  return prim::cast(applied(op, first, staged_open(builder, right, DType::kF64)), dtype);
}

}  // namespace mind::lang
