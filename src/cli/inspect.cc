#include <algorithm>
#include <set>

#include "cli/session.h"
#include "cpu/prebuilt_loops.h"
#include "io/json_text.h"
#include "model/signature.h"
#include "passes/rewriter.h"

namespace mind::cli {
namespace {

// What is known of a model. Its kernels and memory are known only once its shapes are.
struct Summary {
  std::optional<Outline> outline;
  std::shared_ptr<const Executable> executable;

  std::pair<int64_t, int64_t> parameters_and_bytes() const {
    std::pair<int64_t, int64_t> total;
    for (const TensorType& weight : outline->weights) {
      if (weight.shape.empty()) continue;
      total.first += weight.shape.product().word();
      total.second += weight.byte_count().word();
    }
    return total;
  }
};

Outline outline_of(List<std::string> names, List<TensorType> types, const Graph& graph) {
  Outline outline;
  for (const TensorType& type : types) {
    const InputSpec output = input_of_type(names[outline.outputs.size()], type);
    outline.outputs.push_back({output.name, output.dtype, output.shape});
  }
  std::set<int64_t> seen;
  passes::any_node(graph, [&](const Graph& /*owner*/, const Node& node) {
    if (node.op == Op::kConstant && seen.insert(node.payload->constant.identity()).second)
      outline.weights.push_back(*node.type);
    return false;
  });
  return outline;
}

Summary summarize(const Specialization& specialization) {
  const Executable& executable = *specialization.executable;
  return {outline_of(specialization.output_names, executable.output_types(), executable.graph()),
          executable.segments() == nullptr ? specialization.executable : nullptr};
}

// With open axes the outputs are shown in terms of them. A file's own names for those are
// preferred, unless --shape has changed them.
Summary summarize(Session& session) {
  const Model& model = session.model;
  std::optional<Outline> stated = model.outline();
  if (!model.has_fixed_shapes() && stated && session.arguments.model_options.shapes.empty())
    return {std::move(stated)};
  try {
    if (model.has_fixed_shapes()) return summarize(*session.specialize(model.placeholders()));
    const auto [graph, names] = model.stage_open();
    std::vector<TensorType> types;
    for (const NodeId id : graph->outputs()) types.push_back(*(*graph)[id].type);
    return {outline_of(names, types, *graph)};
  } catch (const Error& error) {
    if ((model.has_fixed_shapes() && error.code != Code::kNotConstant) ||
        error.code == Code::kBackendUnavailable)
      throw;
    if (!stated) session.reporter.notice(cat("only the inputs are shown: ", error.what()));
    return {std::move(stated)};
  }
}

std::vector<InputSpec> state_of(const Model& model) {
  std::vector<InputSpec> specs;
  for (const StateSpec& state : model.states()) specs.push_back(state.input);
  return specs;
}

io::Json tensor_as_json(const Outline::Output& tensor) {
  io::Json shape = tensor.shape ? io::Json::array() : io::Json();
  for (const Dimension& dimension : tensor.shape.value_or(std::vector<Dimension>())) {
    shape.push_back(dimension.is_fixed() ? io::Json(dimension.extent) : io::Json(cat(dimension)));
  }
  return {{"name", tensor.name},
          {"dtype", tensor.dtype ? io::Json(name_of(*tensor.dtype)) : io::Json()},
          {"shape", shape}};
}

io::Json inputs_as_json(const std::vector<InputSpec>& inputs) {
  io::Json items = io::Json::array();
  for (const InputSpec& input : inputs)
    items.push_back(tensor_as_json({input.name, input.dtype, input.shape}));
  return items;
}

std::string output_as_text(const Outline::Output& output) {
  if (!output.dtype) return output.name;
  if (!output.shape) return cat(output.name, ": ", *output.dtype, " of unstated shape");
  return cat(output.name, ": ", InputSpec{"", *output.dtype, *output.shape});
}

bool runs_here(const cpu::PrebuiltLoops& prebuilt) {
  return pinned_tier({}) != 0 && prebuilt.can_run_on(cpu::default_isa());
}

io::Json loops_as_json(const cpu::PrebuiltLoops& prebuilt, int level) {
  io::Json loops = io::Json::array();
  for (const auto& loop : prebuilt.loops()) loops.push_back(loop.summary());
  return {{"level", level},
          {"isa", prebuilt.isa()},
          {"code_bytes", prebuilt.code().size()},
          {"runs_here", runs_here(prebuilt)},
          {"loops", loops}};
}

std::string loops_as_text(const cpu::PrebuiltLoops& prebuilt, int level) {
  const bool is_idle = !prebuilt.loops().empty() && !runs_here(prebuilt);
  std::string text = labelled(
      "mlir", cat("--mlir-opt=", level, ", ", format_bytes(std::ssize(prebuilt.code())), " of ",
                  prebuilt.isa(), " code", is_idle ? ", which does not run here" : ""));
  for (const auto& loop : prebuilt.loops()) text += labelled("prebuilt loop", loop.summary());
  return text;
}

std::string as_json(const Model& model, const Summary& summary) {
  const CompileOptions& options = model.options();
  io::Json report = {{"inputs", inputs_as_json(model.inputs())},
                     {"optional_inputs", inputs_as_json(model.optional_inputs())},
                     {"state", inputs_as_json(state_of(model))},
                     {"numerics_version", model.numerics_version()},
                     {"opt_level", options.opt_level},
                     {"checks_indices", true},
                     {"checks_divisions", options.check_divisions},
                     {"fast_math", options.fast_math},
                     {"target", name_of(options.device)}};
  if (options.prebuilt_loops)
    report["mlir"] = loops_as_json(*options.prebuilt_loops, *options.mlir_opt);
  if (summary.outline) {
    io::Json& outputs = report["outputs"] = io::Json::array();
    for (const auto& output : summary.outline->outputs) outputs.push_back(tensor_as_json(output));
    const auto [parameters, bytes] = summary.parameters_and_bytes();
    report["parameters"] = parameters;
    report["parameter_bytes"] = bytes;
  }
  if (const auto& executable = summary.executable) {
    report["kernels"] = executable->kernel_count();
    report["arena_bytes"] = executable->plan().arena_bytes;
    report["scratch_bytes"] = executable->scratch_bytes();
  }
  return io::json_text(report) + '\n';
}

std::string as_text(const Model& model, const Summary& summary) {
  std::string text;
  for (const InputSpec& input : model.inputs()) {
    text += labelled("input", cat(input.name, ": ", input));
  }
  for (const InputSpec& input : model.optional_inputs()) {
    text += labelled("optional", cat(input.name, ": ", input));
  }
  for (const InputSpec& state : state_of(model))
    text += labelled("state", cat(state.name, ": ", state));
  if (summary.outline) {
    for (const auto& output : summary.outline->outputs)
      text += labelled("output", output_as_text(output));
    const auto [parameters, bytes] = summary.parameters_and_bytes();
    text += labelled("parameters", cat(parameters, " (", format_bytes(bytes), ')'));
  }
  if (const auto& executable = summary.executable) {
    text += labelled("kernels", cat(executable->kernel_count()));
    text += labelled("arena", format_bytes(executable->plan().arena_bytes));
    text += labelled("scratch", format_bytes(executable->scratch_bytes()));
  }
  const CompileOptions& options = model.options();
  text += labelled("numerics", cat("version ", model.numerics_version()));
  text += labelled("target", name_of(options.device));
  if (options.prebuilt_loops) text += loops_as_text(*options.prebuilt_loops, *options.mlir_opt);
  return text + labelled("optimisation", cat("-O", options.opt_level,
                                             options.check_divisions ? ", divisions checked" : "",
                                             options.fast_math ? ", fast math" : ""));
}

}  // namespace

void inspect(Session& session) {
  const Summary summary = summarize(session);
  print_result((session.arguments.json ? as_json : as_text)(session.model, summary));
}

}  // namespace mind::cli
