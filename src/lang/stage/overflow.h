// Keeps constants and untyped integers from wrapping in silence. What is known now fails now, and
// the rest is checked at run time, unless it is proved to fit. Version 1 of the language had none
// of these checks, so for it each function only converts or stages.
#pragma once

#include "lang/stage/context.h"

namespace mind::lang {

// `128i8` and `1e39f32`. The lexer lets the first pass, since a minus may come before it.
void check_typed_literal(const Context& context, const Syntax& literal, bool is_negated);
// Fails if an untyped number, or one in a list, lies outside the dtype's range.
void check_conversion(const Context& context, const Object& object, DType dtype);
// Fails on an integer divisor of 0, and on a negative exponent or shift, if it is a constant.
void check_right_operand(Context& context, Operator op, const Object& a, const Object& b);
// For two numbers. Unsigned values wrap, as hashes need, unless `are_literals`.
void check_result(const Context& context, Operator op, const Object& a, const Object& b,
                  bool are_literals = false);

// Converts integers that adapt to another integer dtype.
Value narrowed(Context& context, Value value, DType dtype);

// Stages `function` on operands of this typing. Listed integers get an i64 where the result may
// need one, and neither they nor signed constants may overflow.
Value without_overflow(Context& context, Typing typing, List<Value> operands,
                       FunctionRef<Value(List<Value>)> function);

}  // namespace mind::lang
