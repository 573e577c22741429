#include "lang/builtins/call.h"

#include "lang/stage/open_numbers.h"
#include "lang/stage/overflow.h"

namespace mind::lang {
namespace {

bool is_one_of(std::string_view name, std::string_view names) {
  while (true) {
    if (names.starts_with(name) && (names.size() == name.size() || names[name.size()] == '|'))
      return true;
    const size_t bar = names.find('|');
    if (bar == std::string_view::npos) return false;
    names.remove_prefix(bar + 1);
  }
}

std::string_view first_of(std::string_view names) { return names.substr(0, names.find('|')); }

}  // namespace

BuiltinCall::BuiltinCall(Interpreter& owner, const Builtin& builtin, std::span<const Object> bound,
                         List<Argument> arguments, const Expectation* expectation)
    : interpreter(owner),
      context(owner.context),
      builder(owner.context.builder),
      builtin_(builtin),
      signature_(builtin.op != nullptr ? ops::Signature(builtin.op->signature) : ops::Signature()),
      expectation_(expectation) {
  read_parameters();
  size_t next = 0;
  for (const Object& value : bound) place({value}, next);
  for (const Argument& argument : arguments) place(argument, next);
  for (size_t i = 0; i < count_; ++i) {
    if (!parameters_[i].optional && values_[i].kind == Object::kUnset)
      fail_arity(cat("needs the argument `", first_of(parameters_[i].names), '`'));
  }
}

void BuiltinCall::read_parameters() {
  for (std::string_view left = builtin_.parameters; !left.empty();) {
    const std::string_view word = ops::take_until(left, ' ');
    takes_rest_ |= word.back() == '.';
    if (word.back() != '.') add_parameter(word.substr(0, word.find('?')), word.back() == '?');
  }
  if (!builtin_.parameters.empty()) return;
  for (const ops::Parameter& parameter : signature_.all()) {
    takes_rest_ |= parameter.takes_rest;
    if (parameter.takes_rest) continue;
    add_parameter(parameter.names,
                  !parameter.fallback.empty() || parameter.type == ops::Type::kShape);
  }
}

void BuiltinCall::add_parameter(std::string_view names, bool optional) {
  MIND_CHECK(count_ < kMaxParameters);
  parameters_[count_++] = {names, optional};
  if (!takes_rest_) positional_count_ = count_;
}

size_t BuiltinCall::position_of(std::string_view parameter) const {
  size_t position = 0;
  while (position < count_ && !is_one_of(parameter, parameters_[position].names)) ++position;
  return position;
}

void BuiltinCall::place(const Argument& argument, size_t& next) {
  size_t position = argument.label != nullptr               ? position_of(argument.label->text)
                    : argument.value.kind == Object::kDType ? position_of("dtype")
                                                            : count_;
  if (position == count_ && argument.label == nullptr && next < positional_count_)
    position = next++;
  if (position < count_) {
    if (values_[position].kind != Object::kUnset)
      fail_arity(cat("is given `", first_of(parameters_[position].names), "` twice"));
    values_[position] = argument.value;
    parameters_[position].named = argument.label != nullptr;
    return;
  }
  // A function that `grad` or `vmap` made passes its named arguments on.
  if (takes_rest_ && (argument.label == nullptr || builtin_.parameters.ends_with("arguments...")))
    return rest_.push_back(argument);
  if (argument.label != nullptr && argument.label->text == "input" && count_ > 0)
    return place({argument.value}, next);
  fail_arity(argument.label != nullptr
                 ? cat("has no parameter `", argument.label->text, '`')
                 : cat("takes at most ", counted(positional_count_, "argument")));
}

void BuiltinCall::fail_arity(const std::string& problem) const {
  std::string names;
  for (size_t i = 0; i <= count_; ++i) {
    if (takes_rest_ && i == positional_count_) names += names.empty() ? "..." : ", ...";
    if (i < count_)
      names += cat(names.empty() ? "" : ", ", first_of(parameters_[i].names),
                   parameters_[i].optional ? "=" : "");
  }
  throw_error(Code::kArity, cat('`', name(), "` ", problem),
              cat("it is called as ", name(), '(', names, ')'));
}

void BuiltinCall::refuse(std::string_view parameter, std::string_view where) const {
  if (has(parameter) && context.language_version >= 2)
    fail(Code::kArity, '`', name(), "` takes no `", parameter, "` ", where);
}

void BuiltinCall::fail_argument(std::string_view parameter, std::string_view wanted,
                                Code code) const {
  const Object& value = (*this)[parameter];
  fail(code, name(), ": `", parameter, "` must be ", wanted, ", not ",
       value.kind == Object::kString ? quote(*value.text) : context.describe(value));
}

const Object& BuiltinCall::operator[](std::string_view parameter) const {
  const size_t position = position_of(parameter);
  MIND_CHECK(position < count_);
  return values_[position];
}

bool BuiltinCall::has(std::string_view parameter) const {
  const Object& value = (*this)[parameter];
  return value.kind != Object::kUnset && !value.is_unit();
}

std::vector<Object> BuiltinCall::rest_items() const {
  if (rest_.size() == 1 && rest_[0].value.is_sequence())
    return {rest_[0].value.items().begin(), rest_[0].value.items().end()};
  std::vector<Object> items;
  items.reserve(rest_.size());
  for (const Argument& argument : rest_) items.push_back(argument.value);
  return items;
}

bool BuiltinCall::is_left_out(std::string_view parameter) const {
  if (has(parameter)) return false;
  if (!parameters_[position_of(parameter)].optional) fail_argument(parameter, "a tensor");
  return true;
}

Value BuiltinCall::tensor(std::string_view parameter) const {
  return is_left_out(parameter) ? Value{} : context.settled((*this)[parameter]);
}

Value BuiltinCall::beside(std::string_view parameter, Value other) const {
  return is_left_out(parameter) ? Value{} : context.adapted((*this)[parameter], other.dtype());
}

Operand BuiltinCall::operand(std::string_view parameter, DType dtype) const {
  const Object& value = (*this)[parameter];
  if (value.is_open && value.adapts == Adapts::kUntyped && !is_float(value.dtype) &&
      stays_in(value, dtype))
    return value.extent();
  if (value.kind == Object::kNumber && value.symbolic) throw Undecided{};
  if (value.kind != Object::kNumber || value.adapts != Adapts::kUntyped)
    return context.adapted(value, dtype);
  if (is_float(dtype)) check_conversion(context, value, compute_dtype(dtype));
  return value.scalar();
}

Dim BuiltinCall::integer(std::string_view parameter, int64_t otherwise) const {
  if (!has(parameter)) return otherwise;
  const Object& value = (*this)[parameter];
  if (value.kind == Object::kNumber && value.dtype == DType::kI64) return value.extent();
  return context.integer(value, cat(name(), ": `", parameter, '`'));
}

Shape BuiltinCall::integers(std::string_view parameter) const {
  if (!has(parameter)) return {};
  const Object& value = (*this)[parameter];
  const bool cannot_fail =
      value.is_number_list() && value.compound->depth == 1 && is_integer(value.typing().dtype);
  return context.integers(value, cannot_fail ? "" : cat(name(), ": `", parameter, '`'));
}

int64_t BuiltinCall::axis(std::string_view parameter, int64_t otherwise) const {
  const Dims given = axes(parameter);
  if (given.size() > 1) fail_argument(parameter, "one integer");
  return given.empty() ? otherwise : given[0];
}

Dims BuiltinCall::axes(std::string_view parameter) const {
  const Object& value = (*this)[parameter];
  if (value.symbolic ||
      (value.is_sequence() && std::ranges::any_of(value.items(), &Object::symbolic)))
    throw Undecided{};
  return value.kind == Object::kNumber ? Shape{integer(parameter)} : integers(parameter);
}

bool BuiltinCall::flag(std::string_view parameter, bool otherwise) const {
  if (!has(parameter)) return otherwise;
  const Object& value = (*this)[parameter];
  if (!value.is_numeric() || value.typing().dtype != DType::kBool)
    fail_argument(parameter, "true or false");
  const Object known = value.kind == Object::kNumber
                           ? value
                           : context.constant(value, cat(name(), ": `", parameter, '`'));
  if (known.symbolic) throw Undecided{};
  return known.bits != 0;
}

std::string_view BuiltinCall::text(std::string_view parameter, std::string_view otherwise) const {
  if (!has(parameter)) return otherwise;
  if ((*this)[parameter].kind != Object::kString) fail_argument(parameter, "a string");
  return *(*this)[parameter].text;
}

DType BuiltinCall::dtype(DType otherwise) const {
  if (!has("dtype"))
    return expectation_ != nullptr ? expectation_->dtype.value_or(otherwise) : otherwise;
  const Object& value = (*this)["dtype"];
  if (value.kind == Object::kDType) return value.dtype;
  const std::optional<DType> named =
      value.kind == Object::kString ? dtype_from_spelling(*value.text) : std::nullopt;
  if (!named) fail_argument("dtype", "a dtype such as f32");
  return *named;
}

Shape BuiltinCall::shape(std::string_view parameter) const {
  if ((*this)[parameter].kind == Object::kUnset) {
    if (expectation_ != nullptr && expectation_->shape) return *expectation_->shape;
    fail_arity(cat("needs the argument `", parameter, '`'));
  }
  Shape extents = integers(parameter);
  // zeros(2, 3)
  for (const Argument& argument : rest_)
    extents.push_back(context.integer(argument.value, "a dimension"));
  return extents;
}

Value BuiltinCall::random_key() const {
  if (!has("seed")) return interpreter.next_random_key();
  const Object& seed = (*this)["seed"];
  if (!seed.is_numeric() || !is_integer(seed.typing().dtype) || !context.shape_of(seed).empty())
    fail_argument("seed", "an integer");
  return context.held(seed);
}

std::pair<Values, Typing> in_one_dtype(BuiltinCall& call, std::span<const Object> parts) {
  if (parts.empty()) fail(Code::kArity, '`', call.name(), "` needs at least one tensor");
  Typing typing;
  for (const Object& part : parts) typing = combine(typing, call.context.typing_of(part));
  Values values;
  for (const Object& part : parts) values.push_back(call.context.adapted(part, typing.dtype));
  return {values, typing};
}

Object call_builtin(Interpreter& interpreter, const Object& callee, List<Argument> arguments,
                    const Expectation* expectation) {
  const Builtin& builtin = *callee.compound->builtin;
  BuiltinCall call(interpreter, builtin, callee.items(), arguments, expectation);
  const auto is_unknown = [](const Argument& argument) { return argument.value.holds_unknown(); };
  if (callee.holds_unknown() || std::ranges::any_of(arguments, is_unknown)) return kPoison;
  return builtin.stage(call);
}

}  // namespace mind::lang
