#include "onnx/importer.h"

#include "ir/primitives.h"
#include "onnx/stager.h"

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

  std::optional<Outline> outline() const override {
    Outline outline;
    for (const proto::ValueInfo& output : network_.model.graph.outputs) {
      const bool is_tensor = output.kind == "tensor";
      outline.outputs.push_back({std::string(output.name),
                                 is_tensor ? dtype_of_element(output.element_type) : std::nullopt,
                                 is_tensor ? output.shape : std::nullopt});
    }
    for (const auto& weight : network_.weights) {
      if (weight != nullptr) outline.weights.push_back(weight->type());
    }
    return outline;
  }

  Program stage(List<Tensor> arguments) const override {
    Stager stager(network_);
    Values inputs;
    for (const Tensor& argument : arguments) inputs.push_back(stager.builder.param(argument));
    return {stager.builder.finish(stager.run(network_.main, inputs)), network_.output_names};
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
