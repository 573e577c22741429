// A map whose result goes straight into a slice, as in `u[1:-1] += u[2:] - u[:-2]`.
#pragma once

#include <optional>

#include "cpu/kernel.h"

namespace mind::cpu {

// Does a map with one output, and then the copy of that whole output, which nothing else reads. It
// takes both steps' arguments. `shifts` says, for each input that lies in the copy's destination,
// how many elements after the slice it starts. Null where the two steps are better left apart.
std::unique_ptr<Kernel> prepare_slice_map(const MapSpec& map, const CopySpec& copy,
                                          List<std::optional<int64_t>> shifts,
                                          const Target& target);

}  // namespace mind::cpu
