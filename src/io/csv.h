#pragma once

#include "io/elements.h"
#include "io/read_options.h"

namespace mind::io {

Tensor read_csv(FileBytes file, const ReadOptions& options);

// One line for each index of the first axis, with no header.
Pieces write_csv(const Tensor& tensor);

}  // namespace mind::io
