// Numbers that are made from symbolic extents. They act as the plain numbers that they stand for,
// so a program means the same whether or not its extents are symbols.
#pragma once

#include "lang/stage/context.h"

namespace mind::lang {

// An untyped float. It is staged anew for each use, since a node ends with its branch or loop.
struct Formula {
  Operator op;
  Object left;
  Object right;
  int depth;
};

// `a op b` for two numbers, of which at least one is open. None if it needs their values.
std::optional<Object> fold_open(Context& context, Operator op, const Object& a, const Object& b);

// The plain number, for which the graph then holds alone.
Object pinned(const Object& number);

// Whether an open number converts to this dtype for all ordinary extents.
bool stays_in(const Object& number, DType dtype);
// The scalar in the graph, for a dtype in which the number stays.
Value staged_open(Builder& builder, const Object& number, DType dtype);

}  // namespace mind::lang
