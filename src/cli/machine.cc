#include "cli/machine.h"

#include <sys/resource.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstdlib>

#include "base/version.h"
#include "cli/console.h"
#include "cpu/isa.h"
#include "io/file.h"
#include "io/json_text.h"
#include "mlir/toolchain.h"
#include "runtime/back_end.h"
#include "threads/pool.h"

namespace mind::cli {
namespace {

// From a file of "key: value" lines. Empty if the file or the key is not there.
std::string read_field(const std::string& path, std::string_view key) {
  if (!io::file_exists(path)) return {};
  const std::string text = cat('\n', io::read_file(path).bytes);
  const size_t colon = text.find(':', text.find(cat('\n', key)));
  if (colon == text.npos) return {};
  const size_t start = std::min(text.find_first_not_of(" \t", colon + 1), text.size());
  return text.substr(start, text.find('\n', start) - start);
}

std::string cpu_name() {
  std::string name = read_field("/proc/cpuinfo", "model name");
  if (utsname system{}; name.empty() && uname(&system) == 0) name = system.machine;
  return name;
}

std::string gpu_name() {
  try {
    return back_end(Device::kCuda).describe();
  } catch (const Error& error) {
    return cat("none: ", error.what());
  }
}

std::string mlir_tools() {
  try {
    return mlir::require_tools();
  } catch (const Error& error) {
    return cat("none: ", error.what());
  }
}

}  // namespace

std::string describe_machine(bool as_json, bool looks_for_gpu) {
  std::string isas;
  std::vector<std::string_view> isa_names;
  for (const cpu::Isa isa : cpu::supported_isas()) {
    isas += cat(isas.empty() ? "" : " ", name_of(isa));
    isa_names.push_back(name_of(isa));
  }
  if (as_json) {
    io::Json report = {{"version", version()},
                       {"numerics_version", kNumericsVersion},
                       {"cpu", cpu_name()},
                       {"isas", isa_names},
                       {"isa", name_of(cpu::default_isa())},
                       {"available_cpus", threads::available_cpus()},
                       {"threads", threads::default_count()},
                       {"backends", io::Json::array({"cpu", "cuda"})},
                       {"mlir_tools", mlir_tools()}};
    if (looks_for_gpu) report["gpu"] = gpu_name();
    return io::json_text(report) + '\n';
  }
  return labelled("version", cat(version(), " (numerics ", kNumericsVersion, ')')) +
         labelled("cpu", cpu_name()) + labelled("instruction sets", isas) +
         labelled("in use", name_of(cpu::default_isa())) +
         labelled("available cpus", cat(threads::available_cpus())) +
         labelled("threads", cat(threads::default_count())) + labelled("back ends", "cpu cuda") +
         labelled("mlir tools", mlir_tools()) + (looks_for_gpu ? labelled("gpu", gpu_name()) : "");
}

int64_t peak_memory_bytes() {
  // getrusage also counts what the parent held when it forked, so it is only the fallback.
  int64_t kibibytes = std::strtoll(read_field("/proc/self/status", "VmHWM").c_str(), nullptr, 10);
  if (rusage usage{}; kibibytes == 0 && getrusage(RUSAGE_SELF, &usage) == 0) {
    kibibytes = usage.ru_maxrss;
  }
  return kibibytes * 1024;
}

}  // namespace mind::cli
