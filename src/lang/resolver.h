// Gives every name its meaning, and every variable a slot in its function's frame. It sees all of
// a file, so a wrong name is found even in code that is never staged.
#pragma once

#include <unordered_map>

#include "lang/report.h"
#include "lang/stack_guard.h"

namespace mind::lang {

struct Binding {
  enum Kind : uint8_t {
    kVariable,
    kMutable,
    kState,
    kSymbol,
    kConstant,
    kFunction,
    kType,
    kModule,
    kPredefined,
    kBroken
  };
  static constexpr uint32_t kBuiltinModule = ~uint32_t{0};

  Name* name = nullptr;
  Kind kind = kVariable;
  uint32_t slot = 0;
  uint32_t level = 0;  // How many functions enclose it.
  uint32_t file = 0;   // For kModule, the file that it names.
  // A variable's declared type, a struct, or the name that a kPredefined stands for.
  Syntax* syntax = nullptr;
  int32_t hidden = -1;           // The binding of this name that it shadows.
  int32_t hidden_function = -1;  // The innermost of those that is a function.
};

// What is visible at the end of a file.
using Exports = std::vector<Binding>;

// The file that an `import` names, and how many of the names in its path that took.
struct ImportTarget {
  uint32_t file = Binding::kBuiltinModule;
  size_t path_length = 1;
  bool failed = false;
};
using ImportTargets = std::unordered_map<const Syntax*, ImportTarget>;

class Resolver {
 public:
  Resolver(Tree& tree, uint32_t file, const ImportTargets& imports,
           const std::vector<Exports>& exports, Report& report, const StackGuard& stack)
      : tree_(tree),
        file_(file),
        imports_(imports),
        exports_(exports),
        report_(report),
        stack_(stack) {}

  Exports resolve_file();

 private:
  struct Loop {
    Syntax* node;
    uint32_t first_slot;
    size_t first_assigned;
  };
  struct Function {
    uint32_t slot_count = kFirstVariableSlot;
    Loop* loop = nullptr;
  };
  struct Undefined {
    Syntax* node;
    bool in_function;
    std::string hint;
  };

  // resolve_names.cc
  const Binding* find(const Name* name) const {
    return name->binding < 0 ? nullptr : &bindings_[name->binding];
  }
  const Binding* find_export(uint32_t file, const Name* name) const;
  void push(Binding binding);
  void pop_to(size_t count);
  void declare(Syntax& node, Binding::Kind kind, Syntax* syntax = nullptr);
  void declare_unique(Syntax& node, Binding::Kind kind, size_t scope, Syntax* syntax = nullptr);
  void declare_pattern(Syntax& pattern, Syntax* type, size_t scope);
  void import(Syntax& node);
  void import_member(uint32_t file, Syntax& member, Name* alias);
  void refer(Syntax& node, const Binding& binding);
  void name(Syntax& node);
  bool refer_to_struct_dimension(Syntax& node);
  void report_undefined(Syntax& node, const std::string& message, std::string hint);
  std::string hint_for(const Name* name) const;
  std::optional<uint32_t> module_or_value(Syntax& node, bool by_path);
  std::optional<uint32_t> member(Syntax& node);
  void type(Syntax* node, bool in_signature);
  void type_name(Syntax& node);
  void dimension(Syntax& node, bool in_signature);
  void shaped(Syntax& node);

  // resolver.cc
  void declare_items(Syntax& block);
  void statements(Syntax& block, bool value_used);
  void expression(Syntax* node, bool value_used = true);
  void definition(Syntax& node);
  void signature(Syntax& node, size_t scope);
  void let(Syntax& node);
  void assigned_place(Syntax& place);
  void loop(Syntax& node);
  void call(Syntax& node);
  void method_call(Syntax& node);
  void subscript(Syntax& node);
  bool takes_a_loss(const Syntax& callee, const Syntax& first) const;
  void mark_gradient_targets(const Syntax& node);

  Tree& tree_;
  uint32_t file_;
  const ImportTargets& imports_;
  const std::vector<Exports>& exports_;
  Report& report_;
  const StackGuard& stack_;
  std::vector<Binding> bindings_;
  std::vector<Binding> inputs_;
  std::vector<Undefined> undefined_;
  std::vector<Syntax*> assigned_;
  Function function_;
  uint32_t level_ = 0;
};

}  // namespace mind::lang
