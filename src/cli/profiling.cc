#include "cli/profiling.h"

#include <algorithm>

#include "cli/benchmark.h"
#include "io/file.h"
#include "io/outputs.h"
#include "profile/drawings.h"
#include "profile/json_profile.h"
#include "profile/report_page.h"
#include "profile/time_tables.h"

namespace mind::cli {

Profiling::Profiling(const Session& session)
    : session_(session), asked_(session.arguments.profile) {
  const auto require = [](bool is_asked, bool is_built_in, std::string_view flag) {
    if (!is_asked || is_built_in) return;
    throw UsageError(cat("this model was built without ", flag, ": add ", flag,
                         " to the mindc command that builds it"));
  };
  require(asked_.wants_times(), session.model.options().profile, "--profile");
  require(!asked_.memory_file.empty(), session.model.options().trace_alloc, "--trace-alloc");
}

void Profiling::check_outputs() const {
  for (const auto& file : profile_files(session_.arguments)) io::check_output(file.second);
  io::check_extension(asked_.json_file, "a profile", {".json"});
  io::check_extension(asked_.memory_file, "a memory profile", {".json"});
  io::check_extension(asked_.page_file, "a report", {".html", ".htm"});
  const std::string& output = session_.arguments.output;
  if (asked_.view == ProfileView::kTime) io::check_extension(output, "a table", {});
  if (asked_.view == ProfileView::kTrace) io::check_extension(output, "a trace", {".json"});
  if (asked_.view == ProfileView::kFlameGraph)
    io::check_extension(output, "a flame graph", {".svg"});
}

void Profiling::begin_first_run() {
  if (!asked_.memory_file.empty()) watch_.emplace();
  restart_times();
}

void Profiling::end_first_run() {
  if (watch_) allocator_peak_bytes_ = watch_->figures().peak_bytes;
  watch_.reset();
}

void Profiling::restart_times() {
  if (!asked_.wants_times()) return;
  recorder_ = std::make_shared<profile::Recorder>(asked_.view == ProfileView::kTrace);
  recording_.emplace(recorder_);
}

void Profiling::run_more(Runner& runner, List<Tensor> inputs, List<NamedTensor> results) {
  constexpr int64_t kEnoughNanoseconds = 500'000'000;
  if (recorder_ == nullptr) return;
  const Arguments& arguments = session_.arguments;
  int64_t warmup = arguments.warmup;
  int64_t iterations = arguments.iterations;
  if (!arguments.chooses_runs) {
    const int64_t fitting = kEnoughNanoseconds / (recorder_->profile().nanoseconds + 1);
    if (fitting == 0) return;
    iterations = std::min(iterations, fitting);
    warmup = std::min(warmup, fitting / 10);
  }
  const std::function<void()> run = silent_run(runner, inputs, results);
  for (int64_t i = 0; i < warmup; ++i) run();
  restart_times();
  for (int64_t i = 0; i < iterations; ++i) run();
}

void Profiling::write(const Executable& executable) {
  if (!asked_.is_any()) return;
  recording_.reset();
  const Arguments& arguments = session_.arguments;
  profile::MemoryProfile memory = profile::memory_profile_of(executable);
  memory.allocator_peak_bytes = allocator_peak_bytes_;
  if (!asked_.memory_file.empty()) {
    io::write_file_atomically(asked_.memory_file, {memory_json(memory)});
  }
  if (recorder_ == nullptr) return;

  profile::TimeProfile times = recorder_->profile();
  if (asked_.view == ProfileView::kTime || !asked_.json_file.empty() || !asked_.page_file.empty()) {
    measure_roofs(times);
  }
  if (!asked_.json_file.empty()) io::write_file_atomically(asked_.json_file, {time_json(times)});
  if (!asked_.page_file.empty()) {
    const std::string name = arguments.model.substr(io::folder_of(arguments.model).size());
    io::write_file_atomically(asked_.page_file,
                              {report_page("Profile of " + name, times, &memory)});
  }
  if (asked_.view == ProfileView::kNone) return;
  if (asked_.view == ProfileView::kTrace && !times.has_all_events) {
    session_.reporter.notice(
        cat("the trace holds only the first ", profile::Recorder::kMostEvents, " events"));
  }
  const std::string text = asked_.view == ProfileView::kTime    ? time_text(times)
                           : asked_.view == ProfileView::kTrace ? chrome_trace(times)
                                                                : flame_graph(times);
  if (!arguments.output.empty()) return io::write_file_atomically(arguments.output, {text});
  (arguments.prints_profile() ? print_result : print_aside)(text);
}

}  // namespace mind::cli
