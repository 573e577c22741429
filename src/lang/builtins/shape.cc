#include "ops/shape.h"

#include "lang/builtins/call.h"
#include "lang/stage/arithmetic.h"
#include "ops/indexing.h"

namespace mind::lang {
namespace {

// Moving elements leaves them as free to adapt as they were.
Object moved(const Call& call, Value value) {
  const Typing typing = call.first().typing();
  return typing.adapts == Adapts::kIndex ? index_result(value)
                                         : call.context.derived(value, typing);
}

Object shape(Call& call) {
  const Object extents = call.context.shape(call.context.shape_of(call.first()));
  if (!call.has("axis")) return extents;
  return extents.items()[normalize_axis(call.name(), call.axis("axis", 0),
                                        static_cast<int>(extents.items().size()))];
}

Object size(Call& call) {
  return call.has("axis") ? shape(call)
                          : call.context.extent(call.context.shape_of(call.first()).product());
}

// `transpose(x, 0, 2)` swaps two axes.
Object transpose(Call& call) {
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
Object join(Call& call) {
  const List<Argument> given = call.rest();
  const bool axis_follows = given.size() == 2 && given[0].value.is_sequence() &&
                            given[1].value.kind == Object::kNumber && !call.has("axis");
  const std::vector<Object> listed = call.rest_items();
  const std::span<const Object> parts =
      axis_follows ? given[0].value.items() : std::span<const Object>(listed);
  if (parts.empty()) fail(Code::kArity, '`', call.name(), "` needs at least one tensor");
  Typing typing;
  for (const Object& part : parts) typing = combine(typing, call.context.typing_of(part));
  Values values;
  for (const Object& part : parts) values.push_back(call.context.adapted(part, typing.dtype));
  if (axis_follows && given[1].value.symbolic) throw Undecided{};
  const int64_t axis =
      axis_follows ? call.context.integer(given[1].value, "the axis") : call.axis("axis", 0);
  return call.context.derived(kJoin(values, axis), typing);
}

// Into equal parts, or into parts of the given sizes.
Object split(Call& call) {
  const Value x = call.x();
  const int axis = normalize_axis("split", call.axis("axis", 0), x.rank());
  std::vector<int64_t> sizes;
  if (call["parts"].is_sequence()) {
    for (const Object& size : call["parts"].items())
      sizes.push_back(call.context.integer(size, "a part's size"));
  } else {
    constexpr int64_t kMostParts = 1 << 16;
    const int64_t count = call.axis("parts", 0);
    if (count < 1 || count > kMostParts || x.shape()[axis] % count != 0) {
      fail(Code::kInvalidArgument, "split: axis ", axis, " of ", x.shape(),
           " does not divide into ", count, " parts");
    }
    sizes.assign(count, x.shape()[axis] / count);
  }
  std::vector<Object> parts;
  for (const Value part : ops::split(x, sizes, axis)) parts.push_back(moved(call, part));
  return call.context.compound_of(Object::kTuple, parts);
}

// As NumPy's: one amount, one (before, after) pair, or a pair for each axis.
Object pad(Call& call) {
  const Value x = call.x();
  const Object& amounts = call["padding"];
  const bool per_axis =
      amounts.is_sequence() && !amounts.items().empty() && amounts.items()[0].is_sequence();
  if (per_axis && std::ssize(amounts.items()) != x.rank()) {
    fail(Code::kRank, "pad: ", x.shape(), " needs ", counted(x.rank(), "pair"), " of amounts, not ",
         amounts.items().size());
  }
  Dims before;
  Dims after;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dims pair =
        call.context.integers(per_axis ? amounts.items()[axis] : amounts, "an amount of padding");
    if (pair.empty() || pair.size() > 2)
      call.fail_argument("padding", "[[before, after], ...]", Code::kInvalidArgument);
    before.push_back(pair[0]);
    after.push_back(pair.back());
  }
  const auto mode =
      static_cast<ops::PadMode>(call.choice("mode", {"constant", "edge", "reflect", "wrap"}));
  if (mode != ops::PadMode{}) call.refuse("value", "in this mode");
  return result(ops::pad(x, before, after,
                         call.has("value") ? Operand(call.beside("value", x)) : Operand(0), mode));
}

Object index(Call& call) {
  const int64_t axis = call.axis("axis", 0);
  if (call["i"].kind != Object::kNumber)
    return moved(call, ops::gather(call.x(), call.context.held(call["i"]), axis));
  return moved(call, ops::index_axis(call.x(), axis, call.integer("i")));
}

// Indices that are known now are checked now.
Value checked_indices(Call& call, Value x, int64_t axis) {
  const Object& indices = call["indices"];
  const int64_t extent = x.shape()[normalize_axis(call.name(), axis, x.rank())];
  const auto check = [&](const auto& self, const Object& object) -> void {
    if (object.kind == Object::kList) {
      for (const Object& item : object.items()) self(self, item);
    } else if (object.kind == Object::kNumber && is_integer(object.dtype)) {
      const auto position = object.scalar().as<int64_t>();
      if (position < -extent || position >= extent) {
        fail(Code::kIndexOutOfBounds, call.name(), ": index ", position,
             " is out of range for axis ", axis, " of ", x.shape());
      }
    }
  };
  check(check, indices);
  return call.context.held(indices);
}

template <Value (*kFunction)(Value, Value, int64_t), int64_t kDefaultAxis>
Object gather(Call& call) {
  const Value x = call.x();
  const int64_t axis = call.axis("axis", kDefaultAxis);
  return moved(call, kFunction(x, checked_indices(call, x, axis), axis));
}

Object rank(Call& call) { return Object::integer(call.context.shape_of(call.first()).size()); }

constexpr std::string_view kJoins = "parts... axis|dim?";

constexpr Builtin kBuiltins[] = {
    {"shape", "x axis|dim?", shape},
    {"size", "x axis|dim?", size},
    {"rank", "x", rank},
    {"ndim", "x", rank},
    {"dtype", "x",
     [](Call& call) {
       return Object{Object::kDType, call.context.typing_of(call.first()).dtype};
     }},
    {"reshape", "x shape|dims|new_shape extents...",
     [](Call& call) { return moved(call, ops::reshape(call.x(), call.shape("shape"))); }},
    {"broadcast_to", "x shape",
     [](Call& call) { return moved(call, ops::broadcast_to(call.x(), call.shape("shape"))); }},
    {"transpose", "x permutation|axes|perm? axes...", transpose},
    {"permute", "x permutation|axes|perm axes...", transpose},
    {"contiguous", "x", [](Call& call) { return moved(call, ops::contiguous(call.x())); }},
    {"expand_dims", "x axes|axis|dim",
     [](Call& call) { return moved(call, ops::expand_dims(call.x(), call.axes("axes"))); }},
    {"unsqueeze", "x axes|axis|dim",
     [](Call& call) { return moved(call, ops::expand_dims(call.x(), call.axes("axes"))); }},
    {"squeeze", "x axes|axis|dim?",
     [](Call& call) { return moved(call, ops::squeeze(call.x(), call.axes("axes"))); }},
    {"flatten", "x start|axis|start_dim|start_axis? end|end_dim|end_axis?",
     [](Call& call) {
       return moved(call, ops::flatten(call.x(), call.axis("start", 0), call.axis("end", -1)));
     }},
    {"flip", "x axes|axis?",
     [](Call& call) { return moved(call, ops::flip(call.x(), call.axes("axes"))); }},
    {"tile", "x repeats|reps",
     [](Call& call) { return moved(call, ops::tile(call.x(), call.integers("repeats"))); }},
    {"tril", "x k?", [](Call& call) { return result(ops::tril(call.x(), call.integer("k"))); }},
    {"triu", "x k?", [](Call& call) { return result(ops::triu(call.x(), call.integer("k"))); }},
    {"concat", kJoins, join<ops::concat>},
    {"concatenate", kJoins, join<ops::concat>},
    {"stack", kJoins, join<ops::stack>},
    {"split", "x parts|sizes axis|dim?", split},
    {"pad", "x padding|paddings|pads|pad_width|widths value|constant_values|fill? mode?", pad},
    {"slice", "x starts|start ends|end steps|step?",
     [](Call& call) {
       return moved(call, ops::slice(call.x(), call.integers("starts"), call.integers("ends"),
                                     call.integers("steps")));
     }},
    {"index", "x axis? i|index", index},
    {"gather", "x indices|idx axis|dim?", gather<ops::gather, 0>},
    {"take_along_axis", "x indices axis|dim?", gather<ops::take_along_axis, -1>},
};

}  // namespace

std::span<const Builtin> shape_builtins() { return kBuiltins; }

}  // namespace mind::lang
