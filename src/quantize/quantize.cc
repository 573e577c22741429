#include "quantize/quantize.h"

#include <cmath>
#include <map>
#include <set>

#include "base/float_mode.h"
#include "ir/evaluate.h"
#include "ops/ops.h"
#include "ops/quantization.h"
#include "passes/rewriter.h"

namespace mind::quantize {
namespace {

using namespace ops;

// A smaller weight saves next to nothing.
constexpr int64_t kLeastElements = 4096;
// Smaller tables tend to hold positions or angles, which need their precision.
constexpr int64_t kLeastTableElements = 1 << 20;
// A first layer and a depthwise one have fewer, and lose the most for the least gain.
constexpr int64_t kLeastInputChannels = 8;

// A language model's activations have outliers, each of which coarsens its whole block.
constexpr int64_t kDefaultBlockOfBytes = 128;

bool is_weight(Value x, int rank, int64_t least) {
  return x.node().is_constant && !x.node().is_symbolic && x.rank() == rank &&
         x.dtype() != DType::kF64 && is_float(x.dtype()) && x.count() >= least && !uniform_value(x);
}

int64_t bytes_of_constants(const Graph& graph) {
  std::set<int64_t> seen;
  int64_t bytes = 0;
  passes::any_node(graph, [&](const Graph& /*owner*/, const Node& node) {
    if (node.op == Op::kConstant && seen.insert(node.payload->constant.identity()).second)
      bytes += node.payload->constant.byte_count();
    return false;
  });
  return bytes;
}

class Quantizer final : public passes::Rewriter {
 public:
  Quantizer(const Graph& graph, const Request& request)
      : Rewriter(graph), request_(request), total_bytes_(bytes_of_constants(graph)) {}

  // Of the weights that the program computes, and does not hold as constants.
  int64_t computed_bytes() const { return computed_bytes_; }
  int64_t weight_count() const { return weight_count_; }

 private:
  Value rewrite(const Graph& graph, NodeId id, List<Value> operands) override {
    const Node& node = graph[id];
    if (node.is_constant) return copy(node, operands);
    if (node.op == Op::kMatMul && is_weight(operands[1], 2, kLeastElements))
      return times_rows(operands[0], matrix_transpose(operands[1]));
    if (node.op == Op::kMatMul && is_weight(operands[0], 2, kLeastElements))
      return matrix_transpose(times_rows(matrix_transpose(operands[1]), operands[0]));
    if (node.op == Op::kConv && is_weight(operands[1], 4, kLeastElements) &&
        operands[1].shape()[2] >= kLeastInputChannels)
      return convolution(node.as<attrs::Conv>(), operands[0], operands[1]);
    if (node.op != Op::kGather || node.as<attrs::Gather>().axis != 0 ||
        !is_weight(operands[0], 2, kLeastTableElements))
      return copy(node, operands);
    QuantizedTensor table = narrowed(operands[0], bits(), block());
    table.values = gather(table.values, operands[1]);
    if (table.scales) table.scales = gather(table.scales, operands[1]);
    return cast(slice_axis(dequantize(table), -1, {0, node.shape().back()}), node.dtype());
  }

  int bits() const {
    return request_.format == Format::kBF16 ? 16 : request_.format == Format::kInt4 ? 4 : 8;
  }

  int64_t block() const {
    return request_.block == 0 && request_.format == Format::kInt8 ? kDefaultBlockOfBytes
                                                                   : request_.block;
  }

  Value times_rows(Value x, Value rows) {
    const QuantizedTensor weights = narrowed(rows, bits(), block());
    return weights.scales ? quantized_matmul(x, weights, true)
                          : prim::matmul(x, matrix_transpose(dequantize(weights)));
  }

  Value convolution(const attrs::Conv& conv, Value image, Value filter) {
    const Value rows = matrix_transpose(flatten(filter, 0, 2));
    const QuantizedTensor weights = narrowed(rows, std::max(bits(), 8), rows.shape()[1]);
    const Value values = prim::reshape(matrix_transpose(weights.values), filter.shape());
    if (!weights.scales) return prim::conv(image, cast(values, DType::kF32), conv.geometry);
    return prim::emit(attrs::NarrowConv{conv, true}, {image, values, flatten(weights.scales)});
  }

  // A matrix that is one constant, or its transpose, is converted once however often it is used.
  QuantizedTensor narrowed(Value rows, int width, int64_t block) {
    Value source = rows;
    bool is_turned = false;
    for (; source.node().op == Op::kTranspose; source = source.operand(0)) is_turned = !is_turned;
    const int64_t identity = source.node().op == Op::kConstant
                                 ? source.node().payload->constant.identity()
                                 : -1 - int64_t{rows.id()};
    Converted& known = converted_[{identity, is_turned, rows.shape()[0], width, block}];
    if (known.parts.empty()) known = convert(rows, width, block);
    return {prim::constant(builder, known.parts[0]),
            known.parts.size() > 1 ? prim::constant(builder, known.parts[1]) : Value(),
            {},
            width,
            known.block};
  }

  struct Converted {
    std::vector<Constant> parts;
    int64_t block = 0;
  };

  Converted convert(Value rows, int width, int64_t block) {
    const QuantizedTensor tensor =
        width == 16 ? QuantizedTensor{cast(rows, DType::kBF16)} : ops::quantize(rows, width, block);
    const Value is_finite = all(isfinite(tensor.scales ? tensor.scales : tensor.values));
    std::vector<NodeId> outputs{is_finite.id(), tensor.values.id()};
    if (tensor.scales) outputs.push_back(tensor.scales.id());
    const Graph recipe =
        subgraph(builder.graph(), outputs, [](const Node&) { return true; }).value();
    const std::vector<Tensor> results = evaluate_constants(recipe);
    computed_bytes_ += std::max<int64_t>(rows.type().byte_count() - bytes_of_constants(recipe), 0);
    if (tensor.scales && results[0].at(0).bits == 0) {
      Error error(Code::kInvalidArgument,
                  cat("the weights ", rows.shape(),
                      " hold a NaN or an infinity, which no integer stands for"));
      error.place = builder.sites().place(builder.site);
      throw error;
    }
    ++weight_count_;
    done_bytes_ += rows.type().byte_count();
    if (request_.on_progress)
      request_.on_progress(std::min(done_bytes_, total_bytes_), total_bytes_);
    return {std::vector<Constant>(results.begin() + 1, results.end()), tensor.block};
  }

  const Request& request_;
  const int64_t total_bytes_;
  int64_t done_bytes_ = 0;
  int64_t computed_bytes_ = 0;
  int64_t weight_count_ = 0;
  std::map<std::tuple<int64_t, bool, int64_t, int, int64_t>, Converted> converted_;
};

Program graph_for_all_shapes(const Model& model) {
  try {
    return model.with_state_exposed().stage_open();
  } catch (Error& error) {
    if (error.code == Code::kNotConstant)
      error.hint = "a quantised model is one graph, so fix the shapes that it depends on";
    throw;
  }
}

}  // namespace

Quantized quantize_model(const Model& model, const Request& request) {
  if (request.block != 0 &&
      (request.block % kBlockUnit != 0 || request.block < 0 || request.block > kMostIntegerTerms))
    fail(Code::kInvalidArgument, "the block is ", request.block, ", but should be a multiple of ",
         kBlockUnit, " up to ", kMostIntegerTerms);
  if (request.block != 0 && request.format == Format::kBF16)
    fail(Code::kInvalidArgument, "bf16 has no blocks");
  const DefaultFloatMode float_mode;
  Program program = graph_for_all_shapes(model);
  const GraphPtr original = program.graph;
  std::string conditions;
  for (const Condition& condition :
       original->symbols() ? original->symbols()->conditions() : std::vector<Condition>()) {
    if (!condition.is_requirement) conditions += cat(conditions.empty() ? "" : ", ", condition);
  }
  Quantizer quantizer(*original, request);
  program.graph = quantizer.run();
  return {model.with_program(program), quantizer.weight_count(),
          bytes_of_constants(*original) + quantizer.computed_bytes(),
          bytes_of_constants(*program.graph), conditions};
}

std::vector<OutputError> compare_outputs(const Model& original, const Model& changed,
                                         List<Tensor> inputs, const RunHooks& hooks) {
  const RunHooks silent{[](std::string_view /*line*/) {}, hooks.on_poll};
  // A model of its own drops its packed weights afterwards.
  const std::vector<NamedTensor> before =
      original.with_options(original.options()).run(inputs, silent);
  const std::vector<NamedTensor> after = changed.run(inputs, silent);
  std::vector<OutputError> errors;
  for (size_t i = 0; i < before.size(); ++i) {
    if (!is_float(before[i].tensor.dtype()) || before[i].tensor.type() != after[i].tensor.type())
      continue;
    double old_squares = 0, new_squares = 0, products = 0, differences = 0;
    for (int64_t at = 0, count = before[i].tensor.count(); at < count; ++at) {
      const auto a = before[i].tensor.at(at).as<double>();
      const auto b = after[i].tensor.at(at).as<double>();
      old_squares += a * a;
      new_squares += b * b;
      products += a * b;
      differences += (a - b) * (a - b);
    }
    errors.push_back({before[i].name});
    if (differences == 0) continue;
    errors.back().cosine = products / std::sqrt(old_squares * new_squares);
    errors.back().relative = std::sqrt(differences / old_squares);
  }
  return errors;
}

}  // namespace mind::quantize
