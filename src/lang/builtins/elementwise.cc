#include "lang/builtins/call.h"
#include "lang/stage/arithmetic.h"
#include "lang/stage/overflow.h"
#include "ops/unary_functions.h"

namespace mind::lang {
namespace {

Object unary(Call& call, Value (*function)(Value), bool needs_floats = true) {
  return in_common_dtype(call.context, {call.first()}, needs_floats,
                         [function](List<Value> x) { return function(x[0]); });
}

template <Value (*kFunction)(Operand, Operand)>
Object pairwise(Call& call) {
  return in_common_dtype(call.context, {call["a"], call["b"]}, false,
                         [](List<Value> x) { return kFunction(x[0], x[1]); });
}

template <Value (*kFunction)(Operand, Operand)>
Object division(Call& call) {
  check_right_operand(call.context, Operator::kDiv, call["a"], call["b"]);
  return pairwise<kFunction>(call);
}

template <Operator kOperator>
Object operation(Call& call) {
  return binary(call.context, kOperator, call["a"], call["b"]);
}

template <Value (*kFunction)(Operand, Operand, Operand), bool kFloats>
Object ternary(Call& call) {
  return in_common_dtype(call.context, {call["a"], call["b"], call["c"]}, kFloats,
                         [](List<Value> x) { return kFunction(x[0], x[1], x[2]); });
}

Object clamp(Call& call) {
  if (!call.has("low") && !call.has("high")) return call.first();
  if (call.has("low") && call.has("high")) {
    return in_common_dtype(call.context, {call.first(), call["low"], call["high"]}, false,
                           [](List<Value> x) { return ops::clamp(x[0], x[1], x[2]); });
  }
  const bool is_low = call.has("low");
  return in_common_dtype(
      call.context, {call.first(), call[is_low ? "low" : "high"]}, false,
      [&](List<Value> x) { return is_low ? ops::maximum(x[0], x[1]) : ops::minimum(x[0], x[1]); });
}

Object where(Call& call) {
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

Object leaky_relu(Call& call) {
  const Object slope = call.has("slope")
                           ? call["slope"]
                           : Object::number(Scalar::of(DType::kF64, 0.01), Adapts::kUntyped);
  return in_common_dtype(call.context, {call.first(), slope}, true,
                         [](List<Value> x) { return ops::leaky_relu(x[0], x[1]); });
}

Object gelu(Call& call) {
  const bool is_exact = call.choice("approximate", {"none", "tanh"}) == 0;
  return unary(call, is_exact ? ops::gelu : ops::gelu_tanh);
}

Object convert(Call& call) { return cast(call.context, call.first(), call.dtype()); }

constexpr Builtin kBuiltins[] = {
    {"add", "a b", operation<Operator::kAdd>},
    {"sub", "a b", operation<Operator::kSub>},
    {"mul", "a b", operation<Operator::kMul>},
    {"div", "a b", operation<Operator::kDiv>},
    {"pow", "a|x|base b|exponent", operation<Operator::kPow>},
    {"neg", "x", [](Call& call) { return negate(call.context, call.first()); }},
    {"minimum", "a b", pairwise<ops::minimum>},
    {"maximum", "a b", pairwise<ops::maximum>},
    {"mod", "a b", division<ops::mod>},
    {"floor_div", "a b", division<ops::floor_div>},
    {"fma", "a b c", ternary<ops::fma, false>},
    {"lerp", "a b c|weight", ternary<ops::lerp, true>},
    {"clamp", "x low|min|lo? high|max|hi?", clamp},
    {"clip", "x low|min|lo? high|max|hi?", clamp},
    {"where", "condition|cond a|x b|y", where},
    {"cast", "x dtype", convert},
    {"astype", "x dtype", convert},
    {"ln", "x", [](Call& call) { return unary(call, ops::log); }},
    {"gelu", "x approximate?", gelu},
    {"leaky_relu", "x slope|alpha|negative_slope?", leaky_relu},
};

template <size_t kRow>
Object listed_unary(Call& call) {
  return unary(call, ops::kUnaryFunctions[kRow].stage, ops::kUnaryFunctions[kRow].needs_floats);
}

template <size_t... kRow>
constexpr auto rows_of_unary_functions(std::index_sequence<kRow...>) {
  return std::array{Builtin{ops::kUnaryFunctions[kRow].name, "x", listed_unary<kRow>}...};
}
constexpr auto kUnaryBuiltins =
    rows_of_unary_functions(std::make_index_sequence<std::size(ops::kUnaryFunctions)>());

}  // namespace

std::span<const Builtin> elementwise_builtins() { return kBuiltins; }
std::span<const Builtin> unary_builtins() { return kUnaryBuiltins; }

}  // namespace mind::lang
