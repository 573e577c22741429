#include "io/number_text.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>

#include "base/text.h"

namespace mind::io {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

// Rewrites the spellings that from_chars does not take.
std::string_view plain_form(std::string_view text) {
  if (is_word(text, "true")) return "1";
  if (is_word(text, "false")) return "0";
  return text.substr(text.starts_with('+') && !text.starts_with("+-") ? 1 : 0);
}

template <class T>
std::errc parse_all(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return end == text.data() + text.size() ? error : std::errc::invalid_argument;
}

// Whether a number that no double holds is too small, and not too large.
bool is_tiny(std::string_view text) {
  const std::string_view digits = text.substr(0, text.find_first_of("eE"));
  const auto point = static_cast<int64_t>(std::min(digits.find('.'), digits.size()));
  const int64_t whole_digits = point - static_cast<int64_t>(digits.find_first_of("123456789"));
  const std::string exponent(text.substr(std::min(digits.size() + 1, text.size())));
  return std::strtoll(exponent.c_str(), nullptr, 10) < -whole_digits;
}

std::optional<Scalar> parse_float(std::string_view text, DType dtype) {
  // Going through double would round twice.
  if (float single = 0; dtype == DType::kF32 && parse_all(text, single) == std::errc()) {
    return Scalar::of(dtype, single);
  }
  double value = 0;
  const std::errc error = parse_all(text, value);
  if (error == std::errc::result_out_of_range) {
    if (!is_tiny(text)) return std::nullopt;
    value = text.starts_with('-') ? -0.0 : 0.0;
  } else if (error != std::errc()) {
    return std::nullopt;
  }
  const Scalar rounded = Scalar::of(dtype, value);
  if (std::isinf(rounded.as<double>()) && !std::isinf(value)) return std::nullopt;
  return rounded;
}

// The digits from the first to the last that is not zero.
std::string significant_digits(std::string_view text) {
  std::string digits(text.substr(0, text.find_first_of("eE")));
  std::erase_if(digits, std::not_fn(is_digit));
  digits.erase(digits.find_last_not_of('0') + 1);
  return digits.erase(0, digits.find_first_not_of('0'));
}

// Plain digits must be kept exactly. With a point or an exponent, as savetxt writes integers, a
// whole number may be a float that was rounded for printing, so its significant digits must be
// kept.
bool rounds_integer(std::string_view text, Scalar value) {
  constexpr double kExactInEveryFloat = 256;
  double kept = std::abs(value.as<double>());
  if (kept < kExactInEveryFloat || !std::isfinite(kept)) return false;
  char printed[320];  // The largest double has 309 digits.
  const auto differs = [&](std::chars_format format, size_t precision) {
    const char* end =
        std::to_chars(printed, std::end(printed), kept, format, static_cast<int>(precision)).ptr;
    return significant_digits({printed, end}) != significant_digits(text);
  };
  const bool is_small = kept < (value.dtype == DType::kF64 ? 0x1p53 : 0x1p24);
  if (is_digits(text.substr(text.starts_with('-')))) {
    return !(is_small && size_of(value.dtype) >= 4) && differs(std::chars_format::fixed, 0);
  }
  double written = 0;
  if (is_small || parse_all(text, written) != std::errc() || std::abs(written) > 0x1p63)
    return false;
  if (value.dtype != DType::kF64) kept = std::abs(static_cast<float>(written));
  const std::string digits = significant_digits(text);
  const bool is_whole = digits.size() <= cat(static_cast<uint64_t>(std::abs(written))).size();
  return is_whole && differs(std::chars_format::scientific, digits.size() - 1);
}

std::optional<Scalar> parse_exact(std::string_view text) {
  if (int64_t value = 0; parse_all(text, value) == std::errc()) {
    return Scalar::of(DType::kI64, value);
  }
  if (uint64_t value = 0; parse_all(text, value) == std::errc()) {
    return Scalar::of(DType::kU64, value);
  }
  // Such as 3.0 or 3e2. From 2^53 on, the double may not be what the text says.
  if (double value = 0; parse_all(text, value) == std::errc() && std::abs(value) < 0x1p53) {
    return Scalar::of(DType::kF64, value);
  }
  return std::nullopt;
}

}  // namespace

bool is_digits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, is_digit);
}

bool is_word(std::string_view text, std::string_view lower_case) {
  const auto lower = [](char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter | 0x20 : letter;
  };
  return std::ranges::equal(text, lower_case, {}, lower);
}

bool is_number(std::string_view text) {
  double value = 0;
  return parse_all(plain_form(text), value) != std::errc::invalid_argument;
}

std::optional<Scalar> parse_number(std::string_view text, DType dtype) {
  if (is_float(dtype)) {
    const std::optional<Scalar> value = parse_float(plain_form(text), dtype);
    return value && rounds_integer(plain_form(text), *value) ? std::nullopt : value;
  }
  const std::optional<Scalar> exact = parse_exact(plain_form(text));
  if (!exact || !is_same_number(exact->cast(dtype), *exact)) return std::nullopt;
  return exact->cast(dtype);
}

void append_number(std::string& out, Scalar value) {
  if (!is_float(value.dtype)) {
    return is_unsigned(value.dtype) ? append_text(out, value.as<uint64_t>())
                                    : append_text(out, value.as<int64_t>());
  }
  const size_t start = out.size();
  value.dtype == DType::kF64 ? append_text(out, value.as<double>())
                             : append_text(out, value.as<float>());
  if (out.find_first_of(".en", start) == out.npos) out += ".0";
}

bool is_same_number(Scalar a, Scalar b) {
  const auto first = a.as<double>();
  const auto second = b.as<double>();
  if (first != second) return std::isnan(first) && std::isnan(second);
  // Doubles cannot tell large integers apart.
  if (first < 0) return a.as<int64_t>() == b.as<int64_t>();
  const bool saturates = first >= 0x1p64 && is_float(a.dtype) != is_float(b.dtype);
  return !saturates && a.as<uint64_t>() == b.as<uint64_t>();
}

}  // namespace mind::io
