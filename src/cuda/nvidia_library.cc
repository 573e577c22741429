#include "cuda/nvidia_library.h"
#include "cuda/install.h"
#include "os/host.h"

namespace mind::cuda {

namespace {

std::string& package_folders() {
  static const char* const given = os::trusted_variable("MIND_CUDA_PACKAGES");
  static auto& folders = *new std::string(given != nullptr ? given : "");
  return folders;
}

}  // namespace

NvidiaLibrary::NvidiaLibrary(const Search& search)
    : name_(search.name), what_to_install_(search.what_to_install) {
  const bool is_chosen = !chosen_or(search.variable, {}).empty();
  std::string first_reason;
  for (const std::string& file : chosen_or(search.variable, search.files)) {
    std::string reason;
    handle_ = os::open_library(file, reason);
    if (handle_ != nullptr) return;
    if (first_reason.empty()) first_reason = reason;
  }
  throw_error(Code::kBackendUnavailable,
              cat("cannot load ", name_, is_chosen ? cat(" from ", search.variable) : "", ": ",
                  first_reason),
              cat("install ", what_to_install_, ", or set ", search.variable, " to its file"));
}

void* NvidiaLibrary::find(const char* symbol) const {
  if (void* const address = os::find_symbol(handle_, symbol)) return address;
  throw_error(Code::kBackendUnavailable, cat(name_, " has no function ", symbol),
              cat("install ", what_to_install_));
}

std::vector<std::string> chosen_or(const char* variable, std::vector<std::string> others) {
  const char* const chosen = os::trusted_variable(variable);
  if (chosen != nullptr && *chosen != '\0') return {chosen};
  return others;
}

void search_packages_in(std::string folders) { package_folders() = std::move(folders); }

std::vector<std::string> toolkit_files(std::string_view stem, std::string_view package,
                                       int driver_version) {
  // A driver runs the code of its own major version and of earlier ones.
  constexpr int kOldestMajor = 12;
  std::vector<std::string> files;
  for (int major = driver_version / 1000; major >= kOldestMajor; --major) {
    std::vector<std::string> folders = {""};
    if (const char* home = os::trusted_variable("CUDA_HOME"))
      folders.push_back(cat(home, "/lib64/"));
    folders.emplace_back("/usr/local/cuda/lib64/");
    for (std::string_view rest = package_folders(); !rest.empty();) {
      const std::string_view folder = rest.substr(0, rest.find(':'));
      rest.remove_prefix(std::min(folder.size() + 1, rest.size()));
      if (!folder.starts_with('/')) continue;
      folders.push_back(cat(folder, "/nvidia/",
                            major == kOldestMajor ? cat(package) : cat("cu", major), "/lib/"));
    }
    for (const std::string& folder : folders) files.push_back(cat(folder, stem, ".so.", major));
  }
  return files;
}

}  // namespace mind::cuda
