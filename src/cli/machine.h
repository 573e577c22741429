#pragma once

#include <string>

namespace mind::cli {

// The report of `mindc info`.
// Looking for a GPU starts its driver, which a child of `fork` then cannot use.
std::string describe_machine(bool as_json, bool looks_for_gpu = false);

}  // namespace mind::cli
