// Matching a value with an annotation. That checks it, gives a literal its dtype and shape, and
// gives each symbol in the annotation its value.
#include "lang/stage/arithmetic.h"
#include "lang/stage/interpreter.h"

namespace mind::lang {

bool Interpreter::has_unset_name(const Syntax& node) {
  stack_.check();
  if (node.kind == Syntax::kVariable) return slot_of(node).value.kind == Object::kUnset;
  return node.kind == Syntax::kBinary &&
         (has_unset_name(*node.child(0)) || has_unset_name(*node.child(1)));
}

void Interpreter::set_symbols(const Syntax* type, const Object& value, bool only_unset) {
  // A definition inside a dimension has a frame of its own.
  if (type == nullptr || type->kind == Syntax::kFunction || type->is_item()) return;
  stack_.check();
  if (type->kind == Syntax::kVariable) {
    Object& held = slot_of(*type).value;
    if (only_unset ? held.kind == Object::kUnset : type->has(Syntax::kSymbol)) held = value;
  }
  for (const Syntax* child : type->children) set_symbols(child, value, only_unset);
}

// None for a dimension that is free, or that nothing has decided yet.
std::optional<Dim> Interpreter::extent_of(const Syntax* dimension) {
  if (dimension == nullptr || has_unset_name(*dimension)) return std::nullopt;
  if (dimension->kind == Syntax::kNumber)
    return context.integer(Object::number(dimension->value), "a dimension");
  const Scoped operation(current_, current_);
  const Scoped running(frame_->slots[kExitSlot].value, exit_code(kRunning));
  const Object value = evaluate(*dimension);
  // In `let y: Tensor<f32, [batch, 10]>`, `batch` may well be the name of a tensor.
  if (value.is_unknown() || (dimension->kind == Syntax::kVariable && !context.is_scalar(value)))
    return std::nullopt;
  return context.integer(value, "a dimension");
}

std::optional<Shape> Interpreter::shape_of(const Syntax& tensor_type) {
  Shape shape;
  for (const Syntax* dimension : tensor_type.children.subspan(1)) {
    const std::optional<Dim> extent = extent_of(dimension);
    if (!extent) return std::nullopt;
    shape.push_back(*extent);
  }
  return shape;
}

bool Interpreter::match_extent(const Syntax* dimension, Dim extent) {
  if (dimension == nullptr) return true;
  if (!has_unset_name(*dimension)) return must_equal(extent_of(dimension).value_or(extent), extent);
  if (dimension->kind == Syntax::kVariable) {
    slot_of(*dimension).value = Object::of_extent(extent);
  } else {
    skipped_extent_ = true;
  }
  return true;
}

// None for a generic dtype that nothing has decided yet.
std::optional<DType> Interpreter::dtype_of(const Syntax& node) {
  if (node.kind == Syntax::kDType) return node.value.dtype;
  if (node.kind == Syntax::kTensorType && node.children.size() == 1)
    return dtype_of(*node.child(0));
  if (node.kind == Syntax::kUnknown) throw Undecided{};
  if (node.kind != Syntax::kVariable)
    fail(Code::kTypeMismatch, "expected a dtype, but this is ", describe_type(node));
  stack_.check();
  const Object named = slot_of(node).value;
  if (named.kind == Object::kUnset) return std::nullopt;
  if (named.is_unknown()) throw Undecided{};
  if (named.kind == Object::kDType) return named.dtype;
  if (named.kind != Object::kType || named.compound->syntax->kind != Syntax::kAlias) {
    fail(Code::kTypeMismatch, "expected a dtype, but `", node.text(), "` is ",
         context.describe(named));
  }
  const Scoped frame(frame_, new_frame(*named.compound->syntax, named.compound->frame));
  return dtype_of(*named.compound->syntax->type());
}

Object Interpreter::cast_expression(const Syntax& node) {
  const Object value = evaluate(*node.child(0));
  const Syntax& type = *node.type();
  const bool has_shape = type.kind == Syntax::kTensorType && type.children.size() > 1;
  const std::optional<DType> dtype = dtype_of(has_shape ? *type.child(0) : type);
  if (!dtype) fail(Code::kCannotInfer, "nothing decides the dtype ", describe_type(type));
  at(node);
  const Object converted = cast(context, value, *dtype);
  return has_shape ? conform(converted, type, {Subject::kValue}) : converted;
}

std::string Interpreter::describe_type(const Syntax& type) {
  stack_.check();
  const auto listed = [&](std::span<Syntax* const> parts) {
    std::string text;
    for (const Syntax* part : parts)
      text += cat(text.empty() ? "" : ", ", part ? describe_type(*part) : "_");
    return text;
  };
  switch (type.kind) {
    case Syntax::kDType: return cat(type.value.dtype);
    case Syntax::kNumber: return cat(type.value);
    case Syntax::kVariable: return std::string(type.text());
    case Syntax::kBinary:
      return cat(describe_type(*type.child(0)), ' ', spelling_of(type.op), ' ',
                 describe_type(*type.child(1)));
    case Syntax::kStringType: return "a string";
    case Syntax::kTuple:
      return type.children.empty() ? "unit" : cat('(', listed(type.children), ')');
    case Syntax::kRepeat:
      return cat('[', describe_type(*type.child(0)), "; ", listed(type.children.subspan(1)), ']');
    case Syntax::kTensorType:
      return describe_type(*type.child(0)) +
             (type.children.size() == 1 ? "" : cat('[', listed(type.children.subspan(1)), ']'));
    default: return "_";
  }
}

void Interpreter::fail_to_conform(Code code, const Object& value, const Syntax& type,
                                  const Subject& subject, std::string hint) {
  const auto quoted = [](const Syntax* node, std::string_view otherwise) {
    return node != nullptr && node->name != nullptr ? cat('`', node->text(), '`')
                                                    : std::string(otherwise);
  };
  std::string what = quoted(subject.name, "the value");
  if (subject.role == Subject::kParameter) what = cat("argument ", quoted(subject.name, "(...)"));
  if (subject.role == Subject::kField) what = cat("field ", what);
  if (subject.role == Subject::kResult) what = "the result";
  if (subject.owner != nullptr) what += cat(" of ", quoted(subject.owner, "the closure"));
  if (subject.role == Subject::kResult && value.is_unit())
    hint = "end the function with its result, and put no `;` after that";
  throw_error(code,
              cat(what, " should be ", describe_type(type), ", but is ", context.describe(value)),
              std::move(hint));
}

Object Interpreter::conform_tensor(const Object& value, const Syntax& type,
                                   const Subject& subject) {
  if (!value.is_numeric()) fail_to_conform(Code::kTypeMismatch, value, type, subject);
  const Typing typing = value.typing();
  const Syntax& written_dtype = *type.child(0);
  std::optional<DType> dtype = dtype_of(written_dtype);
  // `x<[2, 3]>` on a bound name says nothing of the dtype.
  if (!dtype || (subject.role == Subject::kValue && written_dtype.kind == Syntax::kDType &&
                 written_dtype.name == nullptr)) {
    if (!dtype && written_dtype.kind == Syntax::kVariable)
      slot_of(written_dtype).value = {Object::kDType, typing.dtype};
    dtype = typing.dtype;
  }
  const bool converts = typing.adapts == Adapts::kIndex
                            ? is_integer(*dtype)
                            : typing.adapts != Adapts::kFixed && *dtype != DType::kBool &&
                                  (is_float(*dtype) || !is_float(typing.dtype) ||
                                   is_surely_empty(context.shape_of(value)));
  if (typing.dtype != *dtype && !converts) {
    fail_to_conform(Code::kDTypeMismatch, value, type, subject,
                    cat("convert it with `as ", *dtype, '`'));
  }
  const auto dimensions = type.children.subspan(1);
  if (value.kind == Object::kNumber && dimensions.empty())
    return context.typed_number(value, *dtype);
  const Value tensor = context.adapted(value, *dtype);
  const bool may_fill = subject.role == Subject::kVariable || value.kind == Object::kNumber ||
                        typing.adapts == Adapts::kUntyped;
  if (tensor.rank() == 0 && !dimensions.empty() && may_fill) {
    const std::optional<Shape> shape = shape_of(type);
    if (shape) return Context::tensor(prim::broadcast(tensor, *shape));
    if (saw_undecided_ || checking_uncalled_ || !report_.empty()) throw Undecided{};
    fail(Code::kCannotInfer, "a scalar cannot fill ", describe_type(type),
         ", because nothing decides its shape");
  }
  if (tensor.rank() != std::ssize(dimensions)) fail_to_conform(Code::kRank, value, type, subject);
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const Syntax* dimension = dimensions[axis];
    if (match_extent(dimension, tensor.shape()[axis])) continue;
    const std::string written = describe_type(*dimension);
    std::string hint = cat('`', written, "` is ", extent_of(dimension).value_or(0), " here");
    fail_to_conform(
        Code::kDimension, value, type, subject,
        dimension->kind == Syntax::kNumber || context.is_guessing() ? "" : std::move(hint));
  }
  return Context::tensor(tensor);
}

// `[item; count]`
Object Interpreter::conform_array(const Object& value, const Syntax& type, const Subject& subject) {
  if (!value.is_sequence() && context.shape_of(value).empty())
    fail_to_conform(Code::kTypeMismatch, value, type, subject);
  if (!match_extent(type.child(1), length_of(context, value)))
    fail_to_conform(Code::kDimension, value, type, subject);
  if (value.is_sequence()) {
    const std::span<Object> items = context.new_items(value.items().size());
    std::ranges::transform(value.items(), items.begin(), [&](const Object& item) {
      return conform(item, *type.child(0), subject);
    });
    const Object list = context.with_items(value, items);
    return list.is_numeric() && !list.is_number_list() && context.is_rectangular(list)
               ? Context::tensor(context.settled(list))
               : list;
  }
  const Value tensor = context.node(value);
  const Value row =
      prim::broadcast(prim::literal(context.builder, {tensor.dtype()}), tensor.shape().from(1));
  const Object conformed = conform(Context::tensor(row, value.adapts), *type.child(0), subject);
  return conformed.is_numeric() ? Context::tensor(context.adapted(value, conformed.typing().dtype))
                                : conformed;
}

Object Interpreter::conform_named(const Object& value, const Syntax& type, const Subject& subject) {
  Object& named = slot_of(type).value;
  if (named.is_unknown()) return kPoison;
  if (named.kind == Object::kUnset || named.kind == Object::kDType) {
    // A generic type: tensors must agree in dtype, and anything else passes.
    if (!value.is_numeric() ||
        (named.kind == Object::kUnset && value.typing().adapts != Adapts::kFixed))
      return value;
    if (named.kind == Object::kUnset) named = {Object::kDType, value.typing().dtype};
    const Value tensor = context.adapted(value, named.dtype);
    if (tensor.dtype() != named.dtype) fail_to_conform(Code::kDTypeMismatch, value, type, subject);
    return Context::tensor(tensor);
  }
  if (named.kind != Object::kType) fail(Code::kTypeMismatch, '`', type.text(), "` is not a type");
  const Syntax& definition = *named.compound->syntax;
  if (definition.kind == Syntax::kStruct) {
    if (value.kind == Object::kRecord && value.compound->syntax == &definition) return value;
    fail_to_conform(Code::kTypeMismatch, value, type, subject);
  }
  int& active = definitions_[definition.frame.id].active_calls;
  if (active > 0) fail(Code::kTypeMismatch, "the type `", type.text(), "` contains itself");
  const Scoped entered(active, 1);
  const Scoped frame(frame_, new_frame(definition, named.compound->frame));
  return conform(value, *definition.type(), subject);
}

Object Interpreter::conform(const Object& value, const Syntax& type, const Subject& subject) {
  stack_.check();
  if (value.is_unknown()) return value;
  switch (type.kind) {
    case Syntax::kTensorType:
      return value.holds_unknown() ? kPoison : conform_tensor(value, type, subject);
    case Syntax::kRepeat: return conform_array(value, type, subject);
    case Syntax::kVariable: return conform_named(value, type, subject);
    case Syntax::kUnknown: return kPoison;
    case Syntax::kStringType:
      if (value.kind != Object::kString) fail_to_conform(Code::kTypeMismatch, value, type, subject);
      return value;
    case Syntax::kTuple: break;
    default: return value;
  }
  if (!value.is_sequence() || value.items().size() != type.children.size())
    fail_to_conform(Code::kTypeMismatch, value, type, subject);
  const std::span<Object> items = context.new_items(type.children.size());
  for (size_t i = 0; i < items.size(); ++i)
    items[i] = conform(value.items()[i], *type.child(i), subject);
  return context.compound(Object::kTuple, {items});
}

}  // namespace mind::lang
