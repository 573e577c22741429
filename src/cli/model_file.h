#pragma once

#include "cli/console.h"
#include "model/model.h"

namespace mind::cli {

// Writes a model file that holds a graph and no source, so that the runtime library can load it.
void write_model_file(const Model& model, const std::string& path, const Reporter& reporter);

// What `serialize` gives for such a file. A notice lists the shapes that it leaves out.
std::string serialize_as_graph(const Model& model, const Reporter& reporter);

}  // namespace mind::cli
