#include "cli/machine.h"

#include "base/version.h"
#include "cli/console.h"
#include "cpu/isa.h"
#include "io/json_text.h"
#include "mlir/toolchain.h"
#include "os/host.h"
#include "runtime/back_end.h"
#include "threads/pool.h"

namespace mind::cli {
namespace {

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
                       {"cpu", os::cpu_name()},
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
         labelled("cpu", os::cpu_name()) + labelled("instruction sets", isas) +
         labelled("in use", name_of(cpu::default_isa())) +
         labelled("available cpus", cat(threads::available_cpus())) +
         labelled("threads", cat(threads::default_count())) + labelled("back ends", "cpu cuda") +
         labelled("mlir tools", mlir_tools()) + (looks_for_gpu ? labelled("gpu", gpu_name()) : "");
}

}  // namespace mind::cli
