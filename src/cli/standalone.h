// A built executable is the runner program, then a serialised model, then a trailer that says where
// the model lies. docs/reference/formats.md gives the layout.
#pragma once

#include "model/model.h"

namespace mind::cli {

// The runner that was built or installed with the running mindc.
std::string find_runner();

// Writes atomically. The bytes depend only on the model and the runner. The runners for CUDA and
// for source lie beside the given one.
void write_executable(const Model& model, const std::string& path, const std::string& cpu_runner);

// The same for Windows, from a stored model that holds a graph.
void write_windows_executable(std::string_view serialized, const std::string& path,
                              const std::string& cpu_runner);

// Whether the path names a regular file of machine code, and so not a source file.
bool is_executable_file(const std::string& path);

// The model in a built executable.
Model read_executable(const std::string& path);

}  // namespace mind::cli
