#include "base/utf8.h"

#include <utf8.h>

namespace mind {

size_t character_length(std::string_view text) {
  constexpr size_t kLongestCharacter = 4;
  text = text.substr(0, kLongestCharacter);
  auto end = text.begin();
  if (utf8::find_invalid(text.begin(), text.end()) != end) utf8::unchecked::next(end);
  return end - text.begin();
}

char32_t first_code_point(std::string_view valid_text) {
  return utf8::unchecked::peek_next(valid_text.begin());
}

void append_utf8(std::string& out, char32_t code_point) {
  utf8::unchecked::append(code_point, std::back_inserter(out));
}

std::string with_valid_utf8(std::string_view text) {
  std::string valid;
  for (auto next = text.begin();;) {
    const auto invalid = utf8::find_invalid(next, text.end());
    valid.append(next, invalid);
    if (invalid == text.end()) return valid;
    valid += "\ufffd";
    next = invalid + 1;
  }
}

}  // namespace mind
