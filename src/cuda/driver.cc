#include "cuda/driver.h"

#include <algorithm>
#include <cstdlib>

#include "os/host.h"

namespace mind::cuda {
namespace {

constexpr std::string_view kDriverToInstall = "NVIDIA's driver, release 525 or later";

// As the launchers of Open MPI, MPICH and Slurm give it.
int local_rank() {
  for (const char* name : {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}) {
    if (const char* text = os::trusted_variable(name))
      return static_cast<int>(std::strtoul(text, nullptr, 10) % INT32_MAX);
  }
  return 0;
}

Gpu open_gpu() {
  const Driver& api = driver();
  Gpu found;
  try {
    api.initialize(0);
    api.version(&found.driver_version);
    constexpr int kOldestVersion = 12000;
    if (found.driver_version < kOldestVersion) {
      fail(Code::kBackendUnavailable, "the driver is for CUDA ", found.driver_version / 1000,
           ", and mindc needs 12 or later");
    }
    int count = 0;
    api.device_count(&count);
    found.ordinal = local_rank() % std::max(count, 1);
    int device = 0;
    api.get_device(&device, found.ordinal);
    char name[256] = {};
    api.device_name(name, sizeof name - 1, device);
    found.name = name;
    int major = 0;
    int minor = 0;
    api.device_attribute(&major, kCapabilityMajor, device);
    api.device_attribute(&minor, kCapabilityMinor, device);
    found.architecture = 10 * major + minor;
    api.retain_context(&found.context, device);
  } catch (const Error& error) {
    throw_error(Code::kBackendUnavailable, cat("no CUDA GPU can be used: ", error.what()),
                cat("the cuda target needs an NVIDIA GPU and ", kDriverToInstall));
  }
  return found;
}

}  // namespace

void Driver::fail(const char* symbol, int status) {
  const char* name = nullptr;
  const char* text = nullptr;
  const bool is_known = driver().error_name.unchecked(status, &name) == 0 && name != nullptr &&
                        driver().error_text.unchecked(status, &text) == 0 && text != nullptr;
  mind::fail(status == kOutOfMemory ? Code::kAllocationFailed : Code::kDeviceError, symbol,
             " gave ", is_known ? cat(name, " (", text, ')') : cat("error ", status));
}

// Neither is ever destroyed, so that a model may outlive `main`.
const Driver& driver() {
  static const Driver& loaded = *new Driver{
      NvidiaLibrary({"the CUDA driver", "MIND_CUDA_DRIVER", {"libcuda.so.1"}, kDriverToInstall})};
  return loaded;
}

const Gpu& gpu() {
  static const Gpu& opened = *new Gpu(open_gpu());
  return opened;
}

ContextScope::ContextScope() { driver().push_context(gpu().context); }

ContextScope::~ContextScope() {
  CUctx_st* ours = nullptr;
  driver().pop_context.unchecked(&ours);
}

}  // namespace mind::cuda
