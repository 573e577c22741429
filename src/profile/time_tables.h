#pragma once

#include "profile/table.h"
#include "profile/time_profile.h"

namespace mind::profile {

// "100 runs of 12.3 us each, on avx512 with up to 2 threads"
std::string headline(const TimeProfile& profile);

Table module_table(const TimeProfile& profile);
Table line_table(const TimeProfile& profile);
// `in_full` names every line of a fused kernel, and its shapes.
Table kernel_table(const TimeProfile& profile, bool in_full);

// All of those, for a terminal.
std::string time_text(const TimeProfile& profile);

}  // namespace mind::profile
