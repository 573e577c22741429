#pragma once

#include "cpu/kernel.h"

namespace mind::cpu {

// Null unless the map is one of those in simd/formula_loops.h, on inputs with dense rows.
std::unique_ptr<Kernel> prepare_formula(const MapSpec& spec, const Target& target);

}  // namespace mind::cpu
