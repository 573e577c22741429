#include "onnx/importer.h"

#include "ir/primitives.h"
#include "onnx/stager.h"
#include "ops/elementwise.h"

namespace mind::onnx {
namespace {

class ImportedModel final : public Source {
 public:
  ImportedModel(const ModelFile& file, Evaluator evaluator) {
    network_.file_name = file.name;
    network_.file = file.contents;
    network_.evaluator = evaluator;
    network_.checks_signatures = file.checks_signatures;
    network_.model = proto::parse_model(file.contents->bytes());
    Refusals refusals;
    link(network_, file.read_external, file.given_inputs, refusals);

    refusals.throw_if_any();
    if (file.checks_signatures) check_scales(network_);
    fold_weights(network_);
  }

  const std::vector<InputSpec>& inputs() const override { return network_.inputs; }

  std::vector<InputSpec> optional_inputs() const override { return network_.optional_inputs; }

  std::span<const StateSpec> states() const override {
    static const StateSpec kCounter{{std::string(kDrawCounter), DType::kU64}};
    return {&kCounter, network_.draws_random_numbers ? size_t{1} : 0};
  }

  std::optional<Outline> outline() const override { return outline_of(network_); }

  Program stage(List<Tensor> arguments) const override {
    Stager stager(network_);
    Values inputs;
    for (const Tensor& argument : arguments) inputs.push_back(stager.builder.param(argument));
    Ports outputs;
    if (network_.draws_random_numbers) {
      stager.draw = inputs.back();
      inputs.pop_back();
      outputs = {{stager.draw + 1}, {std::string(kDrawCounter)}};
    }
    const Values results = stager.run(network_.main, inputs);
    for (size_t i = 0; i < results.size(); ++i)
      stager.containers.take_apart(results[i], network_.output_names[i], outputs);
    return {stager.builder.finish(outputs.values), std::move(outputs.names)};
  }

 private:
  Network network_;
};

}  // namespace

std::shared_ptr<const Source> open_model(const ModelFile& file, Evaluator evaluator) {
  try {
    return std::make_shared<ImportedModel>(file, evaluator);
  } catch (Error& error) {
    error.place.file = file.name;
    throw;
  }
}

}  // namespace mind::onnx
