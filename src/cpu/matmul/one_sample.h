#pragma once

#include "cpu/kernel.h"

namespace mind::cpu::gemm {

// A GEMV: one f32 row times small, constant weights, with its loops chosen in advance. Null for any
// other product. Through the general product, small MLPs at batch 1 took 8% to 30% longer on Zen 5,
// and LSTMs 5% to 11%.
std::unique_ptr<Kernel> prepare_one_sample(const MatMulSpec& spec, const Target& target,
                                           const ConstantWeights& weights);

}  // namespace mind::cpu::gemm
