#include "lang/stage/context.h"

#include <cmath>

#include "ir/evaluation_cost.h"
#include "lang/limits.h"
#include "lang/report.h"
#include "lang/stage/open_numbers.h"
#include "lang/stage/overflow.h"
#include "lang/syntax/number_literal.h"
#include "ops/shape.h"

namespace mind::lang {
namespace {

constexpr size_t kMostItemsDescribed = 6;

[[noreturn]] void fail_to_adapt(const std::string& what, DType dtype) {
  throw_error(Code::kDTypeMismatch, cat("cannot use ", what, " as ", dtype),
              "convert with `as`, as in `x as f32`");
}

}  // namespace

Object Context::typed(Scalar value, bool symbolic) {
  return is_float(value.dtype) ? tensor(prim::literal(builder, value))
                               : Object::number(value, Adapts::kFixed, symbolic);
}

Object Context::computed(Value value, Adapts adapts) {
  Object object = tensor(value, adapts);
  if (language_version >= 2 && adapts < Adapts::kIndex && value.dtype() == DType::kI64)
    object.is_wide = ranges.needs_64_bits(value);
  return object;
}

Object Context::derived(Value value, Typing operands) {
  if (language_version < 2 || operands.adapts >= Adapts::kIndex || value.dtype() != DType::kI64)
    return tensor(value);
  return value.node().is_constant ? tensor(value, Adapts::kListed)
                                  : computed(value, Adapts::kListed);
}

Object Context::of_literals(DType dtype, std::function<Value(DType)> make) {
  Value value;
  try {
    value = make(dtype);
  } catch (const Error& error) {
    // A literal that is too large for an f32 may yet meet an f64.
    if (dtype != DType::kF32 || error.code != Code::kDTypeMismatch) throw;
    value = make(DType::kF64);
  }
  literal_makers_.emplace(value.id(), std::move(make));
  return tensor(value, Adapts::kListed);
}

Object Context::string(std::string_view text) {
  if (text.size() > kMaxStringBytes)
    fail(Code::kLimit, "a string is longer than ", kMaxStringBytes, " bytes");
  value_bytes += std::ssize(text);
  Object object{Object::kString};
  object.text = new (arena.allocate<std::string_view>(1))
      std::string_view(arena.copy(std::span(text)).data(), text.size());
  return object;
}

Object Context::shape(const Shape& extents) {
  const std::span<Object> items = new_items(extents.size());
  std::ranges::transform(extents, items.begin(),
                         [](Dim value) { return Object::of_extent(value); });
  return compound(Object::kList, {.items = items, .is_shape = true});
}

Object Context::compound(Object::Kind kind, Compound parts) {
  value_bytes += static_cast<int64_t>(sizeof parts + parts.items.size_bytes());
  for (const Object& item : parts.items) {
    const bool nested = item.kind >= Object::kTuple;
    parts.holds_unknown |= item.holds_unknown();
    parts.holds_open |= nested ? item.compound->holds_open : item.is_open;
    parts.is_numeric &= item.is_numeric();
    parts.only_numbers &= item.kind == Object::kNumber || item.is_number_list();
    if (item.is_numeric()) parts.typing = combine(parts.typing, item.typing());
    parts.depth = std::max(parts.depth, nested ? item.compound->depth + 1 : 1);
    parts.leaf_count += nested ? item.compound->leaf_count + 1 : 1;
  }
  if (parts.depth > kMaxValueNesting)
    fail(Code::kLimit, "tuples, lists and structs nest over ", kMaxValueNesting, " deep");
  if (parts.leaf_count > kMaxValueLeaves)
    fail(Code::kLimit, "a tuple, list or struct has over ", kMaxValueLeaves, " parts");
  if (parts.items.empty()) parts.typing.dtype = DType::kF32;
  return Object::of(kind, new (arena.allocate<Compound>(1)) Compound(parts));
}

Object Context::with_items(const Object& model, std::span<const Object> items) {
  const Compound& old = *model.compound;
  return compound(model.kind, {items, old.syntax, old.frame, old.builtin, old.is_shape});
}

Object Context::map_leaves(const Object& object, FunctionRef<Object(const Object&)> change) {
  return zip_leaves(object, object,
                    [&](const Object& leaf, const Object&) { return change(leaf); });
}

Object Context::zip_leaves(const Object& a, const Object& b,
                           FunctionRef<Object(const Object&, const Object&)> change) {
  const bool alike = a.has_parts() && a.kind == b.kind && !a.is_number_list() &&
                     a.compound->syntax == b.compound->syntax &&
                     a.items().size() == b.items().size();
  if (!alike) return change(a, b);
  const std::span<Object> items = new_items(a.items().size());
  for (size_t i = 0; i < items.size(); ++i)
    items[i] = zip_leaves(a.items()[i], b.items()[i], change);
  return with_items(a, items);
}

Typing Context::typing_of(const Object& object) {
  if (object.holds_unknown()) throw Undecided{};
  if (!object.is_numeric())
    fail(Code::kTypeMismatch, "expected a number or a tensor, but this is ", describe(object));
  return object.typing();
}

Shape Context::shape_of(const Object& object) {
  typing_of(object);
  if (object.kind != Object::kList)
    return object.kind == Object::kTensor ? node(object).shape() : Shape{};
  if (object.items().empty()) return {0};
  value_bytes += 4 * std::ssize(object.items());
  const Shape first = shape_of(object.items()[0]);
  for (const Object& item : object.items().subspan(1)) {
    if (item.kind == Object::kNumber && first.empty()) continue;
    const Shape other = shape_of(item);
    if (!must_equal(other, first)) {
      throw_error(Code::kRaggedLiteral,
                  cat("the rows of this list have different shapes: ", first, " and ", other),
                  "a tuple, `(a, b)`, can hold things of different shapes");
    }
  }
  return first.inserted(0, std::ssize(object.items()));
}

bool Context::is_rectangular(const Object& list) {
  return std::ranges::all_of(list.items(), [&](const Object& item) {
    return (item.kind != Object::kList || is_rectangular(item)) &&
           shape_of(item) == shape_of(list.items()[0]);
  });
}

Scalar Context::adapted_number(const Object& number, DType dtype) {
  const Scalar value = number.scalar();
  if (number.adapts == Adapts::kFixed) return value;
  if (dtype == DType::kBool || (is_float(value.dtype) && !is_float(dtype)))
    fail_to_adapt(describe(number), dtype);
  if (is_integer(dtype) && !number.symbolic && !fits(value.as<int64_t>(), dtype)) {
    fail(Code::kDTypeMismatch, value, " does not fit in ", dtype);
  }
  has_integers_near_the_limit |= dtype == DType::kI64 && std::abs(value.as<double>()) >= 0x1p62;
  if (is_float(dtype)) check_conversion(*this, number, dtype);
  return value.cast(dtype);
}

Object Context::typed_number(const Object& number, DType dtype) {
  const DType own = number.adapts == Adapts::kFixed ? number.dtype : dtype;
  if (!number.is_open || is_float(number.dtype) || !stays_in(number, own))
    return typed(adapted_number(pinned(number), dtype), number.symbolic);
  return is_float(own) ? tensor(staged_open(builder, number, own))
                       : Object::of_extent(number.extent(), own, Adapts::kFixed);
}

Value Context::list_tensor(const Object& list, DType dtype) {
  const Compound& parts = *list.compound;
  if (parts.typing.adapts == Adapts::kFixed) dtype = parts.typing.dtype;
  if (parts.staged != kNoNode && !builder.is_retired(parts.staged) &&
      builder.graph()[parts.staged].dtype() == dtype) {
    return {builder, parts.staged};
  }
  const Shape extents = shape_of(list);
  if (!parts.only_numbers || parts.holds_open) {
    Values rows;
    for (const Object& item : parts.items) rows.push_back(adapted(item, dtype));
    return ops::stack(rows);
  }
  const Tensor elements({dtype, extents});
  int64_t next = 0;
  const auto fill = [&](const auto& self, const Object& object) -> void {
    if (object.kind == Object::kList) {
      for (const Object& item : object.items()) self(self, item);
      return;
    }
    const Scalar value = adapted_number(object, dtype);
    if (value.dtype != dtype)
      fail(Code::kDTypeMismatch, "this list holds both ", dtype, " and ", value.dtype);
    elements.set(next++, value);
  };
  fill(fill, list);
  const Value staged = prim::constant(builder, elements);
  parts.staged = staged.id();
  return staged;
}

Value Context::adapted(const Object& object, DType dtype) {
  if (object.kind == Object::kNumber) {
    const DType own = object.adapts == Adapts::kFixed ? object.dtype : dtype;
    return object.is_open && stays_in(object, own)
               ? staged_open(builder, object, own)
               : prim::literal(builder, adapted_number(object, dtype));
  }
  if (object.kind != Object::kTensor) {
    typing_of(object);
    return list_tensor(object, dtype);
  }
  const Value value = node(object);
  if (object.adapts == Adapts::kFixed || (object.adapts == Adapts::kIndex && !is_integer(dtype)))
    return value;
  if (dtype == DType::kBool || (is_float(object.dtype) && !is_float(dtype)))
    fail_to_adapt(describe(object), dtype);
  if (object.adapts == Adapts::kListed && object.dtype != dtype) {
    const auto maker = literal_makers_.find(object.node);
    if (maker != literal_makers_.end()) return maker->second(dtype);
  }
  return is_integer(dtype) ? narrowed(*this, value, dtype) : prim::cast(value, dtype);
}

Value Context::held(const Object& object, Typing typing) {
  if (typing.adapts != Adapts::kUntyped) return adapted(object, typing.dtype);
  return adapted(object, is_float(typing.dtype) ? DType::kF64 : DType::kI64);
}

Value Context::converted(const Object& object, DType dtype) {
  if (object.is_open && stays_in(object, dtype)) return staged_open(builder, object, dtype);
  check_conversion(*this, object, dtype);
  if (object.kind == Object::kNumber) return prim::literal(builder, object.scalar().cast(dtype));
  Typing typing = typing_of(object);
  if (typing.adapts == Adapts::kListed) {
    if (is_float(dtype)) return adapted(object, dtype);
    typing.adapts = Adapts::kUntyped;
  }
  return prim::cast(held(object, typing), dtype);
}

std::optional<Object> Context::known_from_extents(const Object& object) {
  const Adapts adapts = object.adapts == Adapts::kUntyped ? Adapts::kUntyped : Adapts::kFixed;
  const auto none = [](Value /*part*/) { return std::optional<std::vector<Dim>>(); };
  const auto extents = is_float(object.dtype) ? std::nullopt : extents_.force(node(object), none);
  if (extents) {
    Object number = Object::of_extent(extents->front(), object.dtype, adapts);
    number.symbolic = is_guessing();
    return number;
  }
  if (!is_guessing()) return std::nullopt;
  if (!is_integer(object.dtype)) return Object::number(Scalar::of(object.dtype, 1), adapts, true);
  return Object::of_extent(
      builder.symbols->add_symbol("_", Knowledge::kOpen, Symbols::generic_hint(0)), object.dtype,
      adapts);
}

std::optional<Object> Context::known(const Object& object) {
  if (object.kind == Object::kNumber) return object;
  if (object.kind != Object::kTensor) return std::nullopt;
  const Value value = node(object);
  if (!value.node().is_constant || value.count() != 1) return std::nullopt;
  if (value.node().is_symbolic) {
    if (const std::optional<Object> number = known_from_extents(object)) return number;
  }
  if (value.node().op != Op::kLiteral) {
    if (evaluation_work_ > kMaxEvaluationWork) return std::nullopt;
    const int64_t cost = evaluation_cost(value);
    evaluation_work_ += cost;
    if (cost > kMaxEvaluationWork) return std::nullopt;
  }
  const std::optional<Tensor> result = try_evaluate(value, evaluator);
  if (!result) return std::nullopt;
  return Object::number(result->at(0),
                        object.adapts == Adapts::kUntyped ? Adapts::kUntyped : Adapts::kFixed,
                        is_guessing());
}

void Context::ask_for_constant(Value value) {
  if (scalar_inputs.empty()) return;
  NeedsConstantInputs needs;
  for (const NodeId id : sources_of(value)) {
    const Op op = builder.graph()[id].op;
    if (op == Op::kLoop) return;
    if (op != Op::kParam) continue;
    const auto input = std::ranges::find(scalar_inputs, id, &std::pair<NodeId, size_t>::first);
    if (input == scalar_inputs.end()) return;
    needs.inputs.push_back(input->second);
  }
  if (!needs.inputs.empty()) throw std::move(needs);
}

Object Context::constant(const Object& object, std::string_view what) {
  if (const std::optional<Object> number = known(object)) return *number;
  if (object.holds_unknown()) throw Undecided{};
  if (object.kind != Object::kTensor || node(object).count() != 1) {
    fail(Code::kTypeMismatch, what, " must be one number, not ", describe(object));
  }
  if (node(object).node().is_constant) {
    if (is_guessing()) throw Undecided{};
    fail(Code::kLimit, what, " takes too much tensor arithmetic to work out at compile time");
  }
  ask_for_constant(node(object));
  throw_error(
      Code::kNotConstant, cat(what, " must be known at compile time"),
      "it can depend on constants, dimensions and the entry's integer parameters, but not on "
      "a tensor input's values, or on what a loop changes");
}

Dim Context::integer(const Object& object, std::string_view what) {
  if ((object.kind == Object::kNumber || object.kind == Object::kTensor) &&
      !is_integer(object.dtype)) {
    fail(Code::kTypeMismatch, what, " must be an integer, not ", describe(object));
  }
  const Object number = constant(object, what);
  return is_float(number.dtype) ? Dim(number.scalar().as<int64_t>()) : number.extent();
}

Shape Context::integers(const Object& object, std::string_view what) {
  Shape dims;
  if (object.is_sequence()) {
    for (const Object& item : object.items()) dims.push_back(integer(item, what));
  } else if (object.kind == Object::kTensor && node(object).rank() == 1) {
    for (int64_t i = 0; i < node(object).count(); ++i) {
      dims.push_back(integer(tensor(prim::slice(node(object), {i}, {1}, {1})), what));
    }
  } else {
    dims.push_back(integer(object, what));
  }
  return dims;
}

std::string Context::describe(const Object& object) {
  switch (object.kind) {
    case Object::kNumber:
      if (object.adapts == Adapts::kFixed) return cat(object.dtype);
      if (object.is_open)
        return is_float(object.dtype) ? "a float" : cat("the integer ", object.extent());
      return cat(is_float(object.dtype) ? "the float " : "the integer ", object.scalar());
    case Object::kTensor:
      if (object.adapts == Adapts::kUntyped)
        return is_float(object.dtype) ? "a float" : "an integer";
      return node(object).rank() == 0 ? cat(object.dtype) : cat(node(object).type());
    case Object::kString: return "a string";
    case Object::kDType: return cat("the dtype ", object.dtype);
    case Object::kRecord: return cat("a `", object.compound->syntax->text(), '`');
    case Object::kRange: return "a range";
    case Object::kFunction:
    case Object::kBuiltin: return "a function";
    case Object::kType: return cat("the type `", object.compound->syntax->text(), '`');
    case Object::kList:
      if (object.is_numeric() && is_rectangular(object))
        return cat(TensorType{object.typing().dtype, shape_of(object)});
      return cat("a list of ", counted(object.items().size(), "item"));
    case Object::kTuple: break;
    default: return "_";
  }
  if (object.is_unit()) return "unit";
  if (object.compound->leaf_count > int64_t{kMostItemsDescribed})
    return cat("a tuple of ", counted(object.items().size(), "item"));
  std::string text;
  for (const Object& item : object.items()) text += cat(text.empty() ? "(" : ", ", describe(item));
  return text + ')';
}

}  // namespace mind::lang
