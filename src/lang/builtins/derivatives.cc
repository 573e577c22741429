// `jvp`, `jacobian`, `hessian` and `custom_vjp`.
#include "lang/builtins/transforms.h"
#include "transforms/custom_gradient.h"
#include "transforms/jvp.h"

namespace mind::lang {
namespace {

Values floats_in(Context& context, const Object& tree) {
  Values floats;
  context.map_leaves(tree, [&](const Object& leaf) {
    if (leaf.is_numeric() && is_float(leaf.typing().dtype)) floats.push_back(context.held(leaf));
    return leaf;
  });
  return floats;
}

// The tree with the next of `values` in the place of each float.
Object with_floats(Context& context, const Object& tree, const Value*& values) {
  return context.map_leaves(tree, [&](const Object& leaf) {
    if (!leaf.is_numeric() || !is_float(leaf.typing().dtype)) return leaf;
    const bool is_untyped = leaf.typing().adapts == Adapts::kUntyped && values->rank() == 0 &&
                            values->dtype() == DType::kF64;
    return Context::tensor(*values++, is_untyped ? Adapts::kUntyped : Adapts::kFixed);
  });
}

Object with_floats(Context& context, const Object& tree, List<Value> values) {
  const Value* next = values.data();
  return with_floats(context, tree, next);
}

// The parts of `given` that stand where `model` has floats, in their dtypes.
Values floats_like(BuiltinCall& call, const Object& model, const Object& given) {
  Context& context = call.context;
  Values floats;
  context.zip_leaves(model, given, [&](const Object& own, const Object& other) {
    if (own.has_parts() && !own.is_numeric()) {
      fail(Code::kTypeMismatch, '`', call.name(), "` needs something built like ",
           context.describe(own), ", not ", context.describe(other));
    }
    if (!own.is_numeric() || !is_float(own.typing().dtype)) return own;
    const Value value = context.held(own);
    const bool is_untyped = context.typing_of(other).adapts == Adapts::kUntyped;
    const Value part = own.typing().adapts == Adapts::kUntyped
                           ? context.converted(other, value.dtype())
                           : context.adapted(other, value.dtype());
    floats.push_back(is_untyped ? prim::broadcast(part, value.shape()) : part);
    return own;
  });
  return floats;
}

// The call's arguments as a tuple, each in the types that the function's parameters give it.
Object typed_arguments(BuiltinCall& call) {
  std::vector<Object> items;
  for (const Argument& argument : call.rest())
    items.push_back(
        watched(call, argument.label != nullptr ? SIZE_MAX : items.size(), argument.value));
  return call.context.compound_of(Object::kTuple, items);
}

Object call_with(BuiltinCall& call, const Object& function, std::span<const Object> values) {
  std::vector<Argument> arguments(call.rest().begin(), call.rest().end());
  arguments.resize(values.size());
  for (size_t i = 0; i < values.size(); ++i) arguments[i].value = values[i];
  const Object given = call.interpreter.call_transformed(function, arguments);
  if (given.holds_unknown()) throw Undecided{};
  return given;
}

// A function's result, staged in a region. Its tensors leave as the region's outputs.
class RegionResult {
 public:
  Values record(Context& context, const Object& given) {
    Values outputs;
    places_ = context.map_leaves(given, [&](const Object& leaf) {
      if (!leaf.is_numeric()) return leaf;
      outputs.push_back(context.settled(leaf));
      return Context::tensor(outputs.back());
    });
    return outputs;
  }

  Object rebuilt(Context& context, FunctionRef<Object(size_t)> part) const {
    size_t next = 0;
    return context.map_leaves(places_, [&](const Object& leaf) {
      return leaf.kind == Object::kTensor ? part(next++) : leaf;
    });
  }

 private:
  Object places_;
};

Object push_forward(BuiltinCall& call) {
  Context& context = call.context;
  if (call.rest().empty() || call.rest().size() % 2 != 0) {
    fail(Code::kArity, "`jvp(f)` takes the arguments of `f` and then a tangent for each, but has ",
         counted(call.rest().size(), "argument"));
  }
  const size_t count = call.rest().size() / 2;
  std::vector<Object> primals, tangents;
  for (size_t i = 0; i < count; ++i) {
    primals.push_back(watched(call, i, call.rest()[i].value));
    tangents.push_back(call.rest()[count + i].value);
  }
  const Object point = context.compound_of(Object::kTuple, primals);
  RegionResult value;
  const auto function = [&](List<Value> given) {
    return value.record(context,
                        call_with(call, call.first(), with_floats(context, point, given).items()));
  };
  const Values start = floats_in(context, point);
  const Derivative found =
      jvp(function, start, floats_like(call, point, context.compound_of(Object::kTuple, tangents)));
  return context.compound_of(
      Object::kTuple, {value.rebuilt(context, [&](size_t i) { return result(found.outputs[i]); }),
                       value.rebuilt(context, [&](size_t i) { return result(found.slopes[i]); })});
}

constexpr Builtin kJvpOf{"jvp", "$f arguments...", push_forward};

Object apply_jacobian(BuiltinCall& call) {
  Context& context = call.context;
  if (call.rest().empty()) fail(Code::kArity, "a Jacobian needs an argument to be taken for");
  std::vector<Object> arguments;
  for (const Argument& argument : call.rest()) arguments.push_back(argument.value);
  const Object target = watched(call, call.rest()[0].label != nullptr ? SIZE_MAX : 0, arguments[0]);
  RegionResult value;
  const auto function = [&](List<Value> given) {
    arguments[0] = with_floats(context, target, given);
    return value.record(context, call_with(call, call.first(), arguments));
  };
  const Values primals = floats_in(context, target);
  const Values blocks = jacobian(function, primals, Mode::kAuto, [] { return size_t{0}; }).slopes;
  const Value* next = blocks.data();
  return value.rebuilt(context, [&](size_t /*output*/) {
    return context.map_leaves(target, [&](const Object& leaf) {
      return is_float_tensor(leaf) ? result(*next++) : Object::unit();
    });
  });
}

constexpr Builtin kJacobianOf{"jacobian", "$f arguments...", apply_jacobian};

Object make_hessian(BuiltinCall& call) {
  if (!call.first().is_callable()) call.fail_argument("f", "a function");
  return bound(call, kJacobianOf, {gradient_function(call.context, call.first())});
}

Object apply_custom_vjp(BuiltinCall& call) {
  Context& context = call.context;
  const Object arguments = typed_arguments(call);
  const Values inputs = floats_in(context, arguments);
  Values fixed;
  for (const Value x : inputs) fixed.push_back(prim::stop_gradient(x));
  const Object value =
      call_with(call, call.first(), with_floats(context, arguments, fixed).items());
  const Values results =
      with_custom_gradient(floats_in(context, value), inputs, [&](List<Value> given) {
        const Value* next = given.data();
        const Object point = with_floats(context, arguments, next);
        std::vector<Object> all(point.items().begin(), point.items().end());
        all.push_back(with_floats(context, value, next));
        const Object slopes = call_with(call, call["$pullback"], all);
        return floats_like(call, all.size() == 2 ? all[0] : point, slopes);
      });
  return with_floats(context, value, results);
}

constexpr Builtin kCustomVjpOf{"custom_vjp", "$f $pullback arguments...", apply_custom_vjp};

Object make_custom_vjp(BuiltinCall& call) {
  if (!call["pullback"].is_callable()) call.fail_argument("pullback", "a function");
  return bound(call, kCustomVjpOf, {call.first(), call["pullback"]});
}

constexpr Builtin kBuiltins[] = {
    {"jvp", "f values...", [](BuiltinCall& call) { return bound(call, kJvpOf, {call.first()}); }},
    {"jacobian", "f values...",
     [](BuiltinCall& call) { return bound(call, kJacobianOf, {call.first()}); }},
    {"hessian", "f values...", make_hessian},
    {"custom_vjp", "f pullback values...", make_custom_vjp},
};

}  // namespace

std::span<const Builtin> derivative_builtins() { return kBuiltins; }

}  // namespace mind::lang
