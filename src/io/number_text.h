// Numbers as text, the same in every locale.
#pragma once

#include <optional>

#include "base/scalar.h"

namespace mind::io {

// Whether it is one or more digits and nothing else.
bool is_digits(std::string_view text);

// Whether it is this word, in any case.
bool is_word(std::string_view text, std::string_view lower_case);

// Decimal with an optional sign and exponent, or nan, inf, true or false in any case.
bool is_number(std::string_view text);

// Fractions are rounded to a float. Empty if the text is no number, or is one that the dtype cannot
// hold: a fraction for an integer, a value out of range, or an integer that a float would round.
std::optional<Scalar> parse_number(std::string_view text, DType dtype);

// The shortest text that reads back exactly. A whole float ends in ".0", and a bool is 0 or 1.
void append_number(std::string& out, Scalar value);

// Whether two values, of any dtypes, are the same number. NaN equals NaN.
bool is_same_number(Scalar a, Scalar b);

}  // namespace mind::io
