#include "cli/argument_checks.h"

#include "io/file.h"

namespace mind::cli {

void check_run_options(const Arguments& arguments) {
  if (arguments.command != Command::kRun) return;
  const ProfileArguments& profile = arguments.profile;
  if (arguments.chooses_runs && !arguments.benchmark && !profile.wants_times()) {
    throw UsageError("--warmup or --iterations requires --benchmark or a time profile");
  }
  if (arguments.emits_text()) {
    if (profile.is_any()) throw UsageError("--emit does not run the model, so there is no profile");
    return;
  }
  if (!arguments.output.empty() && profile.view == ProfileView::kNone) {
    throw UsageError("in a run, --output is where --profile writes; --save writes the results");
  }
  if (profile.view > ProfileView::kTime && arguments.output.empty() &&
      !arguments.prints_profile()) {
    throw UsageError("the profile and the results cannot share standard output: add --output=FILE");
  }
  auto files = profile_files(arguments);
  files.emplace_back("--save", arguments.save);
  for (size_t i = 0; i < files.size(); ++i) {
    for (const auto& [option, path] : std::span(files).first(i)) {
      if (path != files[i].second && !io::is_same_file(path, files[i].second)) continue;
      throw UsageError(cat(option, " and ", files[i].first, " name the same file"));
    }
  }
}

void check_command_options(const Arguments& arguments) {
  if (arguments.command == Command::kShowText || arguments.command == Command::kInfo) return;
  if (arguments.model.empty()) throw UsageError("a MODEL is required");
  if (arguments.command == Command::kQuantize) {
    if (!arguments.format) throw UsageError("--to is required: int8, int4 or bf16");
    return;
  }
  if (io::is_same_file(arguments.record, arguments.against)) {
    throw UsageError("--record would replace the file that --against names");
  }
  const bool emits_text = arguments.emits_text();
  if (arguments.command != Command::kBuild && !emits_text &&
      (arguments.emit != Emit::kDefault ||
       (!arguments.output.empty() && arguments.profile.view == ProfileView::kNone))) {
    throw UsageError(
        "only `mindc build` writes an executable, a library or ONNX; --save writes a run's "
        "results");
  }
  const CompileOptions& mode = arguments.model_options.compile;
  const bool needs_linux = mode.device != Device::kCpu || mode.mlir_opt;
  if (arguments.emit == Emit::kModel && (needs_linux || mode.fast_math)) {
    throw UsageError(
        "a model file takes no --fast-math, --target or --mlir-opt: whoever loads it chooses "
        "those");
  }
  if (arguments.is_for_windows && arguments.emit == Emit::kShared) {
    throw UsageError(
        "for a library on Windows, write a model file with --emit=model and load it with "
        "mind-runtime.dll");
  }
  if (arguments.is_for_windows && needs_linux)
    throw UsageError("--target-os=windows takes neither --target=cuda nor --mlir-opt");
  if (emits_text &&
      (arguments.json || arguments.hash || arguments.benchmark || !arguments.save.empty())) {
    throw UsageError("--emit does not run the model, so there are no results to report");
  }
}

}  // namespace mind::cli
