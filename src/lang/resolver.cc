#include "lang/resolver.h"

#include <algorithm>
#include <utility>

#include "lang/builtins/builtin.h"
#include "lang/predefined.h"
#include "lang/syntax/prefetch.h"

namespace mind::lang {
namespace {

// Only such a parameter can be the `n` in another's shape.
bool may_be_an_extent(const Syntax& parameter) {
  const Syntax* type = parameter.type();
  return type == nullptr || (type->kind == Syntax::kTensorType && type->children.size() == 1);
}

}  // namespace

Exports Resolver::resolve_file() {
  Syntax& block = *tree_.files[file_]->block;
  bindings_.reserve(32);
  statements(block, true);
  block.frame.slot_count = function_.slot_count;
  for (auto& [node, in_function, hint] : undefined_) {
    const auto input = std::ranges::find(inputs_, node->name, &Binding::name);
    const Binding* late = input != inputs_.end() ? &*input : find(node->name);
    if (in_function && late != nullptr && late->kind != Binding::kSymbol) {
      refer(*node, *late);
    } else if (!become_predefined(*node, node->name)) {
      report_undefined(*node, cat('`', node->text(), "` is not defined"), std::move(hint));
    }
  }
  for (size_t i = bindings_.size(); i-- > 0;) bindings_[i].name->binding = bindings_[i].hidden;
  return std::move(bindings_);
}

// Functions, types, and top-level constants and states can be used before the line that defines
// them.
void Resolver::declare_items(Syntax& block) {
  const bool is_file = &block == tree_.files[file_]->block;
  if (!is_file && !block.has(Syntax::kHasItems)) return;
  for (Syntax* node : block.children) {
    if (node->kind == Syntax::kImport) import(*node);
  }
  const size_t scope = bindings_.size();
  for (Syntax* node : block.children) {
    if (is_file && node->is_constant()) declare_unique(node->pattern(), Binding::kConstant, scope);
    if (is_file && node->kind == Syntax::kLet && node->has(Syntax::kState))
      declare_unique(node->pattern(), Binding::kState, scope);
    if (!node->is_item() || node->kind == Syntax::kImport) continue;
    declare_unique(*node, node->kind == Syntax::kFunction ? Binding::kFunction : Binding::kType,
                   scope, node);
  }
}

// Leaves the block's names in scope.
void Resolver::statements(Syntax& block, bool value_used) {
  declare_items(block);
  const bool is_file = &block == tree_.files[file_]->block;
  const auto last = std::find_if(block.children.rbegin(), block.children.rend(),
                                 [](Syntax* node) { return !node->is_item(); });
  const bool gives_value = value_used && (is_file || block.has(Syntax::kHasValue));
  for (size_t i = 0; i < block.children.size(); ++i) {
    prefetch_statement_after(block, i);
    Syntax* node = block.child(i);
    expression(node, gives_value && last != block.children.rend() && node == *last);
  }
}

void Resolver::signature(Syntax& node, size_t scope) {
  for (Syntax* generic : node.child(3)->children) declare_unique(*generic, Binding::kSymbol, scope);
  for (uint32_t position = 0; const Syntax* member : node.members()) {
    if (Name* name = member->pattern().name) name->member = position;
    ++position;
  }
  const bool is_function = node.kind == Syntax::kFunction;
  const auto declare_parameters = [&](bool extents) {
    for (Syntax* parameter : node.members()) {
      if (may_be_an_extent(*parameter) == extents)
        declare_pattern(parameter->pattern(), parameter->type(), scope);
    }
  };
  if (is_function) declare_parameters(true);
  for (Syntax* member : node.members()) type(member->type(), true);
  type(node.type(), true);
  if (is_function) return declare_parameters(false);
  const size_t fields = bindings_.size();
  for (Syntax* field : node.members()) declare_unique(field->pattern(), Binding::kVariable, fields);
}

void Resolver::definition(Syntax& node) {
  const Function outer = std::exchange(function_, {});
  const size_t scope = bindings_.size();
  ++level_;
  signature(node, scope);
  for (Syntax* member : node.members()) expression(member->body());
  expression(node.body());
  --level_;
  pop_to(scope);
  node.frame = {function_.slot_count, static_cast<uint32_t>(tree_.definitions.size())};
  tree_.definitions.push_back(&node);
  function_ = outer;
}

void Resolver::let(Syntax& node) {
  expression(node.body());
  type(node.type(), false);
  if (node.pattern().kind == Syntax::kVariable) return;  // A top-level constant or state.
  if (node.has(Syntax::kState)) return declare(node.pattern(), Binding::kState);
  if (node.is_constant()) return declare(node.pattern(), Binding::kConstant);
  declare_pattern(node.pattern(), node.type(), bindings_.size());
}

void Resolver::assigned_place(Syntax& place) {
  stack_.check();
  if (place.kind == Syntax::kTuple) {
    for (Syntax* item : place.children) assigned_place(*item);
    return;
  }
  if (place.kind != Syntax::kName) {
    for (Syntax* index : place.children.subspan(1)) subscript(*index);
    return assigned_place(*place.child(0));
  }
  const Binding* binding = find(place.name);
  if (binding == nullptr) {
    return report_undefined(place, cat('`', place.text(), "` is not defined"),
                            cat("declare it with `let mut ", place.text(), " = ...`"));
  }
  if (binding->kind == Binding::kState) return refer(place, *binding);
  const bool is_own = binding->level == level_ && binding->file == file_;
  if (binding->kind == Binding::kMutable && is_own) {
    refer(place, *binding);
    if (function_.loop != nullptr) assigned_.push_back(&place);
    return;
  }
  place.kind = Syntax::kUnknown;
  if (!is_own && binding->kind <= Binding::kMutable) {
    return report_.add(place.span, Code::kImmutable,
                       cat("a function cannot assign to `", place.text(),
                           "`, which belongs to the code around it"),
                       "return the new value");
  }
  report_.add(
      place.span, Code::kImmutable,
      cat("cannot assign to `", place.text(), "`, which is not mutable"),
      binding->kind == Binding::kVariable ? cat("declare it as `mut ", place.text(), '`') : "");
}

void Resolver::loop(Syntax& node) {
  if (node.kind == Syntax::kFor) expression(node.child(1));
  Loop loop{&node, function_.slot_count, assigned_.size()};
  Loop* outer = std::exchange(function_.loop, &loop);
  const size_t scope = bindings_.size();
  node.kind == Syntax::kFor ? declare_pattern(node.pattern(), nullptr, scope)
                            : expression(node.child(1));
  expression(node.body(), false);
  pop_to(scope);
  function_.loop = outer;

  const auto slot_of = [](const Syntax* variable) { return variable->address.slot; };
  const auto first = assigned_.begin() + static_cast<ptrdiff_t>(loop.first_assigned);
  auto last = std::remove_if(first, assigned_.end(),
                             [&](Syntax* v) { return slot_of(v) >= loop.first_slot; });
  std::ranges::stable_sort(first, last, {}, slot_of);
  last = std::unique(first, last, [&](Syntax* a, Syntax* b) { return slot_of(a) == slot_of(b); });
  node.children[3] = tree_.make(Syntax::kTuple, node.span, std::span<Syntax* const>(first, last));
  assigned_.erase(outer != nullptr ? last : first, assigned_.end());
  if (outer != nullptr) outer->node->flags |= node.flags & Syntax::kReturns;
}

bool Resolver::takes_a_loss(const Syntax& callee, const Syntax& first) const {
  if (callee.name == nullptr) return false;
  if (callee.text() != "grad" && callee.text() != "value_and_grad")
    return callee.text() == "backward";
  const Binding* binding = first.kind == Syntax::kVariable ? find(first.name) : nullptr;
  return first.kind != Syntax::kFunction && first.kind != Syntax::kBuiltin &&
         (binding == nullptr || binding->kind != Binding::kFunction);
}

// The `x` of `backward(loss, x)` must be in the graph even if it was written as a plain number.
void Resolver::mark_gradient_targets(const Syntax& node) {
  tree_.has_gradient_targets = true;
  if (node.kind == Syntax::kVariable) node.name->is_gradient_target = true;
  if (node.kind != Syntax::kLabeled && node.kind != Syntax::kList && node.kind != Syntax::kTuple)
    return;
  for (const Syntax* child : node.children) mark_gradient_targets(*child);
}

void Resolver::method_call(Syntax& node) {
  const Syntax& callee = *node.child(0);
  Syntax* function = nullptr;
  const Binding* binding = find(callee.name);
  if (binding != nullptr && binding->kind != Binding::kFunction) {
    binding = binding->hidden_function < 0 ? nullptr : &bindings_[binding->hidden_function];
  }
  if (binding != nullptr) {
    function = tree_.make_named(Syntax::kName, callee.span, callee.name);
    refer(*function, *binding);
  }
  const std::span children(tree_.arena.allocate<Syntax*>(node.children.size() + 1),
                           node.children.size() + 1);
  std::ranges::copy(node.children, children.begin() + 1);
  children[0] = function;
  children[1] = callee.child(0);
  node.kind = Syntax::kMethodCall;
  node.children = children;
  node.name = callee.name;
  node.builtin =
      function == nullptr || has_precedence(callee.text()) ? find_builtin(callee.text()) : nullptr;
}

void Resolver::call(Syntax& node) {
  Syntax& callee = *node.child(0);
  const Binding* binding = callee.kind == Syntax::kName ? find(callee.name) : nullptr;
  // After `let sum = sum(x)`, the function can still be called.
  Syntax* hidden = nullptr;
  if (binding != nullptr && binding->kind <= Binding::kConstant) {
    hidden = tree_.make_named(Syntax::kName, callee.span, callee.name);
    if (binding->hidden_function >= 0) {
      refer(*hidden, bindings_[binding->hidden_function]);
    } else if (!become_predefined(*hidden, callee.name)) {
      hidden = nullptr;
    }
  }
  for (Syntax* child : node.children) expression(child);
  if (hidden != nullptr) callee.children = tree_.arena.copy(std::span<Syntax* const>(&hidden, 1));
  const size_t first_target = callee.kind == Syntax::kField ? 1 : 2;
  if (node.children.size() > first_target && takes_a_loss(callee, *node.child(first_target - 1))) {
    for (const Syntax* target : node.children.subspan(first_target)) mark_gradient_targets(*target);
  }
  if (callee.kind == Syntax::kField) method_call(node);
}

void Resolver::subscript(Syntax& node) {
  // In `x[a::b]` the colons are a slice's, unless `a` is a module.
  if (node.kind == Syntax::kField && node.has(Syntax::kPath) &&
      node.child(0)->kind == Syntax::kName) {
    const Binding* start = find(node.child(0)->name);
    if (start != nullptr && start->kind <= Binding::kConstant) {
      node = *tree_.make(
          Syntax::kRange, node.span,
          {node.child(0), nullptr, tree_.make_named(Syntax::kName, node.span, node.name)});
    }
  }
  expression(&node);
}

void Resolver::expression(Syntax* node, bool value_used) {
  if (node == nullptr) return;
  stack_.check();
  switch (node->kind) {
    case Syntax::kName: return name(*node);
    case Syntax::kField:
      if (member(*node) && !become_predefined(*node, node->name)) {
        report_undefined(*node, cat('`', node->text(), "` is a module, not a value"), "");
      }
      return;
    case Syntax::kCall: return call(*node);
    case Syntax::kIndex:
      expression(node->child(0));
      for (Syntax* index : node->children.subspan(1)) subscript(*index);
      return;
    case Syntax::kRecord:
      type_name(*node->child(0));
      for (Syntax* field : node->children.subspan(1)) expression(field);
      return;
    case Syntax::kCast: expression(node->child(0)); return type(node->type(), false);
    case Syntax::kShaped: return shaped(*node);
    case Syntax::kBlock: {
      const size_t scope = bindings_.size();
      statements(*node, value_used);
      return pop_to(scope);
    }
    case Syntax::kIf:
      if (!value_used || node->child(2) == nullptr) node->flags |= Syntax::kDiscarded;
      expression(node->child(0));
      expression(node->child(1), !node->has(Syntax::kDiscarded));
      return expression(node->child(2), value_used);
    case Syntax::kFor:
    case Syntax::kWhile: return loop(*node);
    case Syntax::kBreak:
    case Syntax::kContinue:
      if (function_.loop != nullptr) return;
      report_.add(
          node->span, Code::kSyntax,
          cat(node->kind == Syntax::kBreak ? "`break`" : "`continue`", " is not inside a loop"));
      node->kind = Syntax::kUnknown;
      return;
    case Syntax::kReturn:
      if (function_.loop != nullptr) function_.loop->node->flags |= Syntax::kReturns;
      return expression(node->child(0));
    case Syntax::kLet: return let(*node);
    case Syntax::kAssign:
      expression(node->child(1));
      assigned_place(*node->child(0));
      if (node->child(0)->kind == Syntax::kVariable)
        node->children[2] = find(node->child(0)->name)->syntax;
      return;
    case Syntax::kFunction:
    case Syntax::kStruct:
    case Syntax::kAlias: return definition(*node);
    case Syntax::kImport: return;
    default:
      for (Syntax* child : node->children) expression(child);
  }
}

}  // namespace mind::lang
