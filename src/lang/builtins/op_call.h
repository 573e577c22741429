#pragma once

#include "lang/builtins/call.h"

namespace mind::lang {

// An argument that the caller has converted itself, by the parameter's first name.
struct ReadyArgument {
  std::string_view parameter;
  ops::Argument value;
};

inline ops::Argument as_argument(Operand operand) {
  if (operand.is_symbolic()) return operand.extent();
  return operand.tensor() ? ops::Argument(operand.tensor()) : operand.number();
}

// Stages an op of the table. The types in its signature say how literals adapt on their way in, and
// how far the results still adapt.
Object stage_op(BuiltinCall& call, List<ReadyArgument> ready = {});

}  // namespace mind::lang
