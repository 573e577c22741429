#include "cli/benchmark.h"

#include <algorithm>
#include <cmath>

#include "cli/console.h"
#include "io/elements.h"
#include "io/json_text.h"
#include "os/process.h"
#include "profile/profilers.h"

namespace mind::cli {
namespace {

// The first result's rows are samples if an input has as many.
int64_t samples_per_run(List<Tensor> inputs, List<NamedTensor> results) {
  if (results.empty() || results[0].tensor.shape().empty()) return 1;
  const int64_t rows = results[0].tensor.shape()[0];
  const auto has_rows = [&](const Tensor& input) {
    return input.shape().size() > 1 && input.shape()[0] == rows;
  };
  return std::ranges::any_of(inputs, has_rows) ? rows : 1;
}

}  // namespace

std::function<void()> silent_run(Runner& runner, List<Tensor> inputs, List<NamedTensor> results) {
  std::vector<const void*> sources;
  std::vector<void*> targets;
  for (const Tensor& input : inputs) sources.push_back(input.data());
  for (const NamedTensor& result : results) targets.push_back(result.tensor.data());
  runner.on_print = [](std::string_view /*line*/) {};
  if (runner.executable().segments() != nullptr)
    return [&runner, all = std::vector(inputs.begin(), inputs.end())] { runner.run(all); };
  return [&runner, sources, targets] { runner.run(sources, targets); };
}

std::string benchmark(Runner& runner, List<Tensor> inputs, List<NamedTensor> results,
                      const Arguments& arguments, double compile_microseconds,
                      FunctionRef<void()> after_warmup) {
  const std::function<void()> run = silent_run(runner, inputs, results);
  for (int i = 0; i < arguments.warmup; ++i) run();
  after_warmup();
  const profile::BenchmarkResult times = profile::benchmark(run, {arguments.iterations, 0});
  const std::pair<std::string_view, double> microseconds[] = {
      {"mean", times.mean_time * 1e6},  {"std", times.std_time * 1e6},
      {"min", times.min_time * 1e6},    {"max", times.max_time * 1e6},
      {"p50", times.p50_time * 1e6},    {"p99", times.p99_time * 1e6},
      {"compile", compile_microseconds}};
  const int64_t samples = samples_per_run(inputs, results);
  constexpr double kClockTick = 1e-3;
  const double rate = samples * 1e6 / std::max(times.mean_time * 1e6, kClockTick);
  const cpu::Target& target = runner.executable().target();
  const bool is_on_gpu = runner.executable().device_program() != nullptr;
  const int64_t memory = os::peak_memory_bytes();
  const std::string hash = io::hash_tensors(results);

  if (arguments.json) {
    io::Json report = {{"warmup", arguments.warmup}, {"iterations", arguments.iterations}};
    for (const auto& [name, time] : microseconds) report[cat(name, "_us")] = time;
    report["samples_per_run"] = samples;
    report["samples_per_second"] = rate;
    report["peak_memory_bytes"] = memory;
    report["target"] = name_of(is_on_gpu ? Device::kCuda : Device::kCpu);
    report["isa"] = name_of(target.isa);
    report["threads"] = target.threads;
    report["fast_math"] = target.fast_math;
    report["sha256"] = hash;
    return io::json_text(report) + '\n';
  }
  std::string report =
      labelled("runs", cat(arguments.iterations, ", after ", arguments.warmup, " to warm up"));
  for (const auto& [name, time] : microseconds) report += labelled(name, format_duration(time));
  const double shown_rate = rate < 100 ? std::round(rate * 100) / 100 : std::round(rate);
  return report + labelled("samples a second", cat(shown_rate, " (", samples, " a run)")) +
         labelled("peak memory", format_bytes(memory)) +
         (is_on_gpu ? labelled("gpu", back_end(Device::kCuda).describe())
                    : labelled("instruction set", name_of(target.isa)) +
                          labelled("threads", cat(target.threads))) +
         (target.fast_math ? labelled("fast math", "on") : "") + labelled("sha256", hash);
}

}  // namespace mind::cli
