// Makes a function's arguments from its annotations: the model's inputs for the entry, and
// stand-ins for a function that is only being checked.
#include <map>
#include "lang/limits.h"
#include "lang/stage/interpreter.h"

namespace mind::lang {
namespace {

[[noreturn]] void refuse_open_count(const std::string& name) {
  throw_error(Code::kCannotInfer, cat("the number of inputs is not fixed at `", name, '`'),
              "the length of a list of inputs cannot depend on another input");
}

}  // namespace

struct Interpreter::InputScope {
  // The parameter or the script's input. Each of its tensors recovers from a mistake there by
  // itself: one that only a guess causes is dropped, and must not take later inputs with it.
  const Syntax* place = nullptr;
  // Each struct, as often as the signature holds it. A symbol of one that recurs may differ from
  // one use to the next.
  std::vector<const Syntax*> structs;
  bool symbols_are_distinct = true;
  std::string symbol_prefix;
  std::map<std::string, Dim> symbols;
  uint32_t depth = 0;
};

void Interpreter::count_structs(const Syntax* type, InputScope& scope, int depth) {
  if (type == nullptr || depth > int{kMaxValueNesting}) return;
  spend(*type, 1);
  stack_.check();
  if (type->kind == Syntax::kTuple) {
    for (const Syntax* item : type->children) count_structs(item, scope, depth + 1);
  } else if (type->kind == Syntax::kRepeat) {
    for (int copy = 0; copy < 2; ++copy) count_structs(type->child(0), scope, depth + 1);
  } else if (type->kind == Syntax::kVariable && slot_of(*type).value.kind == Object::kType) {
    const Compound& named = *slot_of(*type).value.compound;
    if (std::ranges::count(scope.structs, named.syntax) == 2) return;
    scope.structs.push_back(named.syntax);
    const Scoped frame(frame_, new_frame(*named.syntax, named.frame));
    for (const Syntax* field : named.syntax->members())
      count_structs(field->type(), scope, depth + 1);
    count_structs(named.syntax->type(), scope, depth + 1);
  }
}

// One that is not distinct might equal any other, so no mistake that involves it is certain.
Dim Interpreter::add_symbol(std::string name, bool is_distinct) {
  Symbols& table = *context.builder.symbols;
  return table.add_symbol(std::move(name), is_distinct ? Knowledge::kDistinct : Knowledge::kOpen,
                          Symbols::generic_hint(table.symbols().size()));
}

void Interpreter::bind_symbols(const Syntax& dimension, InputScope& scope) {
  stack_.check();
  if (dimension.kind == Syntax::kBinary) {
    for (const Syntax* operand : dimension.children) bind_symbols(*operand, scope);
  } else if (dimension.kind == Syntax::kVariable && has_unset_name(dimension)) {
    const auto [symbol, is_new] =
        scope.symbols.try_emplace(cat(scope.symbol_prefix, dimension.text()));
    if (is_new) symbol->second = add_symbol(symbol->first, scope.symbols_are_distinct);
    slot_of(dimension).value = Object::of_extent(symbol->second);
  }
}

Dimension Interpreter::open_dimension(const Syntax* dimension, Dim& extent, InputScope& scope) {
  if (dimension == nullptr) {
    extent = add_symbol("_", false);
    return {};
  }
  bind_symbols(*dimension, scope);
  const Object value = context.constant(evaluate(*dimension), "a dimension");
  extent = context.integer(value, "a dimension");
  if (!value.symbolic) return {extent};
  if (dimension->kind != Syntax::kVariable) return {};
  return {-1, cat(scope.symbol_prefix, dimension->text())};
}

Object Interpreter::make_tensor_input(DType dtype, std::span<Syntax* const> dimensions,
                                      const std::string& name, InputScope& scope) {
  const size_t position = inputs_.size();
  if (job_.arguments && position >= job_.input_count) refuse_open_count(name);
  InputSpec spec{name, dtype};
  spec.shape.resize(dimensions.size());
  spec.decides_shapes =
      !checking_uncalled_ && std::ranges::count(job_.constant_inputs, position) != 0;
  Object value = recovering(*scope.place, [&] {
    TensorType type{dtype};
    if (job_.arguments) {
      type.shape = (*job_.arguments)[position].shape();
    } else {
      for (size_t axis = 0; axis < dimensions.size(); ++axis) {
        type.shape.push_back(0);
        spec.shape[axis] = open_dimension(dimensions[axis], type.shape.back(), scope);
      }
    }
    return make_parameter(spec, type, position);
  });
  if (!checking_uncalled_) inputs_.push_back(std::move(spec));
  return value;
}

Object Interpreter::make_parameter(const InputSpec& spec, const TensorType& type, size_t position) {
  const bool is_integer_scalar = type.shape.empty() && !is_float(type.dtype);
  const bool is_constant = spec.decides_shapes || (checking_uncalled_ && is_integer_scalar);
  const Value parameter = job_.arguments ? context.builder.param((*job_.arguments)[position])
                                         : context.builder.param(type);
  if (!is_constant) {
    if (is_integer_scalar && !job_.arguments)
      context.scalar_inputs.emplace_back(parameter.id(), position);
    return Context::tensor(parameter);
  }
  if (!job_.arguments) {
    if (type.dtype == DType::kBool) {
      add_symbol(spec.name, false);
      return Object::boolean(true, true);
    }
    return Object::of_extent(add_symbol(spec.name, false), type.dtype, Adapts::kFixed);
  }
  const Tensor& argument = (*job_.arguments)[position];
  if (argument.data() == nullptr)
    fail(Code::kBadInput, "input ", quote(spec.name),
         " decides a shape, so its value is needed to compile");
  return Object::number(argument.at(0));
}

Object Interpreter::make_record_input(const Object& type, const std::string& name,
                                      InputScope& scope) {
  const Syntax& definition = *type.compound->syntax;
  const bool recurs = std::ranges::count(scope.structs, &definition) > 1;
  const Scoped distinct(scope.symbols_are_distinct, scope.symbols_are_distinct && !recurs);
  const Scoped prefix(scope.symbol_prefix, scope.symbols_are_distinct ? "" : name + '.');
  const Scoped frame(frame_, new_frame(definition, type.compound->frame));
  if (definition.kind == Syntax::kAlias) return make_input(*definition.type(), name, scope);
  const auto members = definition.members();
  const auto fields = context.new_items<Argument>(members.size());
  for (size_t i = 0; i < members.size(); ++i) {
    fields[i] = {
        make_input(*members[i]->type(), cat(name, '.', members[i]->pattern().text()), scope),
        nullptr, members[i]};
  }
  return recovering(*scope.place, [&] { return make_record(type, fields); });
}

Object Interpreter::make_input(const Syntax& type, const std::string& name, InputScope& scope) {
  stack_.check();
  spend(type, 100);
  if (scope.depth == kMaxValueNesting)
    give_up(type, cat("tuples, lists and structs nest over ", kMaxValueNesting, " deep"),
            "a struct cannot contain itself");
  const Scoped nested(scope.depth, scope.depth + 1);
  if (type.kind == Syntax::kUnknown) return kPoison;
  if (type.kind == Syntax::kVariable && slot_of(type).value.kind == Object::kType)
    return make_record_input(slot_of(type).value, name, scope);

  // `[[f32; 3]; 2]` is a tensor, and `[Layer; 2]` a list.
  std::vector<Syntax*> dimensions;
  const Syntax* element = &type;
  for (; element->kind == Syntax::kRepeat; element = element->child(0))
    dimensions.push_back(element->child(1));
  const bool is_tensor = element->kind == Syntax::kTensorType;
  if (const std::optional<DType> dtype = is_tensor ? dtype_of(*element->child(0)) : std::nullopt) {
    dimensions.insert(dimensions.end(), element->children.begin() + 1, element->children.end());
    return make_tensor_input(*dtype, dimensions, name, scope);
  }
  const std::optional<Dim> count = type.kind == Syntax::kTuple
                                       ? std::optional<Dim>(type.children.size())
                                   : type.kind == Syntax::kRepeat ? extent_of(type.child(1))
                                                                  : std::nullopt;
  if (count) {
    if (type.kind == Syntax::kRepeat && !checking_uncalled_ && evaluate(*type.child(1)).symbolic)
      refuse_open_count(name);
    std::vector<Object> items;
    // NOLINTBEGIN(performance-inefficient-vector-operation): the count is the user's, and
    // unchecked.
    for (int64_t i = 0; i < int64_t{*count}; ++i)
      items.push_back(
          make_input(*type.child(type.kind == Syntax::kTuple ? i : 0), cat(name, '.', i), scope));
    // NOLINTEND(performance-inefficient-vector-operation)
    return context.compound_of(type.kind == Syntax::kTuple ? Object::kTuple : Object::kList, items);
  }
  if (checking_uncalled_) return kPoison;
  throw_error(
      Code::kCannotInfer, cat("input `", name, "` needs a dtype and a rank"),
      "the entry's parameters are the model's inputs: tensors, or structs and tuples of tensors");
}

std::span<Argument> Interpreter::make_arguments(const Object& function) {
  const Syntax& syntax = *function.compound->syntax;
  const auto parameters = syntax.members();
  const Scoped frame(frame_, new_frame(syntax, function.compound->frame));
  InputScope scope;
  for (const Syntax* parameter : parameters) count_structs(parameter->type(), scope, 0);
  const auto arguments = context.new_items<Argument>(parameters.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Syntax& parameter = *parameters[i];
    const Syntax& pattern = parameter.pattern();
    at(parameter);
    scope.place = &parameter;
    const Object value = recovering(parameter, [&] {
      const std::string name =
          pattern.name != nullptr ? std::string(pattern.text()) : cat("input", i);
      if (parameter.type() != nullptr) return make_input(*parameter.type(), name, scope);
      if (checking_uncalled_) return kPoison;
      throw_error(Code::kCannotInfer, cat("input `", name, "` needs a type"),
                  cat("write it as `", name, ": Tensor<f32, [batch, 4]>`, say"));
    });
    arguments[i] = {value, nullptr, &parameter};
    if (pattern.kind == Syntax::kVariable && value.kind == Object::kNumber)
      slot_of(pattern).value = value;
  }
  return arguments;
}

void Interpreter::make_script_inputs(const SourceFile& file) {
  InputScope scope;
  for (const Syntax* node : file.inputs) {
    at(*node);
    scope.place = node;
    const Syntax& name = *node->child(0);
    slot_of(name).value = recovering(*node, [&] {
      return conform(make_input(*node->type(), std::string(name.text()), scope), *node->type(),
                     {Subject::kValue, &name});
    });
  }
}

}  // namespace mind::lang
