#pragma once

#include <unordered_map>

#include "ir/extent_evaluator.h"
#include "onnx/containers.h"
#include "onnx/network.h"
#include "onnx/qdq.h"

namespace mind::onnx {

// Turns a network's steps into a graph, whose shapes may be symbolic.
class Stager {
 public:
  explicit Stager(const Network& of) : network(of) { builder.evaluator = of.evaluator; }

  Values run(const Block& block, List<Value> arguments);
  // One value for each of the step's outputs. Errors name the node.
  Values stage(const Step& step);

  // Null for an absent input.
  Value value(Slot slot);
  // The value, if it is known already and needs no tensor of over `max_elements`.
  std::optional<Tensor> try_evaluate(Value value, int64_t max_elements = 1 << 16);
  // The same. A weight, or a reshape of one, is that very constant. With `replaces_weight`, a
  // transpose of a weight is kept in place of it.
  std::optional<Constant> try_fold(Value value, int64_t max_elements, bool replaces_weight);

  // As in `NodeView`.
  Tensor known(Value value);
  std::vector<Dim> extents_of(Value value);
  std::optional<std::vector<Dim>> find_extents(Value value) { return extents_.find(value); }

  const Network& network;
  Builder builder;
  QuantizedForms quantized;
  Containers containers;
  Value draw;  // A u64 that differs for each call, and for each trip of a loop. It may be null.

 private:
  Values dispatch(const Step& step);
  Values stage_or_explain(const Step& step);
  Value stored_value(Slot slot);
  bool is_container(Slot slot) const;
  Value simplified(Value value);
  std::optional<Tensor> try_evaluate_unless_measured(Value value);

  ExtentEvaluator extents_;

  std::unordered_map<Slot, Value> values_;
  NameId file_ =
      builder.sites().add_name(network.file_name.substr(io::folder_of(network.file_name).size()));
  size_t staged_steps_ = 0;
  int64_t evaluation_cost_ = 0;
};

}  // namespace mind::onnx
