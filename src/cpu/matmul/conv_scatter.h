#pragma once

#include "cpu/kernel.h"

namespace mind::cpu::gemm {

// Behind a max pool, most of a gradient is zero. A call that finds so adds each of the other values
// to the outputs that it reaches, with the same bits. Any other call goes to `dense`, which is
// returned as it is if that could never pay. Without it, a training step of LeNet-5 took 14% longer
// with AVX2 on Zen 5, and one of a wider net of two convs 29% longer.
std::unique_ptr<Kernel> with_scattering(std::unique_ptr<Kernel> dense, const ConvSpec& spec,
                                        const Target& target);

}  // namespace mind::cpu::gemm
