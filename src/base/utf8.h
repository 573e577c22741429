#pragma once

#include <string>
#include <string_view>

namespace mind {

constexpr bool starts_character(char byte) { return (byte & 0xc0) != 0x80; }

// The bytes in the character that `text` starts with, or 0 if that is not valid UTF-8.
size_t character_length(std::string_view text);
char32_t first_code_point(std::string_view valid_text);
void append_utf8(std::string& out, char32_t code_point);

// Each invalid byte becomes one U+FFFD, so a column that counted it as a character stays right.
std::string with_valid_utf8(std::string_view text);

}  // namespace mind
