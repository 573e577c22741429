// The runtime library leaves this out, because not every C++ library can parse a float.
#include <charconv>

#include "ops/schema.h"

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

}  // namespace mind::ops
