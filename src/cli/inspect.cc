#include <algorithm>

#include "cli/session.h"
#include "cpu/prebuilt_loops.h"
#include "io/json_text.h"
#include "model/signature.h"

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
      total.first += weight.shape.product();
      total.second += weight.byte_count();
    }
    return total;
  }
};

Summary summarize(const Specialization& specialization) {
  Outline outline;
  for (const TensorType& type : specialization.executable->output_types()) {
    const InputSpec output = fixed_input(specialization.output_names[outline.outputs.size()], type);
    outline.outputs.push_back({output.name, output.dtype, output.shape});
  }
  for (const Constant& constant : specialization.executable->plan().constants) {
    outline.weights.push_back(constant.type());
  }
  return {std::move(outline), specialization.executable};
}

// A model may well not compile for extents that we guessed, so a file's own account is preferred.
Summary summarize(Session& session) {
  const Model& model = session.model;
  const bool needs_values = std::ranges::any_of(model.inputs(), &InputSpec::decides_shapes);
  const bool is_guess =
      !model.has_fixed_shapes() && (session.arguments.model_options.shapes.empty() || needs_values);
  if (std::optional<Outline> stated = is_guess ? model.outline() : std::nullopt)
    return {std::move(stated)};
  try {
    return summarize(*session.specialize(session.inputs(Missing::kPlaceholder)));
  } catch (const Error& error) {
    if (!is_guess || error.code == Code::kBackendUnavailable) throw;
    session.reporter.notice(cat("only the inputs are shown: ", error.what()));
    return {};
  }
}

Outline::Output as_output(const InputSpec& input) { return {input.name, input.dtype, input.shape}; }

std::string tensor_as_json(const Outline::Output& tensor) {
  std::vector<std::string> shape;
  for (const Dimension& dimension : tensor.shape.value_or(std::vector<Dimension>())) {
    shape.push_back(dimension.is_fixed() ? cat(dimension) : io::json_string(cat(dimension)));
  }
  return cat(io::JsonObject()
                 .add_string("name", tensor.name)
                 .add("dtype", tensor.dtype ? io::json_string(name_of(*tensor.dtype)) : "null")
                 .add("shape", tensor.shape ? io::json_array(shape) : "null"));
}

std::string inputs_as_json(const std::vector<InputSpec>& inputs) {
  std::vector<std::string> items;
  items.reserve(inputs.size());
  for (const InputSpec& input : inputs) items.push_back(tensor_as_json(as_output(input)));
  return io::json_array(items);
}

std::string output_as_text(const Outline::Output& output) {
  if (!output.dtype) return output.name;
  if (!output.shape) return cat(output.name, ": ", *output.dtype, " of unstated shape");
  return cat(output.name, ": ", InputSpec{"", *output.dtype, *output.shape});
}

bool runs_here(const cpu::PrebuiltLoops& prebuilt) {
  return pinned_tier({}) != 0 && prebuilt.can_run_on(cpu::default_isa());
}

std::string loops_as_json(const cpu::PrebuiltLoops& prebuilt, int level) {
  std::vector<std::string> loops;
  for (const auto& loop : prebuilt.loops()) loops.push_back(io::json_string(loop.summary()));
  return cat(io::JsonObject()
                 .add("level", level)
                 .add_string("isa", prebuilt.isa())
                 .add("code_bytes", std::ssize(prebuilt.code()))
                 .add("runs_here", runs_here(prebuilt) ? "true" : "false")
                 .add("loops", io::json_array(loops)));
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
  io::JsonObject report;
  report.add("inputs", inputs_as_json(model.inputs()))
      .add("optional_inputs", inputs_as_json(model.optional_inputs()))
      .add("numerics_version", model.numerics_version())
      .add("opt_level", model.options().opt_level)
      .add("checks_indices", "true")
      .add("checks_divisions", model.options().check_divisions ? "true" : "false")
      .add("fast_math", model.options().fast_math ? "true" : "false")
      .add_string("target", name_of(model.options().device));
  if (const auto& prebuilt = model.options().prebuilt_loops) {
    report.add("mlir", loops_as_json(*prebuilt, *model.options().mlir_opt));
  }
  if (summary.outline) {
    std::vector<std::string> outputs;
    for (const auto& output : summary.outline->outputs) outputs.push_back(tensor_as_json(output));
    const auto [parameters, bytes] = summary.parameters_and_bytes();
    report.add("outputs", io::json_array(outputs))
        .add("parameters", parameters)
        .add("parameter_bytes", bytes);
  }
  if (const auto& executable = summary.executable) {
    report.add("kernels", executable->kernel_count())
        .add("arena_bytes", executable->plan().arena_bytes)
        .add("scratch_bytes", executable->scratch_bytes());
  }
  return cat(report, '\n');
}

std::string as_text(const Model& model, const Summary& summary) {
  std::string text;
  for (const InputSpec& input : model.inputs()) {
    text += labelled("input", cat(input.name, ": ", input));
  }
  for (const InputSpec& input : model.optional_inputs()) {
    text += labelled("optional", cat(input.name, ": ", input));
  }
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
