#pragma once

#include "cli/arguments.h"
#include "cli/console.h"

namespace mind::cli {

// What stands in for an input that was not given. Its open extents come from --shape or from the
// other inputs, and are otherwise 1; or for kRandomRows, 9, so that there are rows to split.
enum class Missing : uint8_t { kIsError, kRandom, kRandomRows, kPlaceholder };

// One tensor for each of the model's inputs, from --input and --shape.
std::vector<Tensor> gather_inputs(Model& model, const Arguments& arguments, Missing missing,
                                  const Reporter& reporter);

}  // namespace mind::cli
