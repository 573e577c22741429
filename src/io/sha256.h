#pragma once

#include <string>
#include <string_view>

#include "base/list.h"

namespace mind::io {

// Of the parts one after another, as 64 lower-case hexadecimal digits.
std::string sha256(List<std::string_view> parts);

}  // namespace mind::io
