#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace mind::cli {

// How the Windows runner starts, as LLD links it.
inline constexpr std::string_view kPeMagic{"MZx\0", 4};

// Gives the Windows runner a last section, for `size` bytes that are to follow the result, and
// then `section_padding(size)` zeros. The loader maps the model, and a signature covers it.
// Whatever does not fit is E6104.
std::string with_last_section(std::string_view runner, uint64_t size);
size_t section_padding(uint64_t size);

// The contents of that section.
std::string_view last_section(std::string_view image);

}  // namespace mind::cli
