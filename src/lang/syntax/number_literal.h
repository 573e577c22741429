#pragma once

#include <string_view>

#include "base/scalar.h"

namespace mind::lang {

struct NumberLiteral {
  Scalar value;        // An i64 or an f64 unless it is typed.
  bool typed = false;  // By a suffix, or by being too large for an i64.
};

// The length of the number that `text` starts with, with any letters that are stuck to it.
size_t number_length(std::string_view text);

// Fails with E1005.
NumberLiteral parse_number(std::string_view text);

// Whether an integer dtype holds this value.
bool fits(__int128 value, DType dtype);
__int128 exact_integer(Scalar value);

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_letter(char c) { return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_'; }

}  // namespace mind::lang
