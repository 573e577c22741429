// The C++ for the elements of a map, which several kernels hold.
#pragma once

#include "cuda/kernel_writer.h"

namespace mind::cuda {

// Defines v0, v1 and so on at the position `at`, given the C++ for each input's element.
void write_values(KernelWriter& out, const MapSpec& spec, const std::vector<std::string>& inputs,
                  std::string_view indent);

// How the `width` positions of a thread lie in a tensor.
enum class Spacing : uint8_t { kOnePlace, kPack, kApart };
Spacing spacing_of(const StepView& step, size_t argument, DType dtype, const Layout& layout,
                   int64_t width);

}  // namespace mind::cuda
