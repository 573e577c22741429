#include "cli/session.h"

#include <algorithm>

#include "cli/benchmark.h"

namespace mind::cli {

std::shared_ptr<const Specialization> Session::specialize(List<Tensor> tensors) {
  const Stopwatch stopwatch;
  if (prebuild != nullptr) model = prebuild(model, tensors, wants_log() ? &log : nullptr);
  auto specialization = model.specialize(tensors, wants_log() ? &log : nullptr);
  specialization->executable->promote();
  compile_microseconds += stopwatch.microseconds();
  reporter.pass_log(log, arguments.time_passes);
  return specialization;
}

Session adopt_model(const Model& built, const Arguments& arguments, const Reporter& reporter) {
  const CompileOptions& asked = arguments.model_options.compile;
  CompileOptions options = arguments.chooses_optimization ? asked : built.options();
  if (asked.fast_math) options.opt_level = asked.opt_level;
  options.fast_math = asked.fast_math || built.options().fast_math;
  options.check_nans = asked.check_nans || built.options().check_nans;
  options.threads = asked.threads;
  if (asked.mlir_opt) options.mlir_opt = asked.mlir_opt;
  options.device = (arguments.chooses_target ? asked : built.options()).device;
  const bool builds = arguments.command == Command::kBuild;
  options.profile = built.options().profile || (builds && asked.profile);
  options.trace_alloc = built.options().trace_alloc || (builds && asked.trace_alloc);
  Model model = built.with_options(options);
  for (const auto& [name, shape] : arguments.model_options.shapes) {
    if (std::ranges::count(model.optional_inputs(), name, &InputSpec::name) != 0)
      model = model.with_inputs({name});
    model = model.with_shape(name, shape);
  }
  return {arguments, reporter, model, {.keep_graphs = arguments.dump_passes}};
}

}  // namespace mind::cli
