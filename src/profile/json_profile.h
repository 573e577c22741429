#pragma once

#include "profile/memory_profile.h"
#include "profile/time_profile.h"

namespace mind::profile {

std::string time_json(const TimeProfile& profile);
std::string memory_json(const MemoryProfile& profile);

// In Chrome's Trace Event Format.
std::string chrome_trace(const TimeProfile& profile);

}  // namespace mind::profile
