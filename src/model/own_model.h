#pragma once

#include "model/model.h"

namespace mind {

// The model that mindc has put into the last segment of the program or library that calls this.
Model open_own_model();

// Calls `open`, and names the file in any error about its format.
Model naming_file(const std::string& path, FunctionRef<Model()> open);

}  // namespace mind
