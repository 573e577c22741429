// Questions about shapes, and the further forms that the language has for ops that move elements.
#include "ops/shape.h"

#include "lang/builtins/op_call.h"
#include "ops/indexing.h"

namespace mind::lang {
namespace {

Object moved(const BuiltinCall& call, Value value) {
  return moved(call.context, value, call.first().typing());
}

Object shape(BuiltinCall& call) {
  const Object extents = call.context.shape(call.context.shape_of(call.first()));
  if (!call.has("axis")) return extents;
  return extents.items()[normalize_axis(call.name(), call.axis("axis", 0),
                                        static_cast<int>(extents.items().size()))];
}

Object size(BuiltinCall& call) {
  return call.has("axis") ? shape(call)
                          : Object::of_extent(call.context.shape_of(call.first()).product());
}

// `transpose(x, 0, 2)` swaps two axes.
Object transpose(BuiltinCall& call) {
  const Value x = call.x();
  if (!call.has("permutation")) return moved(call, ops::transpose(x));
  Dims axes = call.axes("permutation");
  for (const Argument& argument : call.rest())
    axes.push_back(call.context.integer(argument.value, "an axis"));
  const bool swaps = call.rest().size() == 1 && call.name() == "transpose";
  return moved(call, swaps ? ops::swap_axes(x, axes[0], axes[1]) : ops::transpose(x, axes));
}

// concat([a, b], 1), concat([a, b], axis=1) or concat(a, b, axis=1).
template <Value (*kJoin)(List<Value>, int64_t)>
Object join(BuiltinCall& call) {
  const List<Argument> given = call.rest();
  const bool axis_follows = given.size() == 2 && given[0].value.is_sequence() &&
                            given[1].value.kind == Object::kNumber && !call.has("axis");
  const std::vector<Object> listed = call.rest_items();
  const std::span<const Object> parts =
      axis_follows ? given[0].value.items() : std::span<const Object>(listed);
  const auto [values, typing] = in_one_dtype(call, parts);
  if (axis_follows && given[1].value.symbolic) throw Undecided{};
  const int64_t axis = axis_follows ? int64_t{call.context.integer(given[1].value, "the axis")}
                                    : call.axis("axis", 0);
  return call.context.derived(kJoin(values, axis), typing);
}

// Into equal parts, or into parts of the given sizes.
Object split(BuiltinCall& call) {
  if (!call["parts"].is_sequence()) return stage_op(call);
  std::vector<Dim> sizes;
  for (const Object& size : call["parts"].items())
    sizes.push_back(call.context.integer(size, "a part's size"));
  std::vector<Object> parts;
  for (const Value part : ops::split(call.x(), sizes, call.axis("axis", 0)))
    parts.push_back(moved(call, part));
  return call.context.compound_of(Object::kTuple, parts);
}

Object pad(BuiltinCall& call) {
  if (!call.has("value")) return stage_op(call);
  const ops::Parameter& mode = call.signature().all().back();
  if (ops::choice_of("pad", mode, call.text("mode", mode.fallback)).bits != 0)
    call.refuse("value", "in this mode");
  return stage_op(call, {{"value", call.beside("value", call.x())}});
}

Object index(BuiltinCall& call) {
  const int64_t axis = call.axis("axis", 0);
  if (call["i"].kind != Object::kNumber)
    return moved(call, ops::gather(call.x(), call.context.held(call["i"]), axis));
  return moved(call, ops::index_axis(call.x(), axis, call.integer("i")));
}

// Indices that are known now are checked now.
template <int64_t kDefaultAxis>
Object gather(BuiltinCall& call) {
  const Shape shape = call.context.shape_of(call.first());
  const int64_t axis = call.axis("axis", kDefaultAxis);
  const Dim extent = shape[normalize_axis(call.name(), axis, shape.size())];
  const auto check = [&](const auto& self, const Object& object) -> void {
    if (object.kind == Object::kList) {
      for (const Object& item : object.items()) self(self, item);
    } else if (object.kind == Object::kNumber && is_integer(object.dtype)) {
      const Dim position = object.extent();
      if (!must_be_in(position, -extent, extent - 1)) {
        fail(Code::kIndexOutOfBounds, call.name(), ": index ", position,
             " is out of range for axis ", axis, " of ", shape);
      }
    }
  };
  check(check, call["indices"]);
  return stage_op(call);
}

Object rank(BuiltinCall& call) {
  return Object::integer(call.context.shape_of(call.first()).size());
}

constexpr std::string_view kJoins = "parts... axis|dim?";

constexpr Builtin kBuiltins[] = {
    {"shape", "x axis|dim?", shape},
    {"size", "x axis|dim?", size},
    {"rank", "x", rank},
    {"ndim", "x", rank},
    {"dtype", "x",
     [](BuiltinCall& call) {
       return Object{Object::kDType, call.context.typing_of(call.first()).dtype};
     }},
    {"reshape", "x shape|dims|new_shape extents..."},
    {"transpose", "x permutation|axes|perm? axes...", transpose},
    {"permute", "x permutation|axes|perm axes...", transpose},
    {"concat", kJoins, join<ops::concat>},
    {"stack", kJoins, join<ops::stack>},
    {"split", {}, split},
    {"pad", {}, pad},
    {"Custom", "amounts", [](BuiltinCall& call) { return call.first(); }},
    {"index", "x axis? i|index", index},
    {"gather", {}, gather<0>},
    {"take_along_axis", {}, gather<-1>},
};

}  // namespace

std::span<const Builtin> shape_builtins() { return kBuiltins; }

}  // namespace mind::lang
