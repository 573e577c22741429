#pragma once

#include <atomic>
#include "base/version.h"
#include "ir/source.h"
#include "model/project_files.h"
#include "model/state.h"
#include "runtime/options.h"

namespace mind {

// Where a model came from, in enough detail to open it again.
struct Origin {
  std::string language;  // "mind", "onnx", or "graph" for one that is already staged.
  std::string path;
  std::string entry;
  std::shared_ptr<ProjectFiles> files;
  std::vector<std::string> given_inputs;  // The optional inputs that have been made inputs.
  std::vector<StatePair> state_pairs;
  // A stored model keeps those of the mindc that first stored it.
  int language_version = lang::kLanguageVersion;
  int numerics_version = kNumericsVersion;
  // For random numbers. A model shares it with those that are made from it.
  std::shared_ptr<std::atomic<uint64_t>> next_draw = std::make_shared<std::atomic<uint64_t>>();
};

// By the file's extension, or else by how it starts.
std::string language_of(const std::string& path, std::string_view contents);

// Hands the origin to its front end. `shown_folder` is put before paths in diagnostics.
std::shared_ptr<const Source> open_source(const Origin& origin, const std::string& shown_folder,
                                          Device device);

std::shared_ptr<ProjectFiles> read_project_files(ByteReader& in);

// The graph's parameters have the types of the inputs and then of the states.
std::shared_ptr<const Source> staged_source(Program program, std::vector<InputSpec> inputs,
                                            std::vector<StateSpec> states);

}  // namespace mind
