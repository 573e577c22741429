#pragma once

#include "cpu/kernel.h"

namespace mind::cpu::gemm {

// One f32 row times small, constant weights takes tens of nanoseconds, so choosing among tiles in
// each call would show. Null for any other product.
std::unique_ptr<Kernel> prepare_one_sample(const MatMulSpec& spec, const Target& target,
                                           const ConstantWeights& weights);

// Two such products of one width, as in a recurrent step, taken together a group of columns at a
// time. Arguments: those of each in turn.
std::unique_ptr<Kernel> prepare_sample_pair(const std::array<const MatMulSpec*, 2>& specs,
                                            const Target& target,
                                            const std::array<ConstantWeights, 2>& weights);

}  // namespace mind::cpu::gemm
