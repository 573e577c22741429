// NVIDIA's libraries are opened when a model first needs them, and stay open.
#pragma once

#include <string>
#include <vector>

#include "base/error.h"

namespace mind::cuda {

class NvidiaLibrary {
 public:
  struct Search {
    std::string_view name;
    const char* variable;  // If it is set, it names the one file to try.
    std::vector<std::string> files;
    std::string_view what_to_install;
  };

  // Fails with E6002.
  explicit NvidiaLibrary(const Search& search);
  // The same.
  void* find(const char* symbol) const;

 private:
  std::string_view name_;
  std::string_view what_to_install_;
  void* handle_ = nullptr;
};

// Where a library of the toolkit may be, for a driver of this version: the newest first.
// `package` is its folder in NVIDIA's Python packages for CUDA 12.
std::vector<std::string> toolkit_files(std::string_view stem, std::string_view package,
                                       int driver_version);

// The file that an environment variable names, or else the others.
std::vector<std::string> chosen_or(const char* variable, std::vector<std::string> others);

// A function that returns 0 or an error. A call reports an error through `Api::fail`.
template <class Api, class... Parameters>
struct Function {
  Function(const NvidiaLibrary& library, const char* exported_name)
      : symbol(exported_name),
        unchecked(reinterpret_cast<int (*)(Parameters...)>(library.find(symbol))) {}

  void operator()(Parameters... arguments) const {
    if (const int status = unchecked(arguments...); status != 0) Api::fail(symbol, status);
  }

  const char* symbol;
  int (*unchecked)(Parameters...);
};

// For the rows of api.h, in a struct that has a `library` and calls itself `Api`.
#define MIND_NVIDIA_FUNCTION(name, symbol, ...) \
  Function<Api __VA_OPT__(, ) __VA_ARGS__> name{library, #symbol};

}  // namespace mind::cuda
