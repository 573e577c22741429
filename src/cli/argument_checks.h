// Refuses options that are valid one by one but make no sense together.
#pragma once

#include "cli/arguments.h"

namespace mind::cli {

// For mindc's commands.
void check_command_options(const Arguments& arguments);

// For `mindc run` and for built executables.
void check_run_options(const Arguments& arguments);

}  // namespace mind::cli
