#include "lang/syntax/number_literal.h"

#include <algorithm>
#include <charconv>

#include "lang/syntax/tree.h"

namespace mind::lang {
namespace {

int base_of(std::string_view text) {
  if (text.size() < 2 || text[0] != '0') return 10;
  return text[1] == 'x' || text[1] == 'X' ? 16 : text[1] == 'b' ? 2 : text[1] == 'o' ? 8 : 10;
}

[[noreturn]] void fail_number(std::string_view text, std::string_view why) {
  fail(Code::kBadNumber, '`', text.substr(0, 40), text.size() > 40 ? "...` " : "` ", why);
}

}  // namespace

size_t number_length(std::string_view text) {
  const auto at = [&](size_t i) { return i < text.size() ? text[i] : '\0'; };
  const bool decimal = base_of(text) == 10;
  for (size_t end = 1;; ++end) {
    const char c = at(end);
    const char next = at(end + 1);
    if (is_digit(c) || is_letter(c)) continue;
    if (!decimal) return end;
    if ((c == '+' || c == '-') && (at(end - 1) | 32) == 'e' && is_digit(next)) continue;
    // In `0..n` and `2.sqrt()` the point is not the number's.
    const bool exponent_follows =
        (next | 32) == 'e' && (is_digit(at(end + 2)) || at(end + 2) == '-');
    if (c == '.' && is_digit(next)) continue;
    const bool has_point =
        text.substr(0, end).find_first_not_of("0123456789_") != std::string_view::npos;
    if (c != '.' || has_point || next == '.' || (is_letter(next) && !exponent_follows)) return end;
  }
}

bool fits(__int128 value, DType dtype) {
  return value >= exact_integer(lowest_of(dtype)) && value <= exact_integer(highest_of(dtype));
}

__int128 exact_integer(Scalar value) {
  return value.dtype == DType::kU64 ? __int128{value.bits} : __int128{value.as<int64_t>()};
}

NumberLiteral parse_number(std::string_view text) {
  std::string without_underscores;
  std::string_view digits = text;
  if (text.find('_') != std::string_view::npos) {
    std::ranges::remove_copy(text, std::back_inserter(without_underscores), '_');
    digits = without_underscores;
  }
  const int base = base_of(digits);
  if (base != 10) digits.remove_prefix(2);
  const char* end = digits.data() + digits.size();

  uint64_t integer = 0;
  double real = 0;
  std::from_chars_result read = std::from_chars(digits.data(), end, integer, base);
  const bool is_real =
      base == 10 && read.ptr != end && (*read.ptr == '.' || (*read.ptr | 32) == 'e');
  if (is_real) read = std::from_chars(digits.data(), end, real);
  if (read.ec == std::errc::result_out_of_range) fail_number(text, "is out of range");
  if (read.ec != std::errc()) fail_number(text, "is not a number");

  if (read.ptr == end) {
    if (is_real) return {Scalar::of(DType::kF64, real)};
    if (integer > INT64_MAX) return {{DType::kU64, integer}, true};
    return {{DType::kI64, integer}};
  }
  const std::optional<DType> dtype = dtype_from_spelling({read.ptr, end});
  if (!dtype || dtype == DType::kBool || (is_real && !is_float(*dtype))) {
    fail_number(text, "is not a number");
  }
  if (is_real) return {Scalar::of(*dtype, real), true};
  // A signed dtype takes one more than its largest value, so that `-128i8` can be written.
  const uint64_t most = highest_of(*dtype).bits + (is_unsigned(*dtype) ? 0 : 1);
  if (is_integer(*dtype) && integer > most) fail_number(text, "is out of range");
  return {Scalar::of(*dtype, integer), true};
}

}  // namespace mind::lang
