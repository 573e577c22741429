#pragma once

#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/inputs.h"

namespace mind::cli {

// One command on one model.
struct Session {
  const Arguments& arguments;
  const Reporter& reporter;
  Model model;
  PassLog log;  // What loading took. `specialize` adds the rest and reports it.
  double compile_microseconds = 0;
  // Set for --mlir-opt. It is a pointer so that the runner does not link the emitter.
  Model (*prebuild)(const Model&, List<Tensor>, PassLog*) = nullptr;

  // The model gains the optional inputs that are given.
  std::vector<Tensor> inputs(Missing missing) {
    return gather_inputs(model, arguments, missing, reporter);
  }
  bool wants_log() const { return arguments.time_passes || arguments.dump_passes; }
  std::shared_ptr<const Specialization> specialize(List<Tensor> tensors);
};

// Takes a source file or a built executable.
Session open_session(const Arguments& arguments, const Reporter& reporter);
// A built model keeps its own optimisation options unless the user gives others.
Session adopt_model(const Model& built, const Arguments& arguments, const Reporter& reporter);

// The commands.
void run(Session& session);
void verify_model(Session& session);
void inspect(Session& session);
void quantize_model(Session& session, const std::string& output);

}  // namespace mind::cli
