#include "onnx/stager.h"

#include <algorithm>

#include "ir/evaluation_cost.h"
#include "onnx/layout.h"
#include "onnx/operator.h"

namespace mind::onnx {
namespace {

constexpr int64_t kMostEvaluation = 10'000'000;

// If `value` only transposes and reshapes a weight, that weight can be made again from `folded`.
void replace_if_rearranged(Value value, const Constant& folded, Evaluator evaluator) {
  std::vector<std::pair<Op, Dims>> way_back;
  for (; value.node().op == Op::kReshape || value.node().op == Op::kTranspose;
       value = value.operand(0)) {
    const Node node = value.node();
    way_back.emplace_back(node.op, node.op == Op::kReshape
                                       ? value.operand(0).shape()
                                       : node.as<attrs::Transpose>().permutation.inverse());
  }
  if (value.node().op != Op::kConstant) return;
  value.node().payload->constant.drop_elements([way_back, folded, evaluator] {
    Builder builder;
    Value weight = prim::constant(builder, folded);
    for (const auto& [op, dims] : way_back) {
      weight = (op == Op::kReshape ? prim::reshape : prim::transpose)(weight, dims);
    }
    return evaluator(*builder.finish({weight}))[0];
  });
}

}  // namespace

Value Stager::value(Slot slot) {
  if (slot == kAbsent) return {};
  // A new node for each use, because one made inside a branch or a loop ends with it.
  if (const auto& weight = network.weights[slot]) return prim::constant(builder, *weight);
  return values_[slot];
}

std::optional<Tensor> Stager::try_evaluate(Value value, int64_t max_elements) {
  const Value whole = value.node().op == Op::kReshape ? value.operand(0) : value;
  evaluation_cost_ += evaluation_cost(whole, max_elements);
  if (evaluation_cost_ > kMostEvaluation) {
    fail(Code::kLimit, "the model's shapes take too much tensor arithmetic to work out");
  }
  const std::optional<Tensor> tensor = mind::try_evaluate(whole, network.evaluator, max_elements);
  return tensor ? std::optional(tensor->reshaped(value.shape())) : std::nullopt;
}

std::optional<Constant> Stager::try_fold(Value value, int64_t max_elements, bool replaces_weight) {
  const Node& whole = (value.node().op == Op::kReshape ? value.operand(0) : value).node();
  if (whole.op == Op::kConstant) return whole.payload->constant.reshaped(value.shape());
  const std::optional<Tensor> tensor = try_evaluate(value, max_elements);
  if (!tensor) return std::nullopt;
  Constant folded(*tensor);
  if (replaces_weight) replace_if_rearranged(value, folded, network.evaluator);
  return folded;
}

Values Stager::run(const Block& block, List<Value> arguments) {
  require(arguments.size() == block.inputs.size(), "its ", block.role, " takes ",
          block.inputs.size(), " values, but is given ", arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) values_[block.inputs[i]] = arguments[i];
  for (const Step& step : block.steps) {
    const Values results = stage(step);
    for (size_t i = 0; i < step.outputs.size(); ++i) values_[step.outputs[i]] = results[i];
  }
  Values outputs;
  for (const Slot slot : block.outputs) {
    require(slot != kAbsent, "an output of the graph has no value");
    outputs.push_back(value(slot));
  }
  return outputs;
}

// An element-wise operator works on a convolution's result as it lies in memory.
Values Stager::dispatch(const Step& step) {
  if (!step.op->is_elementwise) return NodeView(*this, step).stage();
  Values inputs;
  int rank = 0;
  for (const Slot slot : step.inputs) {
    if (const Value input = inputs.emplace_back(value(slot))) rank = std::max(rank, input.rank());
  }
  const bool moves = std::ranges::any_of(inputs, [&](Value input) {
    return input && input.rank() == rank && is_channels_last(input);
  });
  for (Value& input : inputs) {
    if (moves && input && input.rank() != 0) input = to_channels_last(with_rank(input, rank));
  }
  Values results = NodeView(*this, step, inputs).stage();
  for (Value& result : results) {
    if (moves && result.rank() == rank) result = from_channels_last(result);
  }
  return results;
}

Values Stager::stage(const Step& step) {
  if (++staged_steps_ > kMaxNodes) {
    fail(Code::kLimit, "the model's loops unroll to more than ", kMaxNodes, " nodes");
  }
  SiteTable& sites = builder.sites();
  const SiteScope scope(builder, sites.add({file_, sites.add_name(step.name)}));
  try {
    Values results = dispatch(step);
    results.resize(step.outputs.size());
    for (size_t i = 0; i < results.size(); ++i) {
      if (!results[i] && step.outputs[i] != kAbsent) refuse("its output number ", i + 1);
    }
    return results;
  } catch (const Error& error) {
    if (!error.place.file.empty()) throw;
    Error located(error.code, cat(step.describe(), ": ", error.what()), error.hint);
    located.place.file = network.file_name;
    throw located;
  }
}

}  // namespace mind::onnx
