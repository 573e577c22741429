#include <algorithm>

#include "onnx/network.h"

namespace mind::onnx {
namespace {

std::string type_text(const proto::ValueInfo& info) {
  using enum proto::ValueInfo::Container;
  if (info.element_type == 0) return {};
  std::string text;
  for (const auto container : info.containers) {
    text += container == kSequence   ? "seq("
            : container == kMap      ? cat("map(", name_of_element(info.key_type), ',')
            : container == kOptional ? "optional("
                                     : "sparse(";
  }
  return cat(text, "tensor(", name_of_element(info.element_type),
             std::string(info.containers.size() + 1, ')'));
}

Outline::Declared declared(const proto::ValueInfo& info) {
  return {std::string(info.name), type_text(info), info.shape};
}

void add_keys(const Step& zip_map, Outline::Declared& output) {
  if (const auto* keys = zip_map.find("classlabels_int64s")) output.integer_keys = keys->integers;
  if (const auto* keys = zip_map.find("classlabels_strings"))
    output.string_keys.assign(keys->texts.begin(), keys->texts.end());
}

}  // namespace

Outline outline_of(const Network& network) {
  const proto::Model& model = network.model;
  Outline outline;
  std::unordered_map<Slot, const Step*> zip_maps;
  for (const Step& step : network.main.steps) {
    if (step.is("ZipMap") && !step.outputs.empty()) zip_maps[step.outputs[0]] = &step;
  }
  for (const proto::ValueInfo& input : model.graph.inputs)
    outline.declared_inputs.push_back(declared(input));
  for (const proto::ValueInfo& output : model.graph.outputs) {
    Outline::Declared& own = outline.declared_outputs.emplace_back(declared(output));
    const auto maps = zip_maps.find(network.main.outputs[outline.outputs.size()]);
    if (maps != zip_maps.end()) add_keys(*maps->second, own);
    const bool is_plain = output.containers.empty() && output.element_type != proto::kString;
    outline.outputs.push_back({own.name,
                               is_plain ? dtype_of_element(output.element_type) : std::nullopt,
                               is_plain ? output.shape : std::nullopt});
  }
  for (const auto& weight : network.weights) {
    if (weight != nullptr) outline.weights.push_back(weight->type());
  }
  outline.remarks = {{"producer_name", cat(model.producer)},
                     {"domain", cat(model.domain)},
                     {"version", model.version ? cat(*model.version) : ""},
                     {"description", cat(model.description)},
                     {"graph_name", cat(model.graph.name)},
                     {"graph_description", cat(model.graph.description)}};
  outline.properties.assign(model.properties.begin(), model.properties.end());
  return outline;
}

}  // namespace mind::onnx
