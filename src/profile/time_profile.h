// Where a run's time went. It holds nothing of the executables, and so may outlive them.
#pragma once

#include "profile/roofline.h"
#include "profile/source_line.h"

namespace mind {
class KernelTable;
}

namespace mind::profile {

// The part of a kernel that came from one place.
struct Credit {
  CallStack stack;
  std::string module;  // Empty outside a network's modules.
  bool is_backward = false;
  double fraction = 0;
};

struct KernelTime {
  std::string summary;           // "matmul f32 128x784 by 784x512 +bias"
  std::vector<std::string> ops;  // One for each node in it, in order.
  std::string result;            // The type of its last node, as in "f32[128, 512]".
  bool is_fused_loop = false;
  std::vector<Credit> credits;  // The largest first. There is at least one.
  uint32_t step = 0;
  int threads = 1;
  cpu::Target target;
  bool is_on_gpu = false;  // Then it has no roof, and `target` says nothing.
  Work work;

  int64_t calls = 0;
  int64_t nanoseconds = 0;
  int64_t device_nanoseconds = 0;  // The part of that which a device measured.
  Roof roof;                       // Set by `measure_roofs`.

  const SourceLine& source() const { return credits[0].stack.back(); }
  double mean_nanoseconds() const;
  double gflops() const { return work.flops / mean_nanoseconds(); }
  double gigabytes_per_second() const { return work.bytes / mean_nanoseconds(); }
  // 1 where it is as fast as the roof allows.
  double roof_fraction() const { return least_nanoseconds(work, roof) / mean_nanoseconds(); }
};

// The kernel at this step, not yet timed.
KernelTime describe_kernel(const plan::Plan& plan, const SiteTable& sites,
                           const KernelTable& kernels, cpu::Target target, size_t step);

// "mul x3, add, exp"
std::string listed_ops(const KernelTime& kernel);

// Workers' tracks have their numbers. Those of the threads that start runs come after.
inline constexpr uint32_t kFirstCallerTrack = 1000;

struct Event {
  enum class Kind : uint8_t { kRun, kKernel, kSection };
  Kind kind = Kind::kRun;
  uint32_t index = 0;  // Of its kernel or its section.
  uint32_t track = 0;
  int64_t begin = 0;  // Nanoseconds.
  int64_t end = 0;
};

struct TimeProfile {
  std::vector<KernelTime> kernels;
  int64_t runs = 0;
  int64_t nanoseconds = 0;  // Of all the kernels.
  std::vector<Event> events;
  bool has_all_events = true;
  std::vector<std::string> section_names;

  // Of the total, from 0 to 1.
  double share_of(double part) const { return nanoseconds > 0 ? part / nanoseconds : 0; }
};

void measure_roofs(TimeProfile& profile);

// Those that ran, the slowest first.
std::vector<const KernelTime*> slowest_kernels(const TimeProfile& profile);

struct LineTime {
  SourceLine source;
  double nanoseconds = 0;
  const KernelTime* main_kernel = nullptr;  // The one that adds the most to it.
  double backward_nanoseconds = 0;          // A part of its time.
};
std::vector<LineTime> slowest_lines(const TimeProfile& profile);

struct ModuleTime {
  std::string name;
  double nanoseconds = 0;  // With that of the modules inside it.
  double backward_nanoseconds = 0;
};
// Each is followed by those inside it.
std::vector<ModuleTime> module_times(const TimeProfile& profile);

}  // namespace mind::profile
