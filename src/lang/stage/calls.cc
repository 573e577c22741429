#include "lang/builtins/call.h"
#include "lang/limits.h"
#include "lang/loader.h"
#include "lang/stage/arithmetic.h"
#include "lang/stage/interpreter.h"
#include "ops/random.h"

namespace mind::lang {
namespace {

// Keeps the keys of unseeded calls apart from the small seeds that people choose.
constexpr uint64_t kUnseededKeys = uint64_t{0x6d696e64} << 32;

std::string title_of(const Syntax& definition) {
  return definition.name ? cat('`', definition.text(), '`') : "the closure";
}

}  // namespace

std::span<Argument> Interpreter::evaluate_arguments(std::span<Syntax* const> nodes) {
  const auto arguments = context.new_items<Argument>(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    const bool labeled = nodes[i]->kind == Syntax::kLabeled;
    arguments[i] = {evaluate(labeled ? *nodes[i]->child(0) : *nodes[i]),
                    labeled ? nodes[i]->name : nullptr, nodes[i]};
  }
  return arguments;
}

// A tensor's method is the builtin if there is one. A struct's is a field, or the user's function.
Object Interpreter::method_of(const Syntax& node, std::span<Argument>& arguments) {
  const Object receiver = arguments[0].value;
  if (receiver.is_unknown()) return kPoison;
  if (receiver.kind == Object::kRecord) {
    const std::optional<size_t> field = find_field(*receiver.compound->syntax, node.name);
    if (field &&
        (receiver.items()[*field].is_callable() || receiver.items()[*field].is_unknown())) {
      arguments = arguments.subspan(1);
      return receiver.items()[*field];
    }
  }
  if (node.child(0) != nullptr && (node.builtin == nullptr || receiver.kind == Object::kRecord))
    return evaluate(*node.child(0));
  if (node.builtin != nullptr) return context.compound(Object::kBuiltin, {.builtin = node.builtin});
  SpellingHint hint(node.text());
  for_each_builtin([&](const Builtin& builtin) { hint.consider(builtin.name); });
  throw_error(Code::kUndefinedName, cat("there is no method or function `", node.text(), '`'),
              hint.text());
}

Object Interpreter::call_expression(const Syntax& node, const Expectation* expectation) {
  Object callee;
  if (node.kind == Syntax::kCall) {
    const Syntax& written = *node.child(0);
    callee = evaluate(written);
    const bool hides_function = written.kind == Syntax::kVariable && !written.children.empty();
    if (hides_function && !callee.is_callable() && !callee.is_unknown())
      callee = evaluate(*written.child(0));
  }
  std::span<Argument> arguments = evaluate_arguments(node.children.subspan(1));
  if (node.kind == Syntax::kMethodCall) callee = method_of(node, arguments);
  return unless_left(node, [&] {
    at(node);
    return call(callee, arguments, expectation);
  });
}

Object Interpreter::call(const Object& callee, List<Argument> arguments,
                         const Expectation* expectation) {
  stack_.check();
  switch (callee.kind) {
    case Object::kFunction: return call_function(callee, arguments);
    case Object::kBuiltin: return call_builtin(*this, callee, arguments, expectation);
    case Object::kDType:
      if (arguments.size() != 1)
        fail(Code::kArity, '`', callee.dtype, "` takes 1 argument, but is given ",
             arguments.size());
      return cast(context, arguments[0].value, callee.dtype);
    case Object::kType:
      if (callee.compound->syntax->kind != Syntax::kStruct) break;
      return make_record(callee, in_order(*callee.compound->syntax, arguments));
    default: break;
  }
  if (callee.is_unknown()) return kPoison;
  fail(Code::kTypeMismatch, "cannot call ", context.describe(callee));
}

// One argument for each parameter or field. One that is left to its default is unset.
std::span<Argument> Interpreter::in_order(const Syntax& definition, List<Argument> arguments) {
  const auto members = definition.members();
  const bool is_struct = definition.kind == Syntax::kStruct;
  const auto fail_count = [&](const std::string& detail) {
    fail(Code::kArity, title_of(definition), is_struct ? " has " : " takes ",
         counted(members.size(), is_struct ? "field" : "argument"), ", but is given ",
         arguments.size(), detail);
  };
  const auto ordered = context.new_items<Argument>(members.size());
  std::uninitialized_fill(ordered.begin(), ordered.end(), Argument{});
  size_t next = 0;
  for (const Argument& argument : arguments) {
    size_t position = argument.label == nullptr ? next++
                      : is_struct               ? field_position(definition, argument.label)
                                  : find_field(definition, argument.label).value_or(members.size());
    if (position >= members.size() && argument.label != nullptr) {
      fail(Code::kArity, title_of(definition), " has no parameter `", argument.label->text, '`');
    }
    if (position >= members.size()) fail_count("");
    if (ordered[position].value.kind != Object::kUnset) {
      fail(is_struct ? Code::kDuplicateName : Code::kArity, '`',
           members[position]->pattern().text(), "` is given twice");
    }
    ordered[position] = argument;
  }
  for (size_t i = 0; i < members.size(); ++i) {
    if (ordered[i].value.kind != Object::kUnset || members[i]->body() != nullptr) continue;
    fail_count(members[i]->pattern().name ? cat(": `", members[i]->pattern().text(), "` is missing")
                                          : "");
  }
  return ordered;
}

// In the definition's frame. `[n + 1]` may come before the `[n]` that decides it, so a second
// round follows if an extent had to be skipped.
void Interpreter::conform_members(const Syntax& definition, std::span<Argument> members) {
  const Syntax& call = *current_;
  const Subject::Role role =
      definition.kind == Syntax::kStruct ? Subject::kField : Subject::kParameter;
  const Scoped skipped(skipped_extent_, false);
  bool failed = false;
  for (int round = 0; round == 0 || (round == 1 && skipped_extent_); ++round) {
    for (size_t i = 0; i < members.size(); ++i) {
      const Syntax& member = *definition.members()[i];
      if (member.type() == nullptr) continue;
      Argument& given = members[i];
      const Syntax& place = given.syntax != nullptr ? *given.syntax : call;
      given.value = recovering(place, [&] {
        return conform(given.value, *member.type(), {role, &member.pattern(), &definition});
      });
      failed |= given.value.holds_unknown();
    }
  }
  if (!failed) return;
  for (const Syntax* member : definition.members()) set_symbols(member->type(), kPoison, true);
}

void Interpreter::bind_parameters(const Syntax& function, std::span<Argument> arguments) {
  const Syntax& call = *current_;
  const auto parameters = function.members();
  // A parameter may be the extent in another's type.
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (arguments[i].value.kind == Object::kUnset)
      arguments[i].value = evaluate(*parameters[i]->body());
    if (parameters[i]->pattern().kind == Syntax::kVariable)
      slot_of(parameters[i]->pattern()).value = arguments[i].value;
  }
  current_ = &call;
  conform_members(function, arguments);
  for (size_t i = 0; i < parameters.size(); ++i) bind(parameters[i]->pattern(), arguments[i].value);
}

Object Interpreter::call_function(const Object& function, List<Argument> arguments) {
  const Syntax& syntax = *function.compound->syntax;
  const Syntax& call = *current_;
  Definition& definition = definitions_[syntax.frame.id];
  // Whether this recursion ends is for a specialisation to say.
  if (definition.active_calls > 0 && region_ > 0 && (might_not_be_reached() || !report_.empty()))
    throw Undecided{};
  if (caller_->depth == kMaxCallDepth) {
    give_up(call, cat("calls nest over ", kMaxCallDepth, " deep"),
            "every call is inlined, so recursion must end at compile time");
  }
  const std::span<Argument> ordered = in_order(syntax, arguments);
  definition.was_called = true;
  const Scoped active(definition.active_calls, definition.active_calls + 1);
  const Scoped confidence(tentative_, tentative_);
  const Scoped frame(frame_, new_frame(syntax, function.compound->frame));
  const SiteScope site(context.builder, context.builder.site);
  const Scoped operation(current_, current_);
  const Caller caller{caller_, &call, context.builder.site,
                      static_cast<NameId>(1 + tree_.files.size() + syntax.frame.id),
                      caller_->depth + 1};
  bind_parameters(syntax, ordered);

  const Scoped callers(caller_, &caller);
  const Syntax& body = *syntax.body();
  body.kind == Syntax::kBlock ? void(block(body, true))
                              : finish(body, evaluate_as(body, syntax.type()));
  const Object& result = frame_->slots[kResultSlot].value;
  if (result.kind == Object::kNever) return kPoison;
  const bool is_the_run = &syntax == entry_ && syntax.members().empty() && region_ == 0 &&
                          loop_indices_.empty() && context.language_version >= 2;
  if (is_the_run) entry_result_ = result;
  return result;
}

Object Interpreter::call_for_row(const Object& callee, List<Argument> arguments, Value row) {
  // In version 1 the rows share their random numbers.
  Values indices = loop_indices_;
  if (context.language_version >= 2) indices.push_back(row);
  const Scoped in_row(loop_indices_, std::move(indices));
  return call_transformed(callee, arguments);
}

Object Interpreter::call_transformed(const Object& callee, List<Argument> arguments) {
  const Scoped in_transform(open_transforms_, open_transforms_ + 1);
  return call(callee, arguments);
}

Object Interpreter::as_parameter(const Object& callee, size_t position, const Object& argument) {
  if (callee.kind == Object::kBuiltin && !callee.items().empty())
    return as_parameter(callee.items()[0], position, argument);
  if (callee.kind != Object::kFunction) return argument;
  const Syntax& function = *callee.compound->syntax;
  const bool adapts = argument.kind == Object::kTuple ||
                      (argument.is_numeric() && argument.typing().adapts != Adapts::kFixed);
  if (!adapts || position >= function.members().size() ||
      function.members()[position]->type() == nullptr)
    return argument;
  const Syntax& parameter = *function.members()[position];
  const Scoped frame(frame_, new_frame(function, callee.compound->frame));
  return conform(argument, *parameter.type(),
                 {Subject::kParameter, &parameter.pattern(), &function});
}

// `type` is the struct, or another record of it.
Object Interpreter::make_record(const Object& type, std::span<Argument> fields) {
  const Compound& structure = *type.compound;
  {
    const Scoped frame(frame_, new_frame(*structure.syntax, structure.frame));
    conform_members(*structure.syntax, fields);
  }
  const std::span<Object> items = context.new_items(fields.size());
  std::ranges::transform(fields, items.begin(), &Argument::value);
  return context.compound(Object::kRecord, {items, structure.syntax, structure.frame});
}

Object Interpreter::record_expression(const Syntax& node) {
  const Object type = evaluate(*node.child(0));
  const std::span<Argument> written = evaluate_arguments(node.children.subspan(1));
  if (type.is_unknown()) return kPoison;
  if (type.kind != Object::kType || type.compound->syntax->kind != Syntax::kStruct) {
    fail(Code::kTypeMismatch, context.describe(type), " is not a struct");
  }
  at(node);
  const Syntax& structure = *type.compound->syntax;
  if (written.empty() || written.back().label != nullptr)
    return make_record(type, in_order(structure, written));

  // Net { w, ..base }
  const Object base = conform(written.back().value, *node.child(0), {Subject::kValue});
  if (base.is_unknown()) return kPoison;
  std::vector<Argument> fields(written.begin(), written.end() - 1);
  for (size_t i = 0; i < base.items().size(); ++i) {
    const Name* name = structure.members()[i]->pattern().name;
    if (std::ranges::count(written, name, &Argument::label) == 0)
      fields.push_back({base.items()[i], name});
  }
  return make_record(type, in_order(structure, fields));
}

Value Interpreter::next_random_key() {
  Value key = ops::random_key(context.builder, kUnseededKeys + random_calls_++);
  for (const Value index : loop_indices_) key = ops::fold_in(key, index);
  return key;
}

Constant Interpreter::load(std::string_view path, std::string_view name,
                           const LoadOptions& options) {
  return job_.request.files->load_tensor(path_beside(tree_.files[current_->span.file]->path, path),
                                         std::string(name), options);
}

}  // namespace mind::lang
