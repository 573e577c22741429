// Matches tensors and shapes against a model's inputs.
#pragma once

#include "ir/source.h"

namespace mind {

// Whether the shape has the input's rank and its fixed extents.
bool fits(const InputSpec& input, const Shape& shape);

// Fails with E6102 unless each argument has its input's dtype and shape, with one extent for each
// symbol throughout.
void check_arguments(const std::vector<InputSpec>& inputs, List<Tensor> arguments);

// Fixes some axes of the input with this name, and with them their symbols wherever those recur. An
// axis that is left open takes the name that it is given, if any. If no input has the name but an
// axis does, `shape` is that axis's one extent.
void fix_shape(std::vector<InputSpec>& inputs, const std::string& name,
               const std::vector<Dimension>& shape);

// The axes that calls may choose. Those of one name are one axis.
struct OpenAxes {
  explicit OpenAxes(List<InputSpec> inputs);

  // The inputs' types, with one extent for each open axis.
  std::vector<Tensor> placeholders(List<Dim> extents) const;

  std::vector<std::string> names;  // One without a name of its own is "x.shape[0]".
  std::vector<std::pair<size_t, int>> first_places;  // An input, and an axis of it.

 private:
  std::vector<TensorType> patterns_;  // With -1 - i for open axis i.
};

// An open extent is named as it prints.
InputSpec input_of_type(std::string name, const TensorType& type);

}  // namespace mind
