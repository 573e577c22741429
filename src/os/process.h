// The running program.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mind::os {

// The words of the command line in UTF-8, given those that `main` received.
std::vector<std::string> command_line(int argc, const char* const* argv);

// The path of the running program.
std::string own_executable();
// What mindc added to the executable or library that holds this code. None if that was cut short.
std::optional<std::string_view> own_model_bytes();

// The most memory that this program has had resident.
int64_t peak_memory_bytes();

}  // namespace mind::os
