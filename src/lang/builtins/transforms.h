// What the builtins that transform a function share. `grad(f)` and its kin give a builtin that is
// not in the table, with `f` as its first argument.
#pragma once

#include "lang/builtins/call.h"

namespace mind::lang {

// `builtin` with these first arguments. If the call has further values, it is applied to them.
Object bound(BuiltinCall& call, const Builtin& builtin, List<Object> arguments);

// `grad(function)`
Object gradient_function(Context& context, const Object& function);

inline bool is_float_tensor(const Object& leaf) {
  return leaf.kind == Object::kTensor && is_float(leaf.dtype);
}

// The argument with a node of its own for each float, so that other uses of it do not count.
Object watched(BuiltinCall& call, size_t position, const Object& argument);

}  // namespace mind::lang
