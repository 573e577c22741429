#include "lang/builtins/transforms.h"

#include "ops/make.h"
#include "transforms/grad.h"
#include "transforms/vmap.h"

namespace mind::lang {
namespace {

Object or_unit(const Object& option) {
  return option.kind == Object::kUnset ? Object::unit() : option;
}

// Gradients built like `target`. Its integers get zeros, and its strings stay as they are.
Object gradients(Context& context, const Object& target,
                 FunctionRef<Values(List<Value>)> differentiate) {
  Values wrt;
  context.map_leaves(target, [&](const Object& leaf) {
    if (is_float_tensor(leaf)) wrt.push_back(context.node(leaf));
    if (leaf.kind != Object::kTensor && leaf.is_numeric() && is_float(leaf.typing().dtype)) {
      throw_error(Code::kNotDifferentiable,
                  cat("cannot differentiate with respect to ", context.describe(leaf),
                      ", which was folded into the program"),
                  "give it a type, as in `let x: f32 = 3.0`");
    }
    return leaf;
  });
  if (wrt.empty())
    fail(Code::kNotDifferentiable, "cannot differentiate with respect to ",
         context.describe(target), ", which holds no float");
  const Values results = differentiate(wrt);
  size_t next = 0;
  return context.map_leaves(target, [&](const Object& leaf) {
    if (is_float_tensor(leaf)) return Context::tensor(results[next++], leaf.adapts);
    return leaf.is_numeric() ? result(ops::zeros_like(context.settled(leaf))) : leaf;
  });
}

Object gradients_of_loss(Context& context, const Object& loss, const Object& target) {
  if (!loss.is_numeric()) {
    throw_error(Code::kNotDifferentiable,
                cat("a gradient needs a loss that is one float, not ", context.describe(loss)),
                loss.kind == Object::kTuple
                    ? "with `has_aux=true`, the function gives (loss, anything)"
                    : "");
  }
  const Value value = context.held(loss, combine({DType::kF32}, loss.typing()));
  return gradients(context, target, [&](List<Value> wrt) { return grad(value, wrt); });
}

template <bool kWithValue>
Object apply_grad(BuiltinCall& call) {
  Context& context = call.context;
  std::vector<Argument> arguments(call.rest().begin(), call.rest().end());
  const Dims positions = call.has("$argnums") ? call.axes("$argnums") : Dims{0};
  std::vector<Object> targets;
  for (const int64_t position : positions) {
    if (position < 0 || position >= std::ssize(arguments)) {
      fail(Code::kArity, "the gradient is for argument ", position, ", but the call has ",
           counted(arguments.size(), "argument"));
    }
    if (std::ranges::count(positions, position) > 1)
      fail(Code::kInvalidArgument, "`argnums` holds ", position, " twice");
    Argument& argument = arguments[position];
    targets.push_back(argument.value = watched(
                          call, argument.label != nullptr ? SIZE_MAX : position, argument.value));
  }
  const Object value = call.interpreter.call(call.first(), arguments);
  if (value.holds_unknown()) return kPoison;
  const bool has_aux = call.flag("$has_aux");
  if (has_aux && (value.kind != Object::kTuple || value.items().size() != 2)) {
    fail(Code::kTypeMismatch, "with `has_aux`, the function must give (loss, anything), not ",
         context.describe(value));
  }
  const bool several = call.has("$argnums") && call["$argnums"].is_sequence();
  const Object slopes =
      gradients_of_loss(context, has_aux ? value.items()[0] : value,
                        several ? context.compound_of(Object::kTuple, targets) : targets.at(0));
  if (kWithValue) return context.compound_of(Object::kTuple, {value, slopes});
  return has_aux ? context.compound_of(Object::kTuple, {slopes, value.items()[1]}) : slopes;
}

// No program can write a name with `$`, so the function's own named arguments pass through.
constexpr std::string_view kGradParameters = "$f $argnums $has_aux arguments...";
constexpr Builtin kGradOf{"grad", kGradParameters, apply_grad<false>};
constexpr Builtin kValueAndGradOf{"value_and_grad", kGradParameters, apply_grad<true>};

// backward(loss, w), backward(loss, a, b) or grad(loss, wrt=[a, b]).
Object backward(BuiltinCall& call) {
  if (!call.has("wrt") && call.rest().empty())
    fail(Code::kArity, '`', call.name(), "` of a value needs the argument `wrt`");
  if (!call.rest().empty()) call.refuse("wrt", "after other targets");
  const Object& single = call.has("wrt") ? call["wrt"] : call.rest()[0].value;
  for (const Argument& argument : call.rest()) {
    const bool is_new = argument.syntax != nullptr && argument.syntax->kind != Syntax::kVariable &&
                        argument.value.kind == Object::kTensor &&
                        call.first().kind == Object::kTensor &&
                        argument.value.node > call.first().node;
    if (!is_new) continue;
    throw_error(Code::kNotDifferentiable,
                "the loss does not depend on a value that is computed after it",
                "take the gradient for the variable, and index that: `backward(loss, x)[0]`");
  }
  Object target = single;
  if (call.rest().size() > 1) target = call.context.compound_of(Object::kTuple, call.rest_items());
  if (call.rest().size() <= 1 && single.kind == Object::kList && !single.is_number_list())
    target = call.context.compound_of(Object::kTuple, single.items());
  return gradients_of_loss(call.context, call.first(), target);
}

template <bool kWithValue>
Object make_grad(BuiltinCall& call) {
  if (call.first().is_callable()) {
    if (call.has("wrt")) call.refuse("argnums", "with `wrt`");
    const Object& positions = call.has("wrt") ? call["wrt"] : call["argnums"];
    return bound(call, kWithValue ? kValueAndGradOf : kGradOf,
                 {call.first(), or_unit(positions), or_unit(call["has_aux"])});
  }
  for (const std::string_view option : {"argnums", "has_aux"})
    call.refuse(option, "with a loss that is already computed");
  const Object slopes = backward(call);
  return kWithValue ? call.context.compound_of(Object::kTuple, {call.first(), slopes}) : slopes;
}

Object pull_back(BuiltinCall& call) {
  Context& context = call.context;
  Values outputs;
  Values cotangents;
  context.zip_leaves(
      call["$value"], call["cotangent"], [&](const Object& output, const Object& given) {
        if (!output.is_numeric() || !given.is_numeric()) {
          fail(Code::kTypeMismatch, "the pullback takes something built like ",
               context.describe(output), ", not ", context.describe(given));
        }
        if (!is_float(output.typing().dtype)) return output;
        const Value value = context.held(output);
        Value cotangent = output.adapts == Adapts::kUntyped
                              ? context.converted(given, value.dtype())
                              : context.adapted(given, value.dtype());
        if (given.typing().adapts == Adapts::kUntyped)
          cotangent = prim::broadcast(cotangent, value.shape());
        if (!must_equal(cotangent.type(), value.type())) {
          fail(cotangent.dtype() != value.dtype() ? Code::kDTypeMismatch : Code::kDimension,
               "the pullback takes ", value.type(), ", not ", cotangent.type());
        }
        outputs.push_back(value);
        cotangents.push_back(cotangent);
        return output;
      });
  if (outputs.empty())
    fail(Code::kNotDifferentiable, "the function gives ", context.describe(call["$value"]),
         ", which holds no float");
  return gradients(context, call["$target"],
                   [&](List<Value> wrt) { return vjp(outputs, cotangents, wrt); });
}

constexpr Builtin kPullback{"pullback", "$value $target cotangent", pull_back};

Object apply_vjp(BuiltinCall& call) {
  Context& context = call.context;
  std::vector<Argument> arguments(call.rest().begin(), call.rest().end());
  std::vector<Object> targets;
  targets.reserve(arguments.size());
  for (Argument& argument : arguments) {
    targets.push_back(
        argument.value =
            watched(call, argument.label != nullptr ? SIZE_MAX : targets.size(), argument.value));
  }
  const Object value = call.interpreter.call(call.first(), arguments);
  const Object parts[] = {
      value, targets.size() == 1 ? targets[0] : context.compound_of(Object::kTuple, targets)};
  const Object pullback = context.compound(
      Object::kBuiltin, {.items = context.arena.copy<Object>(parts), .builtin = &kPullback});
  return context.compound_of(Object::kTuple, {value, pullback});
}

constexpr Builtin kVjpOf{"vjp", "$f arguments...", apply_vjp};

// A list of scalars is one tensor here, since it has an axis to map over.
Object map_tensors(Context& context, const Object& object,
                   FunctionRef<Object(const Object&)> change) {
  if (object.is_numeric() && (object.kind != Object::kList || context.is_rectangular(object)))
    return change(object);
  if (!object.has_parts()) return object;
  const std::span<Object> items = context.new_items(object.items().size());
  std::ranges::transform(object.items(), items.begin(),
                         [&](const Object& item) { return map_tensors(context, item, change); });
  return context.with_items(object, items);
}

Object apply_vmap(BuiltinCall& call) {
  Context& context = call.context;
  std::vector<Argument> arguments(call.rest().begin(), call.rest().end());
  const Object& in_axes = call["$in_axes"];
  const bool per_argument = call.has("$in_axes") && in_axes.is_sequence();
  if (per_argument && in_axes.items().size() != arguments.size()) {
    fail(Code::kArity, "`in_axes` has ", counted(in_axes.items().size(), "item"),
         ", but the call has ", counted(arguments.size(), "argument"));
  }
  const auto is_mapped = [&](size_t i) { return !per_argument || !in_axes.items()[i].is_unit(); };
  Values mapped;
  std::vector<MappedAxis> axes;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!is_mapped(i)) continue;
    const int64_t axis = per_argument ? int64_t{context.integer(in_axes.items()[i], "an axis")}
                                      : call.axis("$in_axes", 0);
    map_tensors(context, arguments[i].value, [&](const Object& batch) {
      mapped.push_back(context.settled(batch));
      axes.emplace_back(axis);
      return kNever;
    });
  }
  // The rows' numbers are mapped too, since each row has random numbers of its own.
  if (!mapped.empty()) {
    const int axis = normalize_axis("vmap", *axes[0], mapped[0].rank());
    mapped.push_back(prim::iota(call.builder, {mapped[0].shape()[axis]}));
    axes.emplace_back(0);
  }
  Object value;
  std::vector<Typing> typings;
  const auto on_one_row = [&](List<Value> rows) {
    const Value* next = rows.data();
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (is_mapped(i))
        arguments[i].value = map_tensors(context, arguments[i].value, [&](const Object& batch) {
          return context.derived(*next++, batch.typing());
        });
    }
    const Object given = call.interpreter.call_for_row(call.first(), arguments, rows.back());
    if (given.holds_unknown()) throw Undecided{};
    Values outputs;
    value = map_tensors(context, given, [&](const Object& output) {
      outputs.push_back(context.settled(output));
      typings.push_back(output.typing());
      return Object::integer(std::ssize(outputs) - 1);
    });
    return outputs;
  };
  const Values results =
      vmap(on_one_row, mapped, axes, call.has("$out_axes") ? call.axes("$out_axes") : Dims{0});
  const auto placed = [&](const auto& self, const Object& part) -> Object {
    if (part.kind == Object::kNumber)
      return context.derived(results[part.bits], typings[part.bits]);
    if (!part.has_parts()) return part;
    const std::span<Object> items = context.new_items(part.items().size());
    std::ranges::transform(part.items(), items.begin(),
                           [&](const Object& item) { return self(self, item); });
    return context.with_items(part, items);
  };
  return placed(placed, value);
}

constexpr Builtin kVmapOf{"vmap", "$f $in_axes $out_axes arguments...", apply_vmap};

Object make_vmap(BuiltinCall& call) {
  // Version 1 took `None` here for 0.
  for (const std::string_view axes : {"in_axes", "out_axes"}) {
    if (call[axes].is_unit() && call.context.language_version >= 2)
      fail(Code::kInvalidArgument, "vmap: `", axes, "` cannot be `None` as a whole");
  }
  return bound(call, kVmapOf, {call.first(), or_unit(call["in_axes"]), or_unit(call["out_axes"])});
}

Object stop_gradient(BuiltinCall& call) {
  return call.context.map_leaves(call.first(), [&](const Object& leaf) {
    return is_float_tensor(leaf)
               ? Context::tensor(prim::stop_gradient(call.context.node(leaf)), leaf.adapts)
               : leaf;
  });
}

constexpr std::string_view kMakesGrad = "f|loss values... argnums? has_aux? wrt?";

constexpr Builtin kBuiltins[] = {
    {"grad", kMakesGrad, make_grad<false>},
    {"value_and_grad", kMakesGrad, make_grad<true>},
    {"backward", "loss values... wrt?", backward},
    {"vjp", "f values...", [](BuiltinCall& call) { return bound(call, kVjpOf, {call.first()}); }},
    {"vmap", "f values... in_axes|axis? out_axes?", make_vmap},
    {"stop_gradient", {}, stop_gradient},
};

}  // namespace

Object bound(BuiltinCall& call, const Builtin& builtin, List<Object> arguments) {
  if (!call.first().is_callable()) call.fail_argument("f", "a function");
  const Object function = call.context.compound(
      Object::kBuiltin, {.items = call.context.arena.copy<Object>(arguments), .builtin = &builtin});
  return call.rest().empty() ? function : call.interpreter.call(function, call.rest());
}

Object watched(BuiltinCall& call, size_t position, const Object& argument) {
  Context& context = call.context;
  return context.map_leaves(
      call.interpreter.as_parameter(call.first(), position, argument), [&](const Object& leaf) {
        if (!leaf.is_numeric()) return leaf;
        const Typing typing = combine({DType::kF32}, leaf.typing());
        if (!is_float(typing.dtype)) return leaf;
        const Adapts adapts = typing.adapts == Adapts::kUntyped ? Adapts::kUntyped : Adapts::kFixed;
        return Context::tensor(prim::identity(context.held(leaf, typing)), adapts);
      });
}

Object gradient_function(Context& context, const Object& function) {
  const Object parts[] = {function, Object::unit(), Object::unit()};
  return context.compound(Object::kBuiltin,
                          {.items = context.arena.copy<Object>(parts), .builtin = &kGradOf});
}

std::span<const Builtin> transform_builtins() { return kBuiltins; }

}  // namespace mind::lang
