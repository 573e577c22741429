#include "mlir/toolchain.h"

#include <cstdlib>

#include "base/error.h"
#include "io/file_error.h"
#include "os/host.h"

namespace mind::mlir {
namespace {

constexpr char kWhatToInstall[] =
    "install MLIR, LLVM and LLD 19 (on Debian: apt install mlir-19-tools llvm-19 lld-19), or set "
    "MIND_MLIR_DIR to the folder that holds their programs";

std::string tools_folder() {
  const char* chosen = std::getenv("MIND_MLIR_DIR");
  return chosen != nullptr && *chosen != '\0' ? chosen : "/usr/lib/llvm-19/bin";
}

std::string find_tool(std::string_view name) {
  const std::string folder = tools_folder();
  std::string path = cat(folder, '/', name);
  if (os::can_run(path)) return path;
  throw_error(Code::kBackendUnavailable,
              cat("--mlir-opt needs ", name, ", which is not in ", quote(folder)), kWhatToInstall);
}

}  // namespace

std::string require_tools() {
  for (const char* name : {"mlir-opt", "mlir-translate", "opt", "llc", "ld.lld"}) find_tool(name);
  return tools_folder();
}

std::string run_tool(std::string_view name, List<std::string> arguments, std::string_view input,
                     std::string_view script) {
  const std::string path = find_tool(name);
  os::ProgramResult result = io::reporting_file_errors(
      [&] { return os::run_program(path, arguments, input, script); }, Code::kBackendUnavailable);
  if (result.has_succeeded) return std::move(result.output);
  constexpr size_t kMostShown = 400;
  const std::string& said = result.errors;
  throw_error(Code::kBackendUnavailable,
              cat(quote(path), result.was_killed ? " was killed: " : " failed: ",
                  quote(said.substr(0, std::min(said.find('\n'), kMostShown)))),
              kWhatToInstall);
}

}  // namespace mind::mlir
