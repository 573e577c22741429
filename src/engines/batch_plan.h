#pragma once

#include "model/model.h"

namespace mind::engines {

// How a batch of one shape is run: as equal slices and then a shorter one, or else whole.
struct BatchPlan {
  std::vector<std::string> output_names;
  std::vector<TensorType> output_types;

  std::shared_ptr<const Executable> slice;  // The whole batch, if that is not split.
  int64_t slice_count = 1;
  std::shared_ptr<const Executable> rest;  // Null if the slices cover every row.
  // The bytes from one slice to the next, or 0 for an input that all rows share.
  std::vector<int64_t> input_steps;
  std::vector<int64_t> output_steps;

  std::string explanation;

  // Its shapes depend on data, or it draws random numbers. Then only `Model::run` can run it, and
  // the rest says nothing.
  bool needs_plain_call = false;
};

// The arguments either fit the model, or are a stack of samples that each do: along one more
// leading axis, or along a leading axis that the model fixes at 1. `whole` and `sliced` are one
// model, on all the threads and on one.
BatchPlan plan_batch(const Model& whole, const Model& sliced, List<Tensor> arguments);

// Arguments that fit the model: these, or a stand-in for one sample of their stack.
std::vector<Tensor> one_call_of(const Model& model, List<Tensor> arguments);

}  // namespace mind::engines
