#include "ops/schema.h"

#include <charconv>

namespace mind::ops {
namespace {

template <class Number>
Scalar parsed(std::string_view text) {
  Number number = 0;
  const char* end = text.data() + text.size();
  MIND_CHECK(std::from_chars(text.data(), end, number).ptr == end);
  return Scalar::load(dtype_of<Number>(), &number);
}

}  // namespace

Argument default_of(const Parameter& parameter) {
  const std::string_view text = parameter.fallback;
  if (text == "none" && parameter.type != Type::kChoice) return {};
  if (parameter.type == Type::kChoice) return choice_of({}, parameter, text);
  if (parameter.type == Type::kPadding) return named_padding({}, text);
  if (parameter.type == Type::kDType) return dtype_from_name(text).value();
  if (parameter.type == Type::kBool) return Scalar{DType::kBool, text == "true" ? 1U : 0U};
  if (text.find_first_of(".e") != std::string_view::npos) return parsed<double>(text);
  const Scalar integer = parsed<int64_t>(text);
  if (parameter.type == Type::kInts) return Shape{integer.as<int64_t>()};
  return integer;
}

Scalar choice_of(std::string_view op, const Parameter& parameter, std::string_view word) {
  const auto same_letter = [](char a, char b) { return (a | 32) == (b | 32); };
  uint64_t position = 0;
  for (std::string_view left = parameter.choices; !left.empty(); ++position) {
    if (std::ranges::equal(word, take_until(left, '|'), same_letter))
      return {DType::kI64, position};
  }
  std::string wanted;
  for (std::string_view left = parameter.choices; !left.empty();) {
    wanted += cat(wanted.empty() ? "" : " or ", quote(take_until(left, '|')));
  }
  fail(Code::kInvalidArgument, op, ": `", parameter.name(), "` must be ", wanted, ", not ",
       quote(word));
}

Amounts named_padding(std::string_view op, std::string_view word) {
  constexpr Parameter kRules{.names = "padding", .choices = "valid|same"};
  return {static_cast<Padding>(choice_of(op, kRules, word).bits)};
}

}  // namespace mind::ops
