#include <algorithm>

#include "lang/builtins/builtin.h"
#include "lang/limits.h"
#include "lang/predefined.h"
#include "lang/resolver.h"

namespace mind::lang {

const Binding* Resolver::find_export(uint32_t file, const Name* name) const {
  const Exports& exports = exports_[file];
  const auto found = std::find_if(exports.rbegin(), exports.rend(),
                                  [&](const Binding& b) { return b.name == name; });
  return found == exports.rend() ? nullptr : &*found;
}

void Resolver::push(Binding binding) {
  const Binding* hidden = find(binding.name);
  binding.hidden = binding.name->binding;
  binding.hidden_function = hidden == nullptr                    ? -1
                            : hidden->kind == Binding::kFunction ? binding.hidden
                                                                 : hidden->hidden_function;
  binding.name->binding = static_cast<int32_t>(bindings_.size());
  bindings_.push_back(binding);
}

void Resolver::pop_to(size_t count) {
  for (; bindings_.size() > count; bindings_.pop_back()) {
    bindings_.back().name->binding = bindings_.back().hidden;
  }
}

void Resolver::declare(Syntax& node, Binding::Kind kind, Syntax* syntax) {
  push({node.name, kind, function_.slot_count++, level_, file_, syntax});
  node.address = {bindings_.back().slot};
  if (node.kind == Syntax::kName) node.kind = Syntax::kVariable;
}

void Resolver::declare_unique(Syntax& node, Binding::Kind kind, size_t scope, Syntax* syntax) {
  const bool is_taken = node.name->binding >= static_cast<int32_t>(scope) &&
                        find(node.name)->kind != Binding::kSymbol;
  if (is_taken && node.text() != "_") {
    report_.add(node.span, Code::kDuplicateName, cat('`', node.text(), "` is defined twice"));
  }
  declare(node, kind, syntax);
}

void Resolver::declare_pattern(Syntax& pattern, Syntax* type, size_t scope) {
  stack_.check();
  if (pattern.kind == Syntax::kName) {
    return declare_unique(pattern,
                          pattern.has(Syntax::kMutable) ? Binding::kMutable : Binding::kVariable,
                          scope, type);
  }
  const bool is_record = pattern.kind == Syntax::kRecord;
  if (is_record) type_name(*pattern.child(0));
  for (Syntax* part : pattern.children.subspan(is_record ? 1 : 0))
    declare_pattern(*part, nullptr, scope);
}

void Resolver::import_member(uint32_t file, Syntax& member, Name* alias) {
  if (file == Binding::kBuiltinModule) {
    // A builtin that mindc lacks is a mistake only where it is used.
    Syntax unused;
    if (become_predefined(unused, member.name))
      return push({alias, Binding::kPredefined, 0, 0, 0, &member});
    if (find(alias) == nullptr) push({.name = alias, .kind = Binding::kModule, .file = file});
    return;
  }
  const Binding* found = find_export(file, member.name);
  Binding binding = found != nullptr ? *found : Binding{.kind = Binding::kBroken};
  binding.name = alias;
  push(binding);
  if (found == nullptr) {
    report_.add(member.span, Code::kImport,
                cat(quote(tree_.files[file]->path), " defines no `", member.text(), '`'));
  }
}

void Resolver::import(Syntax& node) {
  const auto found = imports_.find(&node);
  const std::span<Syntax*> path = node.child(0)->children;
  if (found == imports_.end() && (path.empty() || !is_builtin_module(path[0]->text()))) {
    return report_.add(node.span, Code::kImport, "a file can be imported only at the top level");
  }
  const ImportTarget target = found != imports_.end() ? found->second : ImportTarget{};
  if (target.failed) return;
  for (Syntax* item : node.children.subspan(1)) {
    import_member(target.file, item->kind == Syntax::kLabeled ? *item->child(0) : *item,
                  item->name);
  }
  if (node.children.size() > 1) return;
  Name* alias = node.name != nullptr ? node.name : path.back()->name;
  if (path.size() > target.path_length) return import_member(target.file, *path.back(), alias);
  if (target.file != Binding::kBuiltinModule && node.name == nullptr) {
    for (const Binding& binding : exports_[target.file]) {
      if (binding.file == target.file && binding.kind != Binding::kSymbol) push(binding);
    }
  }
  // A function that is named after its file stays callable: `module_or_value` looks behind it.
  const Binding* same = find(alias);
  const std::optional<Binding> function =
      same && same->kind == Binding::kFunction ? std::optional(*same) : std::nullopt;
  push({.name = alias, .kind = Binding::kModule, .file = target.file});
  if (function) push(*function);
}

void Resolver::refer(Syntax& node, const Binding& binding) {
  node.children = {};
  node.flags = 0;
  if (binding.kind == Binding::kPredefined) {
    become_predefined(node, binding.syntax->name);
  } else if (binding.kind == Binding::kBroken) {
    node.kind = Syntax::kUnknown;
  } else if (binding.kind == Binding::kModule) {
    if (binding.file == Binding::kBuiltinModule && become_predefined(node, node.name)) return;
    report_undefined(node, cat('`', node.text(), "` is not a value or a function that mindc has"),
                     "");
  } else {
    node.kind = Syntax::kVariable;
    // A `move` closure has its own copy of the frames around it.
    const bool may_be_copied =
        binding.kind == Binding::kMutable && binding.file == file_ && level_ > 0;
    const bool in_file = binding.level == 0 && !may_be_copied;
    node.address = {binding.slot,
                    static_cast<uint16_t>(in_file ? binding.file : level_ - binding.level),
                    in_file};
  }
}

std::string Resolver::hint_for(const Name* name) const {
  if (report_.is_full() || undefined_.size() > kMaxDiagnostics) return "";
  SpellingHint hint(name->text);
  for (const Binding& binding : bindings_) hint.consider(binding.name->text);
  for_each_builtin([&](const Builtin& builtin) { hint.consider(builtin.name); });
  return hint.text();
}

void Resolver::report_undefined(Syntax& node, const std::string& message, std::string hint) {
  report_.add(node.span, Code::kUndefinedName, message, std::move(hint));
  node.kind = Syntax::kUnknown;
  node.children = {};
}

// With `net: Net`, the `hidden` of `struct Net { w: Tensor<f32, [64, hidden]> }` is net.w.shape[1].
bool Resolver::refer_to_struct_dimension(Syntax& node) {
  if (level_ == 0) return false;
  for (size_t i = bindings_.size(); i-- > 0;) {
    const Binding& variable = bindings_[i];
    if (variable.level <= 0) break;
    if (variable.kind > Binding::kMutable || !variable.syntax || !variable.syntax->name) continue;
    const Binding* type = find(variable.syntax->name);
    if (type == nullptr || type->kind != Binding::kType) continue;
    for (const Syntax* field : type->syntax->members()) {
      if (field->type()->kind != Syntax::kTensorType) continue;
      const auto dimensions = field->type()->children.subspan(1);
      const auto found =
          std::ranges::find_if(dimensions, [&](Syntax* d) { return d && d->name == node.name; });
      if (found == dimensions.end()) continue;
      Syntax* record = tree_.make_named(Syntax::kName, node.span, variable.name);
      refer(*record, variable);
      Syntax* tensor = tree_.make_named(Syntax::kField, node.span, field->pattern().name, {record});
      Syntax* axis = tree_.make(Syntax::kNumber, node.span);
      axis->value = Scalar::of(DType::kI64, found - dimensions.begin());
      node = *tree_.make(
          Syntax::kIndex, node.span,
          {tree_.make_named(Syntax::kField, node.span, tree_.intern("shape"), {tensor}), axis});
      return true;
    }
  }
  return false;
}

void Resolver::name(Syntax& node) {
  if (const Binding* binding = find(node.name)) return refer(node, *binding);
  const auto input = std::ranges::find(inputs_, node.name, &Binding::name);
  if (input != inputs_.end()) return refer(node, *input);
  const bool yields = find_builtin(node.text()) != nullptr && !has_precedence(node.text());
  if ((!yields && become_predefined(node, node.name)) || refer_to_struct_dimension(node)) return;
  // A function may use a top-level variable that comes later in the file.
  undefined_.push_back({&node, level_ > 0, yields ? "" : hint_for(node.name)});
}

// Resolves what stands before a `.` or a `::`. If that is a module, it gives its file.
std::optional<uint32_t> Resolver::module_or_value(Syntax& node, bool by_path) {
  if (node.kind == Syntax::kField) return member(node);
  if (node.kind == Syntax::kName) {
    const Binding* binding = find(node.name);
    while (binding && binding->kind != Binding::kModule &&
           (by_path || binding->kind == Binding::kFunction)) {
      binding = binding->hidden < 0 ? nullptr : &bindings_[binding->hidden];
    }
    if (binding != nullptr && binding->kind == Binding::kModule) return binding->file;
    const bool is_free = binding == nullptr || binding->kind == Binding::kPredefined;
    if (is_free && is_builtin_module(node.text())) return Binding::kBuiltinModule;
  }
  expression(&node);
  return std::nullopt;
}

// Resolves `a.b` or `a::b`, which may in turn be a module.
std::optional<uint32_t> Resolver::member(Syntax& node) {
  stack_.check();
  Syntax& owner = *node.child(0);
  const std::optional<uint32_t> file = module_or_value(owner, node.has(Syntax::kPath));
  if (!file && owner.kind != Syntax::kDType) return std::nullopt;
  if (!file && become_dtype_constant(node, owner.value.dtype, node.text())) return std::nullopt;
  if (file && *file != Binding::kBuiltinModule) {
    const Binding* binding = find_export(*file, node.name);
    if (binding != nullptr && binding->kind == Binding::kModule) return binding->file;
    if (binding != nullptr) {
      refer(node, *binding);
      return std::nullopt;
    }
  } else if (is_builtin_module(node.text())) {
    return Binding::kBuiltinModule;
  } else if (become_predefined(node, node.name)) {
    return std::nullopt;
  }
  report_undefined(
      node, cat('`', owner.name ? owner.text() : "this dtype", "` has no `", node.text(), '`'),
      hint_for(node.name));
  return std::nullopt;
}

void Resolver::type_name(Syntax& node) {
  if (node.kind == Syntax::kField) return expression(&node);
  if (node.kind != Syntax::kName) return;
  if (const std::optional<DType> dtype = dtype_from_spelling(node.text())) {
    node.kind = Syntax::kDType;
    node.value = {*dtype};
    return;
  }
  const Binding* binding = find(node.name);
  while (binding && binding->hidden >= 0 && binding->kind != Binding::kType &&
         binding->kind != Binding::kSymbol) {
    binding = &bindings_[binding->hidden];
  }
  if (binding != nullptr) return refer(node, *binding);
  SpellingHint hint(node.text());
  for (const std::string_view common : {"f32", "f64", "i32", "i64", "bool", "Tensor"})
    hint.consider(common);
  for (const Binding& known : bindings_) {
    if (known.kind == Binding::kType && !report_.is_full()) hint.consider(known.name->text);
  }
  report_undefined(node, cat("there is no type `", node.text(), '`'), hint.text());
}

// A name with no meaning yet becomes a symbol. In a signature, so does a script's variable.
void Resolver::dimension(Syntax& node, bool in_signature) {
  stack_.check();
  if (node.kind == Syntax::kBinary) {
    for (Syntax* operand : node.children) dimension(*operand, in_signature);
    return;
  }
  if (node.kind != Syntax::kName) return expression(&node);
  const Binding* binding = find(node.name);
  const bool has_value = binding != nullptr && binding->kind <= Binding::kConstant;
  if (has_value &&
      (!in_signature || binding->kind == Binding::kConstant || binding->level == level_ ||
       (binding->kind == Binding::kSymbol && binding->level > 0))) {
    return refer(node, *binding);
  }
  declare(node, Binding::kSymbol);
  node.flags = Syntax::kSymbol;
}

void Resolver::type(Syntax* node, bool in_signature) {
  if (node == nullptr) return;
  stack_.check();
  if (node->kind == Syntax::kTuple) {
    for (Syntax* item : node->children) type(item, in_signature);
  } else if (node->kind == Syntax::kTensorType || node->kind == Syntax::kRepeat) {
    type(node->child(0), in_signature);
    for (Syntax* extent : node->children.subspan(1)) {
      if (extent != nullptr) dimension(*extent, in_signature);
    }
  } else {
    type_name(*node);
  }
}

void Resolver::shaped(Syntax& node) {
  Syntax& target = *node.child(0);
  type(node.child(1), false);
  const Binding* binding = find(target.name);
  const bool is_bound = binding != nullptr
                            ? binding->kind <= Binding::kConstant
                            : std::ranges::count(inputs_, target.name, &Binding::name) != 0;
  if (is_bound || level_ > 0) return name(target);
  inputs_.push_back({target.name, Binding::kVariable, function_.slot_count++, 0, file_});
  refer(target, inputs_.back());
  tree_.files[file_]->inputs.push_back(&node);
}

}  // namespace mind::lang
