// The CUDA back end, as docs/internals/cuda.md describes it.
#pragma once

namespace mind::cuda {

// Lets this program compile for `Device::kCuda`. It loads nothing, and needs no GPU.
void install();

}  // namespace mind::cuda
