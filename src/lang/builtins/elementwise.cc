// The ops that are operators too, and so fold constants, and those whose literals adapt in a way of
// their own.
#include "lang/builtins/op_call.h"
#include "lang/stage/arithmetic.h"
#include "lang/stage/overflow.h"

namespace mind::lang {
namespace {

template <Operator kOperator>
Object operation(BuiltinCall& call) {
  return binary(call.context, kOperator, call["a"], call["b"]);
}

Object division(BuiltinCall& call) {
  check_right_operand(call.context, Operator::kDiv, call["a"], call["b"]);
  return stage_op(call);
}

Object where(BuiltinCall& call) {
  const Value condition = call.x();
  Context& context = call.context;
  const Object a = call["a"];
  const Object b = call["b"];
  const Typing typing = combine(context.typing_of(a), context.typing_of(b));
  // Only a scalar stays untyped.
  if (typing.adapts == Adapts::kListed ||
      (typing.adapts == Adapts::kUntyped && condition.rank() > 0)) {
    return context.of_literals(typing.dtype, [&context, condition, a, b](DType dtype) {
      return ops::where(condition, context.adapted(a, dtype), context.adapted(b, dtype));
    });
  }
  return in_common_dtype(context, {a, b}, false,
                         [&](List<Value> x) { return ops::where(condition, x[0], x[1]); });
}

// Whether the second argument of `max` or `min` could be axes, and could be compared with too.
bool has_two_readings(const BuiltinCall& call) {
  const Object& other = call["axis"];
  const Shape shape = call.context.shape_of(call.first());
  if (shape.empty() || !other.is_numeric()) return false;
  const Typing typing = other.typing();
  const DType dtype = combine(call.first().typing(), typing).dtype;
  if (!is_integer(typing.dtype) || dtype == DType::kBool) return false;
  if (other.kind == Object::kTensor) return typing.adapts == Adapts::kUntyped;
  if (typing.adapts == Adapts::kFixed && typing.dtype != dtype) return false;
  // A parameter that stands for a number here may be a tensor in a real call.
  if (other.kind == Object::kNumber) return !other.symbolic;
  const int64_t count = std::ssize(other.items());
  return other.is_number_list() && other.compound->depth == 1 &&
         (count == 1 || shape.back() == 1 || shape.back() == count ||
          knowledge_of(shape.back()) != Knowledge::kGiven);
}

// `max(x, axis=1)` reduces. `max(x, 0.0)`, `max(x, y)` and `max(i, 1)` on a scalar compare. In
// version 1, `max(x, 1)` reduces.
template <Value (*kCompare)(Operand, Operand)>
Object extreme(BuiltinCall& call) {
  const Object& other = call["axis"];
  if (call.has("keepdims") || call.was_named("axis")) return stage_op(call);
  if (call.context.language_version >= 2 && has_two_readings(call)) {
    throw_error(Code::kArity,
                cat("the second argument of `", call.name(), "` could be an axis or a value"),
                cat("write `", call.name(), "(x, axis=...)` to reduce, or `", call.name(),
                    "imum(x, ...)` to compare"));
  }
  const bool is_scalar = call.context.shape_of(call.first()).empty();
  const bool compares =
      other.kind == Object::kTensor ||
      (other.kind == Object::kNumber && (is_scalar || is_float(other.dtype))) ||
      (other.kind == Object::kList && !other.items().empty() && is_float(other.typing().dtype));
  if (!compares) return stage_op(call);
  return in_common_dtype(call.context, {call.first(), other}, false,
                         [](List<Value> x) { return kCompare(x[0], x[1]); });
}

// Integers are labels, unless there is one for each logit.
Object cross_entropy(BuiltinCall& call) {
  Context& context = call.context;
  const Typing logits = combine({DType::kF32}, context.typing_of(call.first()));
  const bool has_labels =
      !is_float(context.typing_of(call["targets"]).dtype) &&
      context.shape_of(call["targets"]).size() < context.shape_of(call.first()).size();
  if (has_labels) return stage_op(call);
  return stage_op(call, {{"targets", context.adapted(call["targets"], logits.dtype)}});
}

using enum Operator;

constexpr Builtin kBuiltins[] = {
    {"add", {}, operation<kAdd>},
    {"sub", {}, operation<kSub>},
    {"mul", {}, operation<kMul>},
    {"div", {}, operation<kDiv>},
    {"fmod", {}, operation<kRem>},
    {"pow", {}, operation<kPow>},
    {"eq", {}, operation<kEqual>},
    {"ne", {}, operation<kNotEqual>},
    {"lt", {}, operation<kLess>},
    {"le", {}, operation<kLessEqual>},
    {"gt", {}, operation<kGreater>},
    {"ge", {}, operation<kGreaterEqual>},
    {"left_shift", {}, operation<kShiftLeft>},
    {"right_shift", {}, operation<kShiftRight>},
    {"neg", {}, [](BuiltinCall& call) { return negate(call.context, call.first()); }},
    {"astype",
     {},
     [](BuiltinCall& call) { return cast(call.context, call.first(), call.dtype()); }},
    {"mod", {}, division},
    {"floor_divide", {}, division},
    {"where", {}, where},
    {"max", {}, extreme<ops::maximum>},
    {"min", {}, extreme<ops::minimum>},
    {"cross_entropy", {}, cross_entropy},
};

}  // namespace

std::span<const Builtin> elementwise_builtins() { return kBuiltins; }

}  // namespace mind::lang
