// The CUDA back end, as docs/internals/cuda.md describes it.
#pragma once

#include <string>

namespace mind::cuda {

// Lets this program compile for `Device::kCuda`. It loads nothing, and needs no GPU.
void install();

// Where Python's packages are, with colons between, in place of MIND_CUDA_PACKAGES. NVIDIA's
// libraries are sought there too. It must come before their first use.
void search_packages_in(std::string folders);

}  // namespace mind::cuda
