#include "base/format.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/utf8.h"

namespace mind {
namespace {

constexpr int64_t kMostPrinted = 1000;
constexpr int64_t kEdgeItems = 3;
// The largest f64 has 309 digits before its point.
constexpr size_t kLongestNumber = Format::kMostDigits + 320;

bool is_one_of(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

// The first `count` characters of UTF-8 text.
std::string_view first_characters(std::string_view text, int count) {
  size_t end = 0;
  while (end < text.size() && (!starts_character(text[end]) || count-- > 0)) ++end;
  return text.substr(0, end);
}

char take_one_of(std::string_view& spec, std::string_view letters) {
  if (spec.empty() || !is_one_of(spec[0], letters)) return 0;
  const char letter = spec[0];
  spec.remove_prefix(1);
  return letter;
}

std::optional<int> take_count(std::string_view& spec) {
  std::optional<int> count;
  while (const char digit = take_one_of(spec, "0123456789")) {
    count = count.value_or(0) * 10 + (digit - '0');
    if (*count > Format::kMostDigits)
      fail(Code::kLimit, "a format's width or precision is over ", Format::kMostDigits);
  }
  return count;
}

int base_of(char style) {
  return is_one_of(style, "xX") ? 16 : style == 'o' ? 8 : style == 'b' ? 2 : 10;
}

template <class... Arguments>
std::string to_text(Arguments... arguments) {
  char text[kLongestNumber];
  return {text, std::to_chars(text, std::end(text), arguments...).ptr};
}

// 1.5e3, with no plus and no leading zero in the exponent.
template <class T>
std::string scientific(T number, std::optional<int> precision) {
  constexpr auto kForm = std::chars_format::scientific;
  const std::string text = precision ? to_text(number, kForm, *precision) : to_text(number, kForm);
  const size_t exponent = text.find('e') + 1;
  return cat(text.substr(0, exponent), std::stoi(text.substr(exponent)));
}

std::string digits_of(Scalar number, const Format& format) {
  if (!std::isfinite(number.as<double>())) return cat(number);
  if (is_one_of(format.style, "eE")) {
    if (is_integer(number.dtype)) return scientific(number.as<long double>(), format.precision);
    return number.dtype == DType::kF64 ? scientific(number.as<double>(), format.precision)
                                       : scientific(number.as<float>(), format.precision);
  }
  if (base_of(format.style) != 10) return to_text(number.bits, base_of(format.style));
  if (!format.precision && format.style != 'f') return cat(number);
  const int decimals = format.precision.value_or(6);
  if (is_float(number.dtype))
    return to_text(number.as<double>(), std::chars_format::fixed, decimals);
  return cat(number, decimals > 0 ? "." : "", std::string(decimals, '0'));
}

void append_padded(std::string& out, std::string_view text, const Format& format, char align) {
  const int64_t missing =
      std::max<int64_t>(format.width - std::ranges::count_if(text, starts_character), 0);
  if (format.align != 0) align = format.align;
  const int64_t before = align == '<' ? 0 : align == '^' ? missing / 2 : missing;
  for (int64_t i = 0; i < before; ++i) out += format.fill;
  out += text;
  for (int64_t i = before; i < missing; ++i) out += format.fill;
}

void append_block(std::string& out, const Tensor& tensor, const Format& format, int axis,
                  int64_t first) {
  const Shape& shape = tensor.shape();
  if (axis == shape.size()) return append_formatted(out, tensor.at(first), format);
  const std::string separator =
      axis + 1 == shape.size() ? ", " : ",\n" + std::string(axis + 1, ' ');
  const bool elide = tensor.count() > kMostPrinted && shape[axis] > 2 * kEdgeItems;
  out += '[';
  for (int64_t i = 0; i < shape[axis]; ++i) {
    if (i > 0) out += separator;
    if (elide && i == kEdgeItems) {
      out += "..." + separator;
      i = shape[axis] - kEdgeItems;
    }
    append_block(out, tensor, format, axis + 1, first + i * shape.product(axis + 1, shape.size()));
  }
  out += ']';
}

}  // namespace

Format Format::parse(std::string_view spec) {
  Format format;
  std::string_view rest = spec;
  const std::string_view fill = first_characters(rest, 1);
  if (rest.size() > fill.size() && is_one_of(rest[fill.size()], "<^>")) {
    format.fill = fill;
    rest.remove_prefix(fill.size());
  }
  format.align = take_one_of(rest, "<^>");
  format.plus = take_one_of(rest, "+") != 0;
  format.base_prefix = take_one_of(rest, "#") != 0;
  format.zeros = take_one_of(rest, "0") != 0;
  format.width = take_count(rest).value_or(0);
  const bool has_point = take_one_of(rest, ".") != 0;
  if (has_point) format.precision = take_count(rest);
  format.style = take_one_of(rest, "eEfdxXob");
  // Rust prints a list or a struct only with `?`. Here it changes nothing.
  const bool is_debug = format.style == 0 && take_one_of(rest, "?") != 0;
  if (!rest.empty() || has_point != format.precision.has_value() ||
      (format.precision && is_one_of(format.style, "dxXob")) ||
      (format.base_prefix && !is_debug && base_of(format.style) == 10)) {
    throw_error(Code::kInvalidArgument, cat("the format ", quote(spec), " is not understood"),
                "formats look like {:.3}, {:>8}, {:+08.2}, {:.2e} and {:#x}");
  }
  return format;
}

void Format::expect_to_suit(DType dtype) const {
  if (dtype == DType::kBool && (plus || zeros || precision || style != 0))
    fail(Code::kInvalidArgument, "a bool's format can give only a width and an alignment");
  if (is_float(dtype) && is_one_of(style, "dxXob"))
    fail(Code::kInvalidArgument, "the format `", style, "` is for integers, not for a float");
}

void Format::expect_to_suit_text() const {
  if (plus || zeros || style != 0)
    fail(Code::kInvalidArgument, "this format is for numbers, not for text");
}

void append_formatted(std::string& out, std::string_view text, const Format& format) {
  append_padded(out, format.precision ? first_characters(text, *format.precision) : text, format,
                '<');
}

void append_formatted(std::string& out, Scalar number, const Format& format) {
  if (number.dtype == DType::kBool) return append_padded(out, cat(number), format, '<');
  std::string text = digits_of(number, format);
  if (is_one_of(format.style, "EX") && std::isfinite(number.as<double>())) {
    for (char& letter : text) letter = letter >= 'a' ? static_cast<char>(letter - 32) : letter;
  }
  std::string prefix = text[0] == '-' ? "-" : "";
  text.erase(0, prefix.size());
  if (prefix.empty() && format.plus && !std::isnan(number.as<double>())) prefix = "+";
  if (format.base_prefix && format.style != 0)
    prefix += cat('0', format.style == 'X' ? 'x' : format.style);
  const int64_t missing = format.width - std::ssize(prefix) - std::ssize(text);
  if (format.zeros && missing > 0) prefix.append(missing, '0');
  append_padded(out, prefix + text, format, '>');
}

void append_formatted(std::string& out, const Tensor& tensor, const Format& format) {
  if (tensor.count() == 0) return append_text(out, "[]");
  append_block(out, tensor, format, 0, 0);
}

}  // namespace mind
