#pragma once

#include "model/model.h"
#include "transforms/rows.h"

namespace mind {

// A model staged for any number of rows, with the proof that they are independent.
class RowSplit {
 public:
  // `axes` gives each argument's axis of rows, or kNoRows. They all have one extent there.
  RowSplit(const Model& model, List<Tensor> arguments, List<int> axes);

  bool has_effects() const { return program_.graph != nullptr && program_.graph->has_effects(); }
  // The rest is for a split that has been proved.
  bool is_proved() const { return !node_axes_.empty(); }
  bool allows(int64_t rows) const;

  const std::vector<std::string>& output_names() const { return program_.output_names; }
  // Its nodes have the same numbers for every count that is above 0.
  GraphPtr graph_for(int64_t rows) const;
  int axis_of(NodeId id) const { return node_axes_[id]; }
  int axis_of_output(size_t index) const { return axis_of(program_.graph->outputs()[index]); }

 private:
  std::shared_ptr<Symbols> symbols_ = std::make_shared<Symbols>();
  Program program_;
  std::vector<int> node_axes_;
};

}  // namespace mind
