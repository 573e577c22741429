#include "ops/make.h"

#include "lang/builtins/call.h"
#include "lang/stage/arithmetic.h"
#include "lang/stage/overflow.h"
#include "ops/random.h"

namespace mind::lang {
namespace {

Value filled(Call& call, const Shape& shape, const Object& fill, DType dtype) {
  return ops::full(call.builder, shape,
                   call.context.adapted(fill, dtype == DType::kBool ? DType::kI32 : dtype), dtype);
}

// `full([2], 7)` is f32, like `zeros`.
Object full(Call& call) {
  const Typing typing = call.context.typing_of(call["value"]);
  return result(filled(call, call.shape("shape"), call["value"],
                       call.dtype(typing.adapts >= Adapts::kIndex ? typing.dtype : DType::kF32)));
}

template <int kValue>
Object filled_like(Call& call) {
  const auto fill = [&](const Object& leaf) {
    const Value model = call.context.settled(leaf);
    const DType dtype = call.has("dtype") ? call.dtype() : model.dtype();
    return result(kValue == 0 ? ops::zeros(call.builder, model.shape(), dtype)
                              : ops::ones(call.builder, model.shape(), dtype));
  };
  return call.first().is_numeric() ? fill(call.first())
                                   : call.context.map_leaves(call.first(), fill);
}

Object eye(Call& call) {
  const int64_t rows = call.integer("n");
  return result(
      ops::eye(call.builder, rows, call.integer("m", rows), call.dtype(), call.integer("k")));
}

Object arange(Call& call) {
  Context& context = call.context;
  if (!call.has("start") && !call.has("stop"))
    fail(Code::kArity, "`arange` needs the argument `stop`");
  const bool from_zero = !call.has("start") || !call.has("stop");
  const Object given[] = {from_zero ? Object::integer(0) : call["start"],
                          call[call.has("stop") ? "stop" : "start"],
                          call.has("step") ? call["step"] : Object::integer(1)};
  Typing typing;
  Scalar bounds[3];
  for (size_t i = 0; i < 3; ++i) {
    bounds[i] = context.constant(given[i], "a bound of `arange`").scalar();
    typing = combine(typing, given[i].typing());
  }
  const Value values =
      ops::arange(call.builder, bounds[0], bounds[1], bounds[2], call.dtype(typing.dtype));
  if (values.count() > 0 && typing.adapts < Adapts::kIndex && !is_float(typing.dtype) &&
      call.context.probes.empty()) {
    const auto first = bounds[0].as<uint64_t>();
    for (const uint64_t end : {first, first + bounds[2].as<uint64_t>() * (values.count() - 1)})
      check_conversion(context, Object::integer(static_cast<int64_t>(end)), values.dtype());
  }
  // Like a list of integer literals, it takes the dtype of what it meets.
  const bool adapts =
      !call.has("dtype") && typing.adapts < Adapts::kIndex && values.dtype() == DType::kI32;
  return Context::tensor(values, adapts ? Adapts::kListed : Adapts::kFixed);
}

Object linspace(Call& call) {
  const Typing typing =
      combine(call.context.typing_of(call["start"]), call.context.typing_of(call["stop"]));
  const DType dtype = call.dtype(is_float(typing.dtype) ? typing.dtype : DType::kF32);
  return result(ops::linspace(call.builder, call.operand("start", dtype, 0),
                              call.operand("stop", dtype, 0), call.integer("count", 50), dtype));
}

// `randn(2, 3)` looks like `zeros(2, 3)`, but its 3 would be the seed.
void refuse_bare_extents(const Call& call) {
  const std::string_view second = call.name() == "random_normal" ? "stddev" : "seed";
  const auto is_bare_integer = [&](std::string_view parameter) {
    const Object& given = call[parameter];
    return given.kind == Object::kNumber && is_integer(given.dtype) && !call.was_named(parameter);
  };
  if (call.context.language_version < 2 || !is_bare_integer("shape") || !is_bare_integer(second))
    return;
  throw_error(
      Code::kArity,
      cat("the second argument of `", call.name(), "` could be an extent or the `", second, '`'),
      cat("write the shape as a list, as in `", call.name(), "([2, 3])`"));
}

Object normal(Call& call) {
  refuse_bare_extents(call);
  Value sample = ops::random_normal(call.random_key(), call.shape("shape"), call.dtype());
  if (call.has("stddev")) sample = sample * call.beside("stddev", sample);
  if (call.has("mean")) sample = sample + call.beside("mean", sample);
  return result(sample);
}

Object uniform(Call& call) {
  if (call.name() == "rand") refuse_bare_extents(call);
  const DType dtype = call.dtype();
  const Value key = call.random_key();
  if (!call.has("low") && !call.has("high"))
    return result(ops::random_uniform(key, call.shape("shape"), dtype));
  return result(ops::random_uniform(key, call.shape("shape"), call.operand("low", dtype, 0),
                                    call.operand("high", dtype, 1), dtype));
}

Object from_list(Call& call) {
  const Typing typing = call.context.typing_of(call.first());
  const Value value = call.context.converted(call.first(), call.dtype(typing.dtype));
  return call.has("dtype") ? result(value) : call.context.derived(value, typing);
}

constexpr Builtin kBuiltins[] = {
    {"zeros", "shape? extents... dtype?",
     [](Call& call) {
       return result(ops::zeros(call.builder, call.shape("shape"), call.dtype()));
     }},
    {"ones", "shape? extents... dtype?",
     [](Call& call) { return result(ops::ones(call.builder, call.shape("shape"), call.dtype())); }},
    {"full", "shape value|fill|fill_value dtype?", full},
    {"zeros_like", "x dtype?", filled_like<0>},
    {"ones_like", "x dtype?", filled_like<1>},
    {"full_like", "x value|fill|fill_value",
     [](Call& call) {
       return result(filled(call, call.x().shape(), call["value"], call.x().dtype()));
     }},
    {"eye", "n|rows m|columns|cols? k? dtype?", eye},
    {"arange", "start? stop|end? step? dtype?", arange},
    {"linspace", "start stop|end count|num|steps|n? dtype?", linspace},
    {"one_hot", "indices|x classes|depth|num_classes|n dtype?",
     [](Call& call) {
       return result(ops::one_hot(call.x(), call.integer("classes"), call.dtype()));
     }},
    {"tensor", "values|data dtype?", from_list},
    {"Tensor", "values|data dtype?", from_list},
    {"randn", "shape? seed|key? stddev|std? mean? dtype?", normal},
    {"random_normal", "shape? stddev|std? seed|key? mean? dtype?", normal},
    {"random_uniform", "shape? low|min|minval|lo? high|max|maxval|hi? seed|key? dtype?", uniform},
    {"rand", "shape? seed|key? low? high? dtype?", uniform},
    {"randint", "shape low high seed|key? dtype?",
     [](Call& call) {
       return result(ops::random_integers(call.random_key(), call.shape("shape"),
                                          call.integer("low"), call.integer("high"),
                                          call.dtype(DType::kI32)));
     }},
    {"random_permutation", "n seed|key?",
     [](Call& call) {
       return index_result(ops::random_permutation(call.random_key(), call.integer("n")));
     }},
};

}  // namespace

std::span<const Builtin> make_builtins() { return kBuiltins; }

}  // namespace mind::lang
