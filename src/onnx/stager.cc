#include "onnx/stager.h"

#include <algorithm>

#include "base/symbols.h"
#include "ir/evaluation_cost.h"
#include "ir/measure.h"
#include "onnx/layout.h"
#include "onnx/operator.h"
#include "ops/ops.h"

namespace mind::onnx {
namespace {

constexpr int64_t kMostEvaluation = 10'000'000;
constexpr int64_t kMostMeasuredElements = 256;

// As `measure`, for a tensor of more elements than a shape has axes.
std::vector<Dim> measure_in_parts(Value value) {
  const int64_t count = value.count();
  if (count > kMostMeasuredElements)
    fail(Code::kNotConstant, "a shape depends on all the elements of ", value.type());
  constexpr int64_t kPart = kMaxRank / 2;
  std::vector<Dim> words;
  for (int64_t first = 0; first < count; first += kPart) {
    const Shape part = measure(ops::slice_axis(ops::flatten(value), 0, {first, first + kPart}));
    words.insert(words.end(), part.begin(), part.end());
  }
  return words;
}

// If `value` only transposes and reshapes a weight, that weight can be made again from `folded`.
void replace_if_rearranged(Value value, const Constant& folded, Evaluator evaluator) {
  std::vector<std::pair<Op, Dims>> way_back;
  for (; value.node().op == Op::kReshape || value.node().op == Op::kTranspose;
       value = value.operand(0)) {
    const Node node = value.node();
    way_back.emplace_back(node.op, node.op == Op::kReshape
                                       ? Dims(value.operand(0).shape())
                                       : node.as<attrs::Transpose>().permutation.inverse());
  }
  if (value.node().op != Op::kConstant) return;
  value.node().payload->constant.drop_elements([way_back, folded, evaluator] {
    Builder builder;
    Value weight = prim::constant(builder, folded);
    for (const auto& [op, dims] : way_back) {
      weight = op == Op::kReshape ? prim::reshape(weight, dims) : prim::transpose(weight, dims);
    }
    return evaluator(*builder.finish({weight}))[0];
  });
}

}  // namespace

Value Stager::value(Slot slot) {
  if (slot == kAbsent) return {};
  const auto form = network.forms.find(slot);
  if (form == network.forms.end()) return stored_value(slot);
  if (form->second == Network::Form::kLeftOut) return containers.add_nothing(builder);
  if (form->second == Network::Form::kStrings)
    return containers.add(from_padded(stored_value(slot)));
  const auto [keys, values] = network.map_parts.at(slot);
  return containers.add(Map{value(keys), value(values)});
}

bool Stager::is_container(Slot slot) const {
  if (!network.forms.empty() && network.forms.contains(slot)) return true;
  const auto found = containers.is_empty() ? values_.end() : values_.find(slot);
  return found != values_.end() && containers.holds(found->second);
}

Value Stager::stored_value(Slot slot) {
  // A new node for each use, because one made inside a branch or a loop ends with it.
  const auto& weight = network.weights[slot];
  if (weight == nullptr) return values_[slot];
  const Value constant = prim::constant(builder, *weight);
  const auto small = network.small_slots.find(slot);
  if (small == network.small_slots.end() || !small->second.packed_shape) return constant;
  return small->second.type->decode(constant, *small->second.packed_shape);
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

// Evaluating pins the extents that the value depends on. That costs a compilation for each shape of
// the inputs, but would cost one for each call if the extents came from data.
std::optional<Tensor> Stager::try_evaluate_unless_measured(Value value) {
  const bool is_measured = value.node().is_symbolic && builder.graph().has_measures();
  return is_measured && !builder.is_in_region() ? std::nullopt : try_evaluate(value);
}

Tensor Stager::known(Value value) {
  if (const std::optional<Tensor> tensor = try_evaluate(value)) return *tensor;
  const bool is_real = is_float(value.dtype());
  const Tensor tensor({is_real ? compute_dtype(value.dtype()) : DType::kI64, Dims(value.shape())});
  const size_t word_bytes = is_real ? sizeof(uint32_t) : sizeof(int64_t);
  std::byte* next = tensor.data();
  for (const Dim word : measure_in_parts(value)) {
    if (knowledge_of(word) != Knowledge::kGiven)
      fail(Code::kNotConstant, "a value decides a shape, but is not known until the model runs");
    const int64_t number = word;
    next = std::copy_n(reinterpret_cast<const std::byte*>(&number), word_bytes, next);
  }
  return tensor.cast(value.dtype());
}

std::vector<Dim> Stager::extents_of(Value value) {
  const auto evaluate_or_measure = [&](Value part) -> std::optional<std::vector<Dim>> {
    const std::optional<Tensor> tensor = try_evaluate_unless_measured(part);
    if (!tensor) return measure_in_parts(part);
    std::vector<Dim> extents(tensor->count());
    for (int64_t i = 0; i < tensor->count(); ++i) extents[i] = tensor->at(i).as<int64_t>();
    return extents;
  };
  if (is_float(value.dtype())) value = prim::cast(value, DType::kI64);
  return extents_.force(value, evaluate_or_measure).value();
}

// What is picked out of a symbolic shape is often a plain number, and should count as one.
Value Stager::simplified(Value value) {
  if (!value || containers.holds(value) || !value.node().is_constant || !value.node().is_symbolic ||
      is_float(value.dtype()))
    return value;
  const std::optional<std::vector<Dim>> extents = extents_.find(value);
  if (!extents) return value;
  if (std::ranges::all_of(*extents, &Dim::is_fixed)) {
    const std::vector<int64_t> numbers(extents->begin(), extents->end());
    return prim::constant(builder, Tensor::of<int64_t>(value.shape(), numbers).cast(value.dtype()));
  }
  if (extents->size() != 1 || value.dtype() == DType::kBool) return value;
  return prim::reshape(prim::extent(builder, extents->front(), value.dtype()), value.shape());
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
  if (!step.op->takes_containers &&
      std::ranges::any_of(step.inputs, [&](Slot slot) { return is_container(slot); }))
    return stage_on_strings(NodeView(*this, step), step);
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

// An error should give shapes as the model has them, so the node is then staged again on those.
Values Stager::stage_or_explain(const Step& step) {
  try {
    return dispatch(step);
  } catch (const Error& error) {
    const auto is_moved = [&](Slot slot) {
      return slot != kAbsent && is_channels_last(value(slot));
    };
    if (error.place.file.empty() && step.blocks.empty() &&
        std::ranges::any_of(step.inputs, is_moved)) {
      Values plain;
      for (const Slot slot : step.inputs)
        plain.push_back(is_moved(slot) ? prim::identity(value(slot)) : value(slot));
      NodeView(*this, step, plain).stage();
    }
    throw;
  }
}

Values Stager::stage(const Step& step) {
  if (++staged_steps_ > kMaxNodes) {
    fail(Code::kLimit, "the model's loops unroll to more than ", kMaxNodes, " nodes");
  }
  SiteTable& sites = builder.sites();
  const SiteScope scope(builder, sites.add({file_, sites.add_name(step.name)}));
  try {
    const NodeView node(*this, step);
    const Value on_integers = quantized.tensors.empty() ? Value() : stage_on_quantized(node, step);
    Values results = on_integers ? Values{on_integers} : stage_or_explain(step);
    if (!quantized.tensors.empty() && !results.empty()) note_quantized_sum(node, step, results[0]);
    results.resize(step.outputs.size());
    for (size_t i = 0; i < results.size(); ++i) {
      if (!results[i] && step.outputs[i] != kAbsent) refuse("its output number ", i + 1);
      results[i] = simplified(results[i]);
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
