#pragma once

#include "base/fork.h"
#include "model/model.h"
#include "model/origin.h"

namespace mind {

struct Model::State {
  Origin origin;
  std::string shown_folder;
  std::shared_ptr<const Source> source;
  CompileOptions options;
  // The source's, with the shapes that the user has fixed. Exposed states are among the inputs.
  std::vector<InputSpec> inputs;
  std::vector<StateSpec> states;
  bool exposes_state = false;
  OpenAxes open_axes{inputs};
  ExecutableCache cache{options, open_axes.names};

  Mutex mutex;
  std::unique_ptr<Runner> idle_runner;
  std::optional<Model> with_draw_as_input;

  std::vector<InputSpec> ports() const {
    std::vector<InputSpec> all = inputs;
    for (size_t i = 0; i < states.size() && !exposes_state; ++i) all.push_back(states[i].input);
    return all;
  }
};

// Its inputs and then its states, with `changed` in place of those of the same names.
std::vector<InputSpec> ports_of(const Source& source, List<InputSpec> changed = {});

}  // namespace mind
