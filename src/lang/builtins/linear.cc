// Reductions, sorting and matrix products.
#include "lang/builtins/call.h"
#include "lang/stage/arithmetic.h"
#include "lang/stage/overflow.h"
#include "ops/linalg.h"
#include "ops/norm.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace mind::lang {
namespace {

constexpr std::string_view kReduces = "x axis|axes|dim? keepdims|keepdim|keep_dims?";

// A count of bools is an i64, though no dtype was asked for.
Object reduced(const Call& call, Value x, FunctionRef<Value(Value)> function) {
  const Typing typing = call.first().typing();
  const Value answer = without_overflow(call.context, typing, {x},
                                        [&](List<Value> given) { return function(given[0]); });
  const bool is_count = answer.dtype() == DType::kI64 &&
                        (x.dtype() == DType::kBool || call.first().adapts == Adapts::kIndex);
  return is_count ? index_result(answer) : call.context.derived(answer, typing);
}

template <Value (*kFunction)(Value, const Dims&, bool)>
Object reduce(Call& call) {
  return reduced(call, call.x(),
                 [&](Value x) { return kFunction(x, call.axes("axis"), call.flag("keepdims")); });
}

template <Value (*kFunction)(Value, const Dims&, bool)>
Object locate(Call& call) {
  return index_result(kFunction(call.x(), call.axes("axis"), call.flag("keepdims")));
}

// Whether the second argument of `max` or `min` could be axes, and could be compared with too.
bool has_two_readings(const Call& call) {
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
          call.context.extent(shape.back()).symbolic);
}

// `max(x, axis=1)` reduces. `max(x, 0.0)`, `max(x, y)` and `max(i, 1)` on a scalar compare. In
// version 1, `max(x, 1)` reduces.
template <Value (*kReduce)(Value, const Dims&, bool), Value (*kCompare)(Operand, Operand)>
Object extreme(Call& call) {
  const Object& other = call["axis"];
  if (call.has("keepdims") || call.was_named("axis")) return reduce<kReduce>(call);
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
  if (!compares) return reduce<kReduce>(call);
  return in_common_dtype(call.context, {call.first(), other}, false,
                         [](List<Value> x) { return kCompare(x[0], x[1]); });
}

Value variance(Call& call) {
  return ops::variance(call.x(), call.axes("axis"), call.flag("keepdims"), call.integer("ddof"));
}

Object cumsum(Call& call) {
  return reduced(call, call.has("axis") ? call.x() : ops::flatten(call.x()), [&](Value x) {
    return ops::cumsum(x, call.axis("axis", 0), call.flag("reverse"));
  });
}

Object top_k(Call& call) {
  const ops::TopK top =
      ops::top_k(call.x(), call.integer("k"), call.axis("axis", -1), call.flag("largest", true));
  return call.context.compound_of(
      Object::kTuple,
      {call.context.derived(top.values, call.first().typing()), index_result(top.indices)});
}

template <Value (*kFunction)(Value, Value)>
Object product(Call& call) {
  return in_common_dtype(call.context, {call["a"], call["b"]}, false,
                         [](List<Value> x) { return kFunction(x[0], x[1]); });
}

constexpr Builtin kBuiltins[] = {
    {"sum", kReduces, reduce<ops::sum>},
    {"mean", kReduces, reduce<ops::mean>},
    {"prod", kReduces, reduce<ops::prod>},
    {"max", kReduces, extreme<ops::max, ops::maximum>},
    {"min", kReduces, extreme<ops::min, ops::minimum>},
    {"any", kReduces, reduce<ops::any>},
    {"all", kReduces, reduce<ops::all>},
    {"logsumexp", kReduces, reduce<ops::logsumexp>},
    {"argmax", kReduces, locate<ops::argmax>},
    {"argmin", kReduces, locate<ops::argmin>},
    {"var", "x axis|axes|dim? keepdims? ddof?", [](Call& call) { return result(variance(call)); }},
    {"std", "x axis|axes|dim? keepdims? ddof?",
     [](Call& call) { return result(ops::root_of_squares(variance(call))); }},
    {"cumsum", "x axis|dim? reverse?", cumsum},
    {"sort", "x axis|dim? descending?",
     [](Call& call) {
       const Value sorted = ops::sort(call.x(), call.axis("axis", -1), call.flag("descending"));
       return call.context.derived(sorted, call.first().typing());
     }},
    {"argsort", "x axis|dim? descending?",
     [](Call& call) {
       return index_result(ops::argsort(call.x(), call.axis("axis", -1), call.flag("descending")));
     }},
    {"top_k", "x k axis|dim? largest?", top_k},
    {"dot", "a b", product<ops::dot>},
    {"matmul", "a b", product<ops::matmul>},
};

}  // namespace

std::span<const Builtin> linear_builtins() { return kBuiltins; }

}  // namespace mind::lang
