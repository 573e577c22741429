// `--emit=shared`: a copy of a prebuilt library, given a model and names of its own.
#pragma once

#include "model/model.h"

namespace mind::cli {

// Writes the library and, beside it, its header. For libNAME.so that is NAME.h, and every function
// starts with NAME. The prebuilt library lies beside `runner`.
void write_shared_library(const Model& model, const std::string& path, const std::string& runner);

}  // namespace mind::cli
