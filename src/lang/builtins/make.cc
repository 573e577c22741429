// The ops that make tensors, where the language has more to say of their dtypes or arguments.
#include "ops/make.h"

#include "lang/builtins/op_call.h"
#include "lang/stage/arithmetic.h"
#include "lang/stage/overflow.h"

namespace mind::lang {
namespace {

Value filled(BuiltinCall& call, const Shape& shape, const Object& fill, DType dtype) {
  return ops::full(call.builder, shape,
                   call.context.adapted(fill, dtype == DType::kBool ? DType::kI32 : dtype), dtype);
}

// `full([2], 7)` is f32, like `zeros`.
Object full(BuiltinCall& call) {
  const Typing typing = call.context.typing_of(call["value"]);
  return result(filled(call, call.shape("shape"), call["value"],
                       call.dtype(typing.adapts >= Adapts::kIndex ? typing.dtype : DType::kF32)));
}

template <int kValue>
Object filled_like(BuiltinCall& call) {
  const auto fill = [&](const Object& leaf) {
    const Value model = call.context.settled(leaf);
    const DType dtype = call.has("dtype") ? call.dtype() : model.dtype();
    return result(kValue == 0 ? ops::zeros(call.builder, model.shape(), dtype)
                              : ops::ones(call.builder, model.shape(), dtype));
  };
  return call.first().is_numeric() ? fill(call.first())
                                   : call.context.map_leaves(call.first(), fill);
}

Object arange(BuiltinCall& call) {
  Context& context = call.context;
  if (!call.has("start") && !call.has("stop"))
    fail(Code::kArity, "`arange` needs the argument `stop`");
  const bool from_zero = !call.has("start") || !call.has("stop");
  const Object given[] = {from_zero ? Object::integer(0) : call["start"],
                          call[call.has("stop") ? "stop" : "start"],
                          call.has("step") ? call["step"] : Object::integer(1)};
  Typing typing;
  Object bounds[3];
  for (size_t i = 0; i < 3; ++i) {
    bounds[i] = context.constant(given[i], "a bound of `arange`");
    typing = combine(typing, given[i].typing());
  }
  const DType dtype = call.dtype(typing.dtype);
  const bool is_open = !is_float(typing.dtype) && (bounds[0].is_open || bounds[1].is_open);
  const Value values = is_open ? ops::arange(call.builder, bounds[0].extent(), bounds[1].extent(),
                                             bounds[2].extent(), dtype)
                               : ops::arange(call.builder, bounds[0].scalar(), bounds[1].scalar(),
                                             bounds[2].scalar(), dtype);
  if (!values.is_surely_empty() && typing.adapts < Adapts::kIndex && !is_float(typing.dtype) &&
      !context.is_guessing()) {
    const Dim first = bounds[0].extent();
    const auto step = bounds[2].scalar().as<uint64_t>();
    const Dim last = is_open ? first + static_cast<int64_t>(step) * max_of(values.count() - 1, 0)
                             : Dim(first.word() + step * (values.count().word() - 1));
    for (const Dim end : {first, last})
      check_conversion(context, Object::of_extent(end), values.dtype());
  }
  // Like a list of integer literals, it takes the dtype of what it meets.
  const bool adapts =
      !call.has("dtype") && typing.adapts < Adapts::kIndex && values.dtype() == DType::kI32;
  return Context::tensor(values, adapts ? Adapts::kListed : Adapts::kFixed);
}

Object linspace(BuiltinCall& call) {
  const Typing typing =
      combine(call.context.typing_of(call["start"]), call.context.typing_of(call["stop"]));
  const DType dtype = call.dtype(is_float(typing.dtype) ? typing.dtype : DType::kF32);
  const auto bound = [&](std::string_view name) { return as_argument(call.operand(name, dtype)); };
  return stage_op(call, {{"dtype", dtype}, {"start", bound("start")}, {"stop", bound("stop")}});
}

// `randn(2, 3)` looks like `zeros(2, 3)`, but its 3 would be the seed.
Object random(BuiltinCall& call) {
  const std::string_view second = call.name() == "random_normal" ? "stddev" : "seed";
  const auto is_bare_integer = [&](std::string_view parameter) {
    const Object& given = call[parameter];
    return given.kind == Object::kNumber && is_integer(given.dtype) && !call.was_named(parameter);
  };
  if (call.context.language_version < 2 || !is_bare_integer("shape") || !is_bare_integer(second))
    return stage_op(call);
  throw_error(
      Code::kArity,
      cat("the second argument of `", call.name(), "` could be an extent or the `", second, '`'),
      cat("write the shape as a list, as in `", call.name(), "([2, 3])`"));
}

// No seed is drawn unless it may train, and whether it does may be known only at run time.
Object dropout(BuiltinCall& call) {
  const auto staged = [&](bool trains) {
    const ReadyArgument ready[] = {{"training", Scalar::of(DType::kBool, trains)}, {"seed", {}}};
    return stage_op(call, {ready, trains ? 1U : 2U});
  };
  if (call["training"].kind != Object::kTensor) return staged(call.flag("training", true));
  const Value dropped = call.context.node(staged(true));
  return result(ops::where(call.tensor("training"), dropped, call.context.node(staged(false))));
}

Object from_list(BuiltinCall& call) {
  const Typing typing = call.context.typing_of(call.first());
  const Value value = call.context.converted(call.first(), call.dtype(typing.dtype));
  return call.has("dtype") ? result(value) : call.context.derived(value, typing);
}

Object full_like(BuiltinCall& call) {
  const Value x = call.x();
  return result(
      filled(call, x.shape(), call["value"], call.has("dtype") ? call.dtype() : x.dtype()));
}

constexpr Builtin kBuiltins[] = {
    {"zeros", "shape? extents... dtype?"},
    {"ones", "shape? extents... dtype?"},
    {"full", {}, full},
    {"zeros_like", {}, filled_like<0>},
    {"ones_like", {}, filled_like<1>},
    {"full_like", {}, full_like},
    {"arange", "start? stop|end? step? dtype?", arange},
    {"linspace", {}, linspace},
    {"tensor", "values|data dtype?", from_list},
    {"Tensor", "values|data dtype?", from_list},
    {"rand", {}, random},
    {"randn", {}, random},
    {"random_normal", {}, random},
    {"dropout", {}, dropout},
};

}  // namespace

std::span<const Builtin> make_builtins() { return kBuiltins; }

}  // namespace mind::lang
