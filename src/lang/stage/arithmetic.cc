#include "lang/stage/arithmetic.h"

#include <cmath>

#include "lang/stage/open_numbers.h"
#include "lang/stage/overflow.h"
#include "lang/syntax/number_literal.h"
#include "ops/linalg.h"
#include "ops/signature.h"

namespace mind::lang {
namespace {

using enum Operator;

bool compares(Operator op) { return op >= kEqual; }

template <class T>
bool compare(Operator op, T a, T b) {
  switch (op) {
    case kEqual: return a == b;
    case kNotEqual: return a != b;
    case kLess: return a < b;
    case kLessEqual: return a <= b;
    case kGreater: return a > b;
    default: return a >= b;
  }
}

// Whatever needs a polynomial is left to the graph, so that no libm decides a bit.
std::optional<Scalar> fold_floats(Operator op, double a, double b) {
  if (compares(op)) return Scalar::of(DType::kBool, compare(op, a, b));
  switch (op) {
    case kAdd: return Scalar::of(DType::kF64, a + b);
    case kSub: return Scalar::of(DType::kF64, a - b);
    case kMul: return Scalar::of(DType::kF64, a * b);
    case kDiv: return Scalar::of(DType::kF64, a / b);
    case kRem: return Scalar::of(DType::kF64, std::fmod(a, b));
    default: return std::nullopt;
  }
}

uint64_t wrapping_power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) result *= base;
  }
  return result;
}

std::optional<Scalar> fold_integers(Operator op, DType dtype, __int128 a, __int128 b) {
  if (compares(op)) return Scalar::of(DType::kBool, compare(op, a, b));
  const auto wrapped = [&](auto value) { return Scalar::of(dtype, static_cast<uint64_t>(value)); };
  if (op == kBitAnd) return wrapped(a & b);
  if (op == kBitOr) return wrapped(a | b);
  if (op == kBitXor) return wrapped(a ^ b);
  if (dtype == DType::kBool) return std::nullopt;
  const bool is_shift_count = b >= 0 && b < 8 * size_of(dtype);
  if (op == kShiftLeft && is_shift_count)
    return wrapped(static_cast<uint64_t>(a) << static_cast<int>(b));
  if (op == kShiftRight && is_shift_count) return wrapped(a >> static_cast<int>(b));
  if (op == kPow && b >= 0) return wrapped(wrapping_power(a, b));
  switch (op) {
    case kAdd: return wrapped(a + b);
    case kSub: return wrapped(a - b);
    case kMul: return wrapped(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
    case kDiv: return wrapped(b == 0 ? 0 : a / b);
    case kRem: return wrapped(b == 0 ? 0 : a % b);
    default: return std::nullopt;
  }
}

std::optional<Object> fold(Operator op, const Object& a, const Object& b) {
  const bool untyped = a.adapts == Adapts::kUntyped && b.adapts == Adapts::kUntyped;
  const DType dtype = a.adapts == Adapts::kFixed ? a.dtype : b.dtype;
  std::optional<Scalar> result;
  if (is_float(a.dtype) || is_float(b.dtype)) {
    if (untyped) result = fold_floats(op, a.scalar().as<double>(), b.scalar().as<double>());
  } else {
    const auto suits = [&](const Object& x) {
      return x.adapts == Adapts::kFixed
                 ? x.dtype == dtype
                 : dtype != DType::kBool && fits(x.scalar().as<int64_t>(), dtype);
    };
    if (suits(a) && suits(b))
      result = fold_integers(op, dtype, exact_integer(a.scalar()), exact_integer(b.scalar()));
  }
  if (!result) return std::nullopt;
  return Object::number(*result, untyped && !compares(op) ? Adapts::kUntyped : Adapts::kFixed,
                        a.symbolic || b.symbolic);
}

Value stage_binary(Operator op, Value a, Value b) {
  constexpr Value (*kFunctions[])(Operand, Operand) = {
      nullptr,          ops::add,     ops::sub,     ops::mul,    ops::div,     ops::rem,
      ops::pow,         nullptr,      ops::bit_and, ops::bit_or, ops::bit_xor, ops::shift_left,
      ops::shift_right, ops::bit_and, ops::bit_or,  ops::eq,     ops::ne,      ops::lt,
      ops::le,          ops::gt,      ops::ge};
  return op == kMatMul ? ops::matmul(a, b) : kFunctions[static_cast<int>(op)](a, b);
}

// Shapes, tuples, strings and dtypes are equal or not as a whole.
std::optional<Object> whole_equality(Context& context, const Object& a, const Object& b) {
  if (a.kind == Object::kString && b.kind == Object::kString)
    return Object::boolean(*a.text == *b.text);
  if (a.kind == Object::kDType && b.kind == Object::kDType)
    return Object::boolean(a.dtype == b.dtype);
  if (a.is_unit() != b.is_unit() && !(a.is_sequence() && b.is_sequence()))
    return Object::boolean(false);
  const auto is_whole = [](const Object& x) {
    return x.kind == Object::kTuple || x.compound->is_shape;
  };
  if (!a.is_sequence() || !b.is_sequence() || !(is_whole(a) || is_whole(b))) return std::nullopt;
  Object all = Object::boolean(a.items().size() == b.items().size());
  if (all.bits == 0) return all;
  for (size_t i = 0; i < a.items().size(); ++i) {
    all = binary(context, kBitAnd, all, binary(context, kEqual, a.items()[i], b.items()[i]));
  }
  return all;
}

// Structs and tuples work part by part, and a number goes with every part.
Object on_parts(Context& context, Operator op, const Object& a, const Object& b) {
  const bool a_has_parts = a.has_parts() && !a.is_numeric();
  const bool b_has_parts = b.has_parts() && !b.is_numeric();
  const Object& model = a_has_parts ? a : b;
  const bool alike = a_has_parts && b_has_parts
                         ? a.kind == b.kind && a.compound->syntax == b.compound->syntax &&
                               a.items().size() == b.items().size()
                         : (a_has_parts && b.is_numeric()) || (b_has_parts && a.is_numeric());
  if (!alike || op > kPow || model.is_unit()) {
    fail(Code::kTypeMismatch, "cannot apply `", spelling_of(op), "` to ", context.describe(a),
         " and ", context.describe(b));
  }
  const std::span<Object> items = context.new_items(model.items().size());
  for (size_t i = 0; i < items.size(); ++i) {
    items[i] = binary(context, op, a_has_parts ? a.items()[i] : a, b_has_parts ? b.items()[i] : b);
  }
  return context.with_items(model, items);
}

// Whether `untyped` is integers in the graph that may not fit in the dtype of `typed`.
bool may_outgrow(Context& context, const Object& untyped, const Object& typed) {
  const Typing typing = typed.typing();
  if (untyped.kind != Object::kTensor || untyped.adapts == Adapts::kFixed ||
      !is_integer(untyped.dtype) || typing.adapts != Adapts::kFixed || !is_integer(typing.dtype))
    return false;
  return size_of(typing.dtype) < 8 && !context.ranges.of(context.node(untyped)).fits(typing.dtype);
}

// Another way to stage the operation, where the usual one could drop bits of an untyped integer.
std::optional<Object> without_lost_bits(Context& context, Operator op, const Object& a,
                                        const Object& b) {
  if (context.language_version < 2) return std::nullopt;
  if (compares(op) && may_outgrow(context, a, b))
    return binary(context, op, a, cast(context, b, DType::kI64));
  if (compares(op) && may_outgrow(context, b, a))
    return binary(context, op, cast(context, a, DType::kI64), b);
  if (op != kShiftLeft) return std::nullopt;
  const Typing typing = combine(a.typing(), b.typing());
  if (typing.adapts >= Adapts::kIndex || !is_integer(typing.dtype)) return std::nullopt;
  const bool is_small = typing == Typing{DType::kI32, Adapts::kUntyped} &&
                        context.ranges.of(context.held(b)).high < 32;
  if (is_small) return std::nullopt;
  return in_common_dtype(context, {a, b}, false,
                         [](List<Value> x) { return x[0] * ops::pow(2, x[1]); });
}

// constant + the sum of factor * term, in wrapping arithmetic.
class LinearForm {
 public:
  void add(Value value, uint64_t factor) {
    if (value.node().op == Op::kLiteral) {
      constant_ += factor * value.node().literal().as<uint64_t>();
      return;
    }
    const auto found = std::ranges::find_if(terms_, [&](const Term& term) {
      int budget = kBudget;
      return same(term.value, value, budget);
    });
    if (found == terms_.end()) return terms_.push_back({value, factor});
    found->factor += factor;
    if (found->factor == 0) terms_.erase(found);
  }

  // Takes the newest term apart first, so that a shared history cancels before it is entered.
  std::optional<int64_t> as_constant() {
    for (int step = 0; step < kBudget && !terms_.empty(); ++step) {
      const auto newest =
          std::ranges::max_element(terms_, {}, [](const Term& term) { return term.value.id(); });
      const Term term = *newest;
      terms_.erase(newest);
      if (!add_operands(term.value, term.factor)) return std::nullopt;
    }
    return terms_.empty() ? std::optional(static_cast<int64_t>(constant_)) : std::nullopt;
  }

 private:
  struct Term {
    Value value;
    uint64_t factor;
  };
  static constexpr int kBudget = 64;

  // The builder shares nothing, so the same expression written twice is two nodes.
  static bool same(Value a, Value b, int& budget) {
    if (a.same_as(b)) return true;
    const Node x = a.node();
    const Node y = b.node();
    if (--budget < 0 || x.op != y.op || x.op == Op::kParam || x.payload != y.payload ||
        !std::ranges::equal(x.attr_words, y.attr_words) || x.operands.size() != y.operands.size()) {
      return false;
    }
    for (size_t i = 0; i < x.operands.size(); ++i) {
      if (!same(a.operand(i), b.operand(i), budget)) return false;
    }
    return true;
  }

  bool add_operands(Value value, uint64_t factor) {
    const Node node = value.node();
    if (node.is(ScalarOp::kCast) && is_integer(value.operand(0).dtype()) &&
        size_of(node.dtype()) >= 4) {
      add(value.operand(0), factor);
      return true;
    }
    if (node.is(ScalarOp::kAdd) || node.is(ScalarOp::kSub)) {
      add(value.operand(0), factor);
      add(value.operand(1), node.is(ScalarOp::kAdd) ? factor : -factor);
      return true;
    }
    for (size_t i = 0; i < 2 && node.is(ScalarOp::kMul); ++i) {
      const Node multiplier = value.operand(i).node();
      if (multiplier.op != Op::kLiteral) continue;
      add(value.operand(1 - i), factor * multiplier.literal().as<uint64_t>());
      return true;
    }
    return false;
  }

  std::vector<Term> terms_;
  uint64_t constant_ = 0;
};

}  // namespace

Object in_common_dtype(Context& context, List<Object> operands, bool floats,
                       FunctionRef<Value(List<Value>)> function) {
  Typing typing{floats ? DType::kF32 : DType::kI32};
  for (const Object& operand : operands) typing = combine(typing, context.typing_of(operand));
  Value values[ops::Signature::kMaxParameters];
  MIND_CHECK(operands.size() <= std::size(values));
  for (size_t i = 0; i < operands.size(); ++i) {
    values[i] = context.held(operands[i], typing);
    if (values[i].dtype() == values[0].dtype()) continue;
    throw_error(Code::kDTypeMismatch,
                cat("the dtypes of ", context.describe(Context::tensor(values[0])), " and ",
                    context.describe(Context::tensor(values[i])), " differ"),
                "convert one of them with `as`, as in `x as f32`");
  }
  const Value result = without_overflow(context, typing, {values, operands.size()}, function);
  if (typing.adapts == Adapts::kListed) return context.derived(result, typing);
  return context.computed(result,
                          result.dtype() == values[0].dtype() ? typing.adapts : Adapts::kFixed);
}

Object binary(Context& context, Operator op, const Object& a, const Object& b) {
  if (a.holds_unknown() || b.holds_unknown()) return kPoison;
  if (a.kind == Object::kNumber && b.kind == Object::kNumber && (a.is_open || b.is_open)) {
    if (const std::optional<Object> folded = fold_open(context, op, a, b)) return *folded;
    return binary(context, op, pinned(a), pinned(b));
  }
  // Some exponents have short forms, whose bits differ.
  if (op == kPow && b.is_open) return binary(context, op, a, pinned(b));
  check_right_operand(context, op, a, b);
  if (a.kind == Object::kNumber && b.kind == Object::kNumber) {
    check_result(context, op, a, b);
    if (const std::optional<Object> folded = fold(op, a, b)) return *folded;
  }
  if (op == kEqual || op == kNotEqual) {
    const std::optional<Object> equal = whole_equality(context, a, b);
    if (equal) return op == kEqual ? *equal : invert(context, *equal);
  }
  if (op == kAdd && a.kind == Object::kString && b.kind == Object::kString)
    return context.string(cat(*a.text, *b.text));
  if (!a.is_numeric() || !b.is_numeric()) return on_parts(context, op, a, b);
  if (const std::optional<Object> exact = without_lost_bits(context, op, a, b)) return *exact;
  return in_common_dtype(context, {a, b}, false,
                         [&](List<Value> x) { return stage_binary(op, x[0], x[1]); });
}

Object negate(Context& context, const Object& operand) {
  if (operand.is_unknown()) return kPoison;
  if (operand.is_open && is_unsigned(operand.dtype)) return negate(context, pinned(operand));
  if (operand.is_open) return binary(context, kMul, operand, Object::integer(-1));
  if (operand.kind == Object::kNumber && operand.dtype != DType::kBool) {
    // The least i64 can only be written as the negation of a u64.
    if (operand.dtype == DType::kU64 && operand.bits == uint64_t{1} << 63)
      return Object::integer(INT64_MIN);
    check_result(context, kSub, Object::integer(0), operand);
    const Scalar value = is_float(operand.dtype)
                             ? Scalar::of(operand.dtype, -operand.scalar().as<double>())
                             : Scalar::of(operand.dtype, -operand.bits);
    return Object::number(value, operand.adapts, operand.symbolic);
  }
  if (operand.has_parts() && !operand.is_numeric()) {
    return context.map_leaves(operand, [&](const Object& leaf) { return negate(context, leaf); });
  }
  return in_common_dtype(context, {operand}, false, [](List<Value> x) { return ops::neg(x[0]); });
}

Object invert(Context& context, const Object& operand) {
  if (operand.kind == Object::kNumber && operand.dtype == DType::kBool)
    return Object::boolean(operand.bits == 0, operand.symbolic);
  return in_common_dtype(context, {operand}, false,
                         [](List<Value> x) { return ops::bit_not(x[0]); });
}

Object cast(Context& context, const Object& operand, DType dtype) {
  if (operand.kind != Object::kNumber) return Context::tensor(context.converted(operand, dtype));
  if (operand.is_open) {
    if (is_float(operand.dtype) || !stays_in(operand, dtype))
      return cast(context, pinned(operand), dtype);
    return context.typed_number(Object::of_extent(operand.extent()), dtype);
  }
  check_conversion(context, operand, dtype);
  return context.typed(operand.scalar().cast(dtype), operand.symbolic);
}

std::optional<int64_t> constant_difference(Value start, Value end) {
  LinearForm form;
  form.add(end, 1);
  form.add(start, -uint64_t{1});
  return form.as_constant();
}

}  // namespace mind::lang
