#pragma once

#include "model/model.h"

namespace mind {

// The model that mindc has put into the last segment of the program or library that calls this.
Model open_own_model();

}  // namespace mind
