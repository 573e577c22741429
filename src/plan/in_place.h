#pragma once

#include <cstdint>

namespace mind::plan {

// An output that takes the memory of an input of the same type.
struct InPlace {
  uint32_t input;
  uint32_t output;

  bool operator==(const InPlace&) const = default;
};

}  // namespace mind::plan
