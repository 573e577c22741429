#pragma once

#include <memory>
#include <vector>

#include "base/function_ref.h"
#include "cuda/api.h"
#include "cuda/generate.h"

namespace mind::cuda {

// A kernel that is on the GPU. It keeps its module loaded.
using LoadedKernel = std::shared_ptr<CUfunc_st>;

// Takes each from a module that is loaded, or else from the disk. The rest are compiled together.
// The kernels are distinct, and the context is current.
std::vector<LoadedKernel> load_kernels(List<const KernelText*> kernels);

void launch_kernel(CUfunc_st* function, const Launch& launch,
                   FunctionRef<uint64_t(const Word&)> value_of, Stream stream);

}  // namespace mind::cuda
