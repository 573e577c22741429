#pragma once

#include "cpu/kernel.h"
#include "kernel/fft_spec.h"

namespace mind::cpu {

// Does a transform, and then the dense copies of its real and its imaginary parts, which nothing
// else reads. It takes the three steps' arguments, and writes straight to the copies.
std::unique_ptr<Kernel> prepare_fft_into_parts(const FftSpec& spec, const Target& target);

}  // namespace mind::cpu
