// The builtins: every op in the table of src/ops, and those that belong to the language alone.
#pragma once

#include <span>
#include <string_view>

#include "base/function_ref.h"

namespace mind::ops {
struct Schema;
}

namespace mind::lang {

class BuiltinCall;
struct Object;

// A row that has the name of an op adds the language's own forms to it, and what the row leaves
// empty comes from the op's schema.
struct Builtin {
  std::string_view name;
  // Separated by spaces. "axis|dim?" has two names and is optional, and "parts..." takes the rest.
  // A dtype given by position goes to the parameter `dtype`, wherever it stands.
  std::string_view parameters;
  Object (*stage)(BuiltinCall& call) = nullptr;
  const ops::Schema* op = nullptr;
};

const Builtin* find_builtin(std::string_view name);
void for_each_builtin(FunctionRef<void(const Builtin&)> visit);

// These builtins come before a program's own function in `x.f()`, and before a struct's dimension
// or a later top-level variable. The set is closed, so that a new op changes no program's meaning.
bool has_precedence(std::string_view builtin_name);

std::span<const Builtin> derivative_builtins();
std::span<const Builtin> elementwise_builtins();
std::span<const Builtin> make_builtins();
std::span<const Builtin> program_builtins();
std::span<const Builtin> shape_builtins();
std::span<const Builtin> transform_builtins();
std::span<const Builtin> tree_builtins();

}  // namespace mind::lang
