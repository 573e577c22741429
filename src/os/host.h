// What only the compiler and the CUDA back end ask of the system. It exists for Linux alone.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace mind::os {

std::string cpu_name();

// As `getenv`, but null in a program that has more rights than its user.
const char* trusted_variable(const char* name);

// Null after a failure, which `reason` then describes. The library stays loaded.
void* open_library(const std::string& file, std::string& reason);
void* find_symbol(void* library, const char* name);

// With its parents, for this user alone. These three leave a failure for the next access to find.
void make_private_folder(const std::string& folder);
std::vector<std::string> names_in_folder(const std::string& folder);
void remove_file(const std::string& path);
// False if it fails.
bool make_hard_link(const std::string& file, const std::string& link_path);

bool can_run(const std::string& path);

struct ProgramResult {
  bool has_succeeded = false;
  bool was_killed = false;
  std::string output;
  std::string errors;
};
// `input` is its standard input, and `script` its /dev/fd/3. Throws a FileError if it cannot run.
ProgramResult run_program(const std::string& path, std::span<const std::string> arguments,
                          std::string_view input, std::string_view script);

// Unicode's simple case mapping of each code point below `count`. None if the system has none.
std::optional<std::vector<uint32_t>> case_mappings(bool to_upper, uint32_t count);

}  // namespace mind::os
