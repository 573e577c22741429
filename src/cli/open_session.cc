#include "base/version.h"
#include "cli/benchmark.h"
#include "cli/session.h"
#include "cli/standalone.h"

namespace mind::cli {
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
