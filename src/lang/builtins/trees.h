// Maps and sums over the parts of structs and tuples.
#pragma once

#include "lang/builtins/call.h"

namespace mind::lang {

// Something built like the trees, of what `change` gives for each set of their leaves. A number or
// a tensor in a tree's place goes with each of the others' leaves. Strings stay as they are.
Object map_trees(BuiltinCall& call, List<Object> trees, FunctionRef<Object(List<Object>)> change);

}  // namespace mind::lang
