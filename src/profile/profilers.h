// Measuring a program's own sections, their memory, and a function's time.
// docs/reference/profiling.md has examples. Any thread may call any method.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace mind::profile {

// Sections with further names share a row, so that names with a counter in them fill no memory.
inline constexpr size_t kMostSections = 10'000;
inline constexpr std::string_view kFurtherSections = "(further sections)";

// Measures until it is destroyed or ended. It may outlive its profiler.
class [[nodiscard]] ProfileScope {
 public:
  explicit ProfileScope(std::shared_ptr<void> measurement) : measurement_(std::move(measurement)) {}
  ProfileScope(ProfileScope&&) = default;
  ProfileScope& operator=(ProfileScope&&) = default;

  void end() { measurement_.reset(); }

 private:
  std::shared_ptr<void> measurement_;
};

// Times are in seconds, and include the sections inside.
struct SectionTime {
  std::string name;
  int depth = 0;
  int64_t calls = 0;
  double total_time = 0;
  double average_time = 0;
  double percent = 0;  // Of all the outermost sections together.
};

struct ProfilerOptions {
  // Also times each kernel of the models that a thread runs inside one of its sections.
  bool kernels = false;
};

class Profiler {
 public:
  explicit Profiler(ProfilerOptions options = {});

  // It lies inside the section that this thread opened last, if that is still open.
  ProfileScope section(std::string_view name);

  // Each is followed by those inside it, the slowest first. Only calls that have ended count.
  std::vector<SectionTime> sections() const;
  // A table of those, and then the tables of lines and kernels, if kernels are timed.
  std::string summary() const;

  // These need `ProfilerOptions::kernels`, and give what the command line's options do.
  std::string json() const;
  std::string trace() const;
  std::string flame_graph() const;
  std::string report(std::string_view title = "Profile") const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Of the tensors, arenas and packed weights that were allocated in a section, on any thread.
struct SectionMemory {
  std::string name;
  int64_t calls = 0;
  int64_t allocations = 0;
  int64_t allocated_bytes = 0;
  int64_t peak_bytes = 0;      // The most that were alive at once, in any one call.
  int64_t retained_bytes = 0;  // Those still alive at the end of their call.
};

class MemoryProfiler {
 public:
  MemoryProfiler();

  ProfileScope track(std::string_view name);

  // In the order in which they were first opened.
  std::vector<SectionMemory> sections() const;
  std::string summary() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

struct BenchmarkOptions {
  int iterations = 100;
  int warmup = 10;
};

// In seconds. Percentiles are by nearest rank, and the deviation is the sample's.
struct BenchmarkResult {
  int iterations = 0;
  double mean_time = 0;
  double std_time = 0;
  double min_time = 0;
  double max_time = 0;
  double p50_time = 0;
  double p99_time = 0;
};

// Calls `work` untimed `warmup` times, and then timed `iterations` times.
BenchmarkResult benchmark(const std::function<void()>& work, BenchmarkOptions options = {});

}  // namespace mind::profile
