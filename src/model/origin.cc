#include "model/origin.h"

#include <utility>

#include "ir/replay.h"
#include "model/signature.h"
#include "runtime/executable.h"

namespace mind {
namespace {

class StagedSource final : public Source {
 public:
  StagedSource(Program program, std::vector<InputSpec> inputs, std::vector<StateSpec> states)
      : program_(std::move(program)), inputs_(std::move(inputs)), states_(std::move(states)) {
    const Graph& graph = *program_.graph;
    MIND_CHECK(inputs_.size() + states_.size() == graph.params().size());
    MIND_CHECK(program_.output_names.size() == graph.outputs().size());
  }

  const std::vector<InputSpec>& inputs() const override { return inputs_; }
  std::span<const StateSpec> states() const override { return states_; }

  Program stage(List<Tensor> arguments) const override {
    if (program_.graph->symbols() == nullptr) return program_;
    Builder builder(program_.graph->sites());
    builder.evaluator = evaluate_constants;
    Values params;
    for (const Tensor& argument : arguments) params.push_back(builder.param(argument));
    try {
      return {builder.finish(replay(builder, *program_.graph, params)), program_.output_names};
    } catch (Error& error) {
      if (error.place.file.empty()) error.place = builder.sites().place(builder.checked_site);
      throw;
    }
  }

 private:
  Program program_;
  std::vector<InputSpec> inputs_;
  std::vector<StateSpec> states_;
};

}  // namespace

std::shared_ptr<const Source> staged_source(Program program, std::vector<InputSpec> inputs,
                                            std::vector<StateSpec> states) {
  return std::make_shared<StagedSource>(std::move(program), std::move(inputs), std::move(states));
}

}  // namespace mind
