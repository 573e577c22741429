// What a back end with memory of its own gives the runtime. Jumps, prints and assertions stay with
// the `Runner`, on the host.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "plan/plan.h"
#include "runtime/options.h"

namespace mind {

// The device memory and the queue of one `Runner`. Arguments are numbered as in `Plan::arguments`.
class DeviceRunner {
 public:
  virtual ~DeviceRunner() = default;

  // Starts a run.
  virtual void upload(List<const void*> inputs) = 0;
  // Only queues the work.
  virtual void launch(size_t step) = 0;
  // Queues the whole plan at once, and says whether it could.
  virtual bool replay() = 0;

  // These wait for all that is queued, and fail if any of it did.
  virtual int64_t launch_and_time(size_t step) = 0;  // In nanoseconds, by the device's clock.
  virtual void read(size_t argument, void* destination, int64_t bytes) = 0;
  virtual void write(size_t argument, const void* source, int64_t bytes) = 0;
  virtual void download(List<void*> outputs) = 0;

  // The step whose failure was the last to be reported in this run, if it is known.
  virtual std::optional<size_t> failed_step() const = 0;
};

// A plan's kernels for a device. Only `make_runner` needs the device to be there.
class DeviceProgram {
 public:
  virtual ~DeviceProgram() = default;

  virtual std::unique_ptr<DeviceRunner> make_runner() const = 0;
  virtual std::string source() const = 0;
  // A few words for --emit=plan.
  virtual std::string strategy(size_t step) const = 0;
  virtual int64_t scratch_bytes(size_t step) const = 0;
};

struct DeviceBackEnd {
  // The plan outlives the program.
  std::unique_ptr<DeviceProgram> (*compile)(const plan::Plan& plan, const CompileOptions& options);
  // The device in use, in a few words. Fails with E6002 if nothing can run on it.
  std::string (*describe_device)();
};

// A program opts in to the back end when it starts, so that others need not hold its code.
void install_cuda_back_end(const DeviceBackEnd& back_end);
// Fails with E6002 in a program that has not.
const DeviceBackEnd& cuda_back_end();

// The runner does the other actions itself, on any device.
inline bool is_kernel(const plan::Action& action) {
  return std::visit([]<class Kind>(const Kind&) { return plan::IsSpec<Kind>; }, action);
}

std::string_view name_of(Device device);
std::optional<Device> device_from_name(std::string_view name);

}  // namespace mind
