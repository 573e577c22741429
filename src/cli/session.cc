#include "cli/session.h"

#include <algorithm>
#include "base/version.h"
#include "cli/benchmark.h"
#include "cli/standalone.h"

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

namespace {

Session open_built(const Arguments& arguments, const Reporter& reporter) {
  const Model built = read_executable(arguments.model);
  if (const int numerics = built.numerics_version(); numerics != kNumericsVersion) {
    reporter.notice(cat(arguments.model, " has numerics version ", numerics, " and this mindc has ",
                        kNumericsVersion,
                        ", so its bits may differ from those that it gives itself"));
  }
  CompileOptions options = built.options();
  // Whoever made the file chose its machine code, so we run our own kernels in its place.
  if (arguments.command == Command::kVerify ||
      (arguments.command == Command::kRun && !arguments.emits_text())) {
    options.prebuilt_loops = nullptr;
    options.mlir_opt.reset();
  }
  return adopt_model(built.with_options(options), arguments, reporter);
}

}  // namespace

Session open_session(const Arguments& arguments, const Reporter& reporter) {
  const bool is_built = is_executable_file(arguments.model);
  if (is_built &&
      !(arguments.model_options.entry.empty() && arguments.model_options.state.empty())) {
    throw UsageError(cat(arguments.model_options.entry.empty() ? "--state" : "--func",
                         " needs a source file, and this is a built executable"));
  }
  const Stopwatch stopwatch;
  PassLog log{.keep_graphs = arguments.dump_passes};
  Session session = is_built ? open_built(arguments, reporter)
                             : Session{arguments, reporter,
                                       Model::load(arguments.model, arguments.model_options, &log)};
  session.compile_microseconds = stopwatch.microseconds();
  session.log = std::move(log);
  return session;
}

}  // namespace mind::cli
