#pragma once

#include "cli/session.h"
#include "profile/allocation_watch.h"
#include "profile/recorder.h"

namespace mind::cli {

// The profiles that one run's options ask for. With none, it does nothing.
class Profiling {
 public:
  // Fails now if the model was built without a flag that they need.
  explicit Profiling(const Session& session);

  // Fails if a profile cannot or must not go where it was asked for.
  void check_outputs() const;
  // Around making the runner and running it for the first time.

  void begin_first_run();
  void end_first_run();

  // Drops the times so far, and records the runs from here on.
  void restart_times();
  // Replaces a short first run, which is cold, by several. Their prints are dropped.
  void run_more(Runner& runner, List<Tensor> inputs, List<NamedTensor> results);

  void write(const Executable& executable);

 private:
  const Session& session_;
  const ProfileArguments& asked_;
  std::shared_ptr<profile::Recorder> recorder_;
  std::optional<profile::Recording> recording_;
  std::optional<profile::AllocationWatch> watch_;
  std::optional<int64_t> allocator_peak_bytes_;
};

}  // namespace mind::cli
