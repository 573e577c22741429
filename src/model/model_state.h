#pragma once

#include "base/fork.h"
#include "model/model.h"
#include "model/origin.h"

namespace mind {

struct Model::State {
  Origin origin;
  std::string shown_folder;
  std::shared_ptr<const Source> source;
  std::vector<InputSpec> inputs;  // The source's, with the shapes that the user has fixed.
  CompileOptions options;

  struct Entry {
    std::vector<int64_t> key;
    std::shared_ptr<const Specialization> specialization;
  };
  Mutex mutex;
  std::vector<Entry> cache;  // The most recently used comes first.
  std::unique_ptr<Runner> idle_runner;
};

}  // namespace mind
