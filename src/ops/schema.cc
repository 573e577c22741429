#include "ops/schema.h"

namespace mind::ops {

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
