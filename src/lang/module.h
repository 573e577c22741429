// The front end for .mind programs.
#pragma once

#include <memory>
#include <string>

#include "ir/evaluate.h"
#include "ir/source.h"

namespace mind::lang {

// The options of a `load`, as the reader of files takes them: {"header", "true"}.
using LoadOptions = std::vector<std::pair<std::string, std::string>>;

// The files that a program names. Paths are relative to the folder of its main file, and a failure
// is an `Error`. Several threads may call at once.
class Files {
 public:
  virtual ~Files() = default;
  virtual std::string read_text(const std::string& path) = 0;
  // An empty `name` stands for the file's only tensor. Asking again gives the same constant.
  virtual Constant load_tensor(const std::string& path, const std::string& name,
                               const LoadOptions& options) = 0;
};

// Raised whenever a program that a release accepted changes its meaning or is refused. A stored
// model holds its source, so that source is read by the rules that it was written for.
inline constexpr int kLanguageVersion = 2;

struct ModuleRequest {
  std::string path;  // Of the main file, as `files` knows it. Sites hold such paths.
  // Put before those paths in diagnostics, so that they read as the user typed them: "models/".
  std::string shown_folder;
  std::string entry;  // Empty for `main`, or else the top-level statements.
  std::shared_ptr<Files> files;
  Evaluator evaluator = nullptr;
  bool targets_gpu = false;  // `on(device) { ... }` must name the device that the model runs on.
  int language_version = kLanguageVersion;
};

// Parses and checks a program, functions that nothing calls included, and asks `files` for all that
// any specialisation could need. It runs no loop and allocates none of the program's tensors. Here
// and in `Source::stage`, mistakes are thrown together as `Diagnostics`.
std::shared_ptr<const Source> open_module(const ModuleRequest& request);

}  // namespace mind::lang
