#include "lang/stage/indexing.h"

#include <charconv>

#include "lang/report.h"
#include "lang/stage/arithmetic.h"
#include "lang/stage/open_numbers.h"
#include "lang/syntax/number_literal.h"
#include "ops/indexing.h"
#include "ops/linalg.h"
#include "ops/shape.h"

namespace mind::lang {
namespace {

bool is_run_time(Context& context, const Object& object) {
  return object.kind == Object::kTensor && !context.node(object).node().is_constant;
}

ops::Slice fixed_slice(Context& context, const Object& range) {
  const auto bound = [&](size_t i) -> std::optional<Dim> {
    if (range.items()[i].is_unit()) return std::nullopt;
    return context.integer(range.items()[i], "a slice's length");
  };
  ops::Slice slice{bound(0), bound(1), int64_t{bound(2).value_or(1)}};
  if (slice.step == 0) fail(Code::kInvalidArgument, "a slice's step cannot be 0");
  // `a..=-1` reaches the end.
  const Syntax* written = range.compound->syntax;
  if (written != nullptr && written->has(Syntax::kInclusive) && slice.stop && *slice.stop == 0)
    slice.stop.reset();
  // `(0..3).rev()` counts down to just before 0, which a slice would count from the end.
  if (written == nullptr && context.language_version >= 2 && slice.step < 0 && slice.start &&
      *slice.start >= 0 && slice.stop.value_or(0) < 0)
    slice.stop.reset();
  return slice;
}

ops::Index to_index(Context& context, const Object& subscript) {
  if (subscript.is_unit()) return ops::NewAxis{};
  if (subscript.kind == Object::kRange) {
    const Object& start = subscript.items()[0];
    const Object& end = subscript.items()[1];
    const Object& step = subscript.items()[2];
    if (is_run_time(context, start) && is_run_time(context, end) && is_integer(start.dtype) &&
        is_integer(end.dtype)) {
      const std::optional<int64_t> length =
          constant_difference(context.node(start), context.node(end));
      const int64_t stride = step.is_unit() ? Dim(1) : context.integer(step, "a slice's step");
      if (length && stride != 0) {
        const __int128 count = (__int128{*length} + stride - (stride > 0 ? 1 : -1)) / stride;
        return ops::DynamicSlice{context.node(start),
                                 static_cast<int64_t>(std::max<__int128>(count, 0)), stride};
      }
    }
    return fixed_slice(context, subscript);
  }
  if (!subscript.is_numeric() || is_float(subscript.typing().dtype) ||
      (subscript.kind == Object::kNumber && !is_integer(subscript.dtype))) {
    fail(subscript.is_numeric() ? Code::kDTypeNotAllowed : Code::kTypeMismatch,
         "an index must be an integer or a slice, not ", context.describe(subscript));
  }
  if (subscript.kind == Object::kNumber) return context.integer(subscript, "an index");
  return context.held(subscript);
}

// Takes the brackets at the front of `path` that can act as one: x[i][j] is x[i, j].
std::vector<ops::Index> take_indices(Context& context, std::span<const Selector>& path) {
  std::vector<ops::Index> indices;
  bool only_scalars = true;
  for (; only_scalars && !path.empty() && path[0].field == nullptr; path = path.subspan(1)) {
    for (const Object& subscript : path[0].subscripts) {
      indices.push_back(to_index(context, subscript));
      only_scalars &= context.is_scalar(subscript);
    }
  }
  return indices;
}

size_t position_in(Context& context, const Object& sequence, const Object& subscript) {
  const Dim given = context.integer(subscript, "an index into a tuple or a mixed list");
  const int64_t size = std::ssize(sequence.items());
  if (subscript.symbolic) throw Undecided{};
  const int64_t position = given;
  if (position < -size || position >= size) {
    fail(Code::kIndexOutOfBounds, "index ", position, " is out of range for ",
         counted(size, "item"));
  }
  return position < 0 ? position + size : position;
}

// The item that a field or a constant index names, if the object is not to be used as a tensor.
std::optional<size_t> part_named(Context& context, const Object& object, const Selector& selector) {
  if (selector.field != nullptr) {
    if (object.kind == Object::kRecord)
      return field_position(*object.compound->syntax, selector.field);
    const std::string_view text = selector.field->text;
    if (!object.is_sequence() || !is_digit(text[0])) return std::nullopt;
    int64_t position = INT64_MAX;
    std::from_chars(text.data(), text.data() + text.size(), position);
    return position_in(context, object, Object::integer(position));
  }
  if (!object.is_sequence() || selector.subscripts.size() != 1) return std::nullopt;
  const std::optional<Object> number = context.known(selector.subscripts[0]);
  if (!number || !context.is_scalar(selector.subscripts[0])) return std::nullopt;
  if (number->symbolic && object.is_numeric()) return std::nullopt;
  return position_in(context, object, *number);
}

Object property(Context& context, const Object& object, std::string_view name) {
  if (object.is_numeric()) {
    if (name == "shape") return context.shape(context.shape_of(object));
    if (name == "dtype") return {Object::kDType, object.typing().dtype};
    if (name == "ndim" || name == "rank") return Object::integer(context.shape_of(object).size());
    if (name == "size") return Object::of_extent(context.shape_of(object).product());
    if (name == "T")
      return context.derived(ops::transpose(context.settled(object)), object.typing());
  }
  fail(Code::kTypeMismatch, context.describe(object), " has no field `", name, '`');
}

Object sliced_sequence(Context& context, const Object& sequence, const Object& range) {
  const ops::Slice slice = fixed_slice(context, range);
  const int64_t size = std::ssize(sequence.items());
  const int64_t low = slice.step > 0 ? 0 : -1;
  const auto bound = [&](std::optional<Dim> given, int64_t otherwise) -> int64_t {
    return given ? clamped(*given < 0 ? *given + size : *given, low, size + low) : Dim(otherwise);
  };
  const int64_t stop = bound(slice.stop, slice.step > 0 ? size : -1);
  std::vector<Object> items;
  for (__int128 i = bound(slice.start, slice.step > 0 ? 0 : size - 1);
       slice.step > 0 ? i < stop : i > stop; i += slice.step) {
    items.push_back(sequence.items()[static_cast<size_t>(i)]);
  }
  return context.with_items(sequence, context.arena.copy<Object>(items));
}

// Picks at run time among structs, tuples or tensors that are all built alike.
Object pick(Context& context, std::span<const Object> choices, const Object& position) {
  const auto like_first = [&](const Object& choice) {
    const Object& first = choices[0];
    if (first.is_numeric())
      return choice.is_numeric() && context.shape_of(choice) == context.shape_of(first);
    return first.has_parts() && choice.kind == first.kind &&
           choice.compound->syntax == first.compound->syntax &&
           choice.items().size() == first.items().size();
  };
  if (choices.empty() || !std::ranges::all_of(choices, like_first)) {
    if (position.kind == Object::kTensor) context.ask_for_constant(context.node(position));
    throw_error(Code::kNotConstant,
                "the items differ in type, so this index must be known at compile time",
                "`for item in items { ... }` visits each of them");
  }
  if (choices[0].is_numeric()) {
    const Object list = context.compound_of(Object::kList, choices);
    return context.derived(ops::index(context.settled(list), {to_index(context, position)}),
                           list.typing());
  }
  const std::span<Object> parts = context.new_items(choices[0].items().size());
  std::vector<Object> column(choices.size());
  for (size_t part = 0; part < parts.size(); ++part) {
    std::ranges::transform(choices, column.begin(),
                           [&](const Object& choice) { return choice.items()[part]; });
    parts[part] = pick(context, column, position);
  }
  return context.with_items(choices[0], parts);
}

// An element of a list of plain numbers is as untyped as the list.
Object indexed_tensor(Context& context, const Object& object, std::span<const Selector>& path) {
  const std::vector<ops::Index> indices = take_indices(context, path);
  Typing typing = context.typing_of(object);
  const bool gives_scalar =
      std::ssize(indices) == context.shape_of(object).size() && object.is_number_list();
  if (typing.adapts == Adapts::kListed && gives_scalar) {
    const Value element =
        ops::index(context.held(object, {typing.dtype, Adapts::kUntyped}), indices);
    if (element.rank() == 0) return context.computed(element, Adapts::kUntyped);
  }
  const Value part = ops::index(context.settled(object), indices);
  return typing.adapts == Adapts::kUntyped ? context.derived(part, typing)
                                           : Context::tensor(part, typing.adapts);
}

[[noreturn]] void fail_to_index(Context& context, const Object& object) {
  fail(Code::kTypeMismatch, "cannot index ", context.describe(object), " in this way");
}

}  // namespace

std::optional<size_t> find_field(const Syntax& structure, const Name* name) {
  const auto fields = structure.members();
  if (name->member < fields.size() && fields[name->member]->pattern().name == name) {
    return name->member;
  }
  const auto found =
      std::ranges::find(fields, name, [](const Syntax* field) { return field->pattern().name; });
  return found == fields.end() ? std::nullopt : std::optional<size_t>(found - fields.begin());
}

size_t field_position(const Syntax& structure, const Name* name) {
  if (const std::optional<size_t> position = find_field(structure, name)) return *position;
  SpellingHint hint(name->text);
  for (const Syntax* field : structure.members()) hint.consider(field->pattern().text());
  throw_error(Code::kUndefinedName, cat('`', structure.text(), "` has no field `", name->text, '`'),
              hint.text());
}

Object select(Context& context, Object object, std::span<const Selector> path) {
  while (!path.empty()) {
    const Selector& selector = path[0];
    if (object.is_unknown() || std::ranges::any_of(selector.subscripts, &Object::holds_unknown))
      return kPoison;
    const bool one_of_sequence = object.is_sequence() && selector.subscripts.size() == 1;
    if (const std::optional<size_t> part = part_named(context, object, selector)) {
      object = object.items()[*part];
    } else if (object.holds_unknown()) {
      return kPoison;
    } else if (selector.field != nullptr) {
      object = property(context, object, selector.field->text);
    } else if (one_of_sequence && selector.subscripts[0].kind == Object::kRange &&
               !is_run_time(context, selector.subscripts[0].items()[0])) {
      object = sliced_sequence(context, object, selector.subscripts[0]);
    } else if (object.is_numeric() && (!one_of_sequence || object.is_number_list())) {
      object = indexed_tensor(context, object, path);
      continue;
    } else if (one_of_sequence) {
      object = pick(context, object.items(), selector.subscripts[0]);
    } else {
      fail_to_index(context, object);
    }
    path = path.subspan(1);
  }
  return object;
}

Object as_replacement(Context& context, const Object& old, const Object& value) {
  const bool is_single = old.kind == Object::kNumber || old.kind == Object::kTensor;
  if (!is_single || value.holds_unknown() || old.adapts != Adapts::kFixed) return value;
  if (!value.is_numeric())
    fail(Code::kTypeMismatch, "cannot assign ", context.describe(value), " to ",
         context.describe(old));
  const Value staged = context.adapted(is_float(value.dtype) ? pinned(value) : value, old.dtype);
  if (staged.dtype() != old.dtype) {
    throw_error(Code::kDTypeMismatch,
                cat("cannot assign ", context.describe(value), " to ", context.describe(old)),
                "convert it with `as`, or start a new variable with `let`");
  }
  const Shape shape = context.shape_of(old);
  if (value.kind == Object::kNumber && shape.empty() && !is_float(old.dtype))
    return context.typed_number(value, old.dtype);
  return Context::tensor(value.typing().adapts == Adapts::kUntyped ? prim::broadcast(staged, shape)
                                                                   : staged);
}

Object replace(Context& context, const Object& object, std::span<const Selector> path,
               const Object& value, FunctionRef<Object(const Object&)> rebuilt) {
  if (path.empty()) return as_replacement(context, object, value);
  if (object.is_unknown() || std::ranges::any_of(path[0].subscripts, &Object::holds_unknown))
    return kPoison;
  // A long list of numbers is a tensor, where a change does not copy it.
  const bool is_long = object.is_number_list() && std::ssize(object.items()) > kMaxRank;
  if (const std::optional<size_t> part =
          is_long ? std::nullopt : part_named(context, object, path[0])) {
    const std::span<Object> items = context.arena.copy(object.items());
    items[*part] = replace(context, items[*part], path.subspan(1), value, rebuilt);
    const Object changed = context.with_items(object, items);
    return changed.kind == Object::kRecord ? rebuilt(changed) : changed;
  }
  if (object.holds_unknown() || value.holds_unknown()) return kPoison;
  if (path[0].field != nullptr)
    fail(Code::kTypeMismatch, context.describe(object), " has no field `", path[0].field->text,
         "` to assign to");
  if (!object.is_numeric()) fail_to_index(context, object);

  Typing typing = object.typing();
  if (typing.adapts < Adapts::kIndex)
    typing = combine({typing.dtype, Adapts::kListed}, context.typing_of(value));
  const Value table = context.adapted(object, typing.dtype);
  const std::vector<ops::Index> indices = take_indices(context, path);
  const Object part = path.empty() ? value
                                   : replace(context, Context::tensor(ops::index(table, indices)),
                                             path, value, rebuilt);
  if (part.holds_unknown()) return kPoison;
  return Context::tensor(ops::index_set(table, indices, context.adapted(part, table.dtype())),
                         typing.adapts);
}

Dim length_of(Context& context, const Object& object) {
  if (object.is_sequence()) return std::ssize(object.items());
  if (object.kind != Object::kTensor || context.node(object).rank() == 0) {
    fail(Code::kTypeMismatch, "expected a tuple, a list or a tensor with rows, but this is ",
         context.describe(object));
  }
  return context.node(object).shape()[0];
}

Object item_at(Context& context, const Object& object, const Object& position) {
  const Selector selector{nullptr, {&position, 1}};
  return select(context, object, {&selector, 1});
}

}  // namespace mind::lang
