#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "io/strings.h"
#include "onnx/network.h"
#include "onnx/operator.h"

namespace mind::onnx {
namespace {

using Attributes = decltype(Step::attributes);

// Functions that call functions can expand to exponentially many nodes.
constexpr int64_t kMostNodes = 1'000'000;

// What ONNX allows and our operator lacks, where a signature cannot say so. Empty if nothing.
std::string_view unsupported_setting(const Step& step) {
  const bool has_lengths = !step.inputs.empty() && step.inputs[0] != kAbsent;
  return step.is("Scan") && step.opset < 9 && has_lengths ? "sequence_lens" : "";
}

// The names of one graph or function body.
struct Scope {
  const proto::Graph& graph;
  const Scope* outer;  // A subgraph sees the names around it, and a function does not.
  const std::vector<proto::Opset>& opsets;
  const Attributes& arguments;  // Those of the function call that this is inside.
  int depth;
  std::unordered_map<std::string_view, Slot> slots;

  void define(std::string_view name, Slot slot) {
    if (!name.empty() && !slots.emplace(name, slot).second) {
      fail(Code::kFileFormat, "the value ", quote(name), " is defined twice");
    }
  }

  Slot find(std::string_view name, std::string_view reader) const {
    if (name.empty()) return kAbsent;
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->slots.find(name); found != scope->slots.end()) {
        return found->second;
      }
    }
    const bool comes_later = std::ranges::any_of(graph.nodes, [&](const proto::Node& node) {
      return std::ranges::count(node.outputs, name) != 0;
    });
    fail(Code::kFileFormat, quote(reader), " reads ", quote(name),
         comes_later
             ? " before it is computed: the graph has a cycle, or its nodes are out of order"
             : ", which nothing defines");
  }
};

class Linker {
 public:
  Linker(Network& network, const ReadExternal& external, Refusals& refusals)
      : network_(network), external_(external), refusals_(refusals) {
    for (const proto::Function& function : network.model.functions) {
      functions_[{function.domain, function.name, function.overload}] = &function;
    }
  }

  void run(List<std::string> given_inputs) {
    const proto::Graph& graph = network_.model.graph;
    const Attributes none;
    Scope scope{graph, nullptr, network_.model.opsets, none, 0};
    define_initializers(scope);
    const size_t first_input = network_.weights.size();
    std::vector<InputSpec>& optional = network_.optional_inputs;
    for (const proto::ValueInfo& input : graph.inputs) {
      const auto known = scope.slots.find(input.name);
      if (known == scope.slots.end() || known->second >= first_input) {
        add_input(input, define_new(scope, input.name));
      } else if (const auto& weight = network_.weights[known->second]) {
        if (!network_.small_slots.contains(known->second) &&
            !network_.forms.contains(known->second))
          optional.push_back(optional_input_spec(input, weight->type()));
      }
    }
    for (const std::string& name : given_inputs) {
      const auto input = std::ranges::find(optional, name, &InputSpec::name);
      network_.inputs.push_back(input != optional.end() ? *input : weight_spec(scope, name));
      network_.main.inputs.push_back(scope.slots.at(name) = new_slot());
      if (input != optional.end()) optional.erase(input);
    }
    network_.main.outputs = link_nodes(scope, network_.main.steps);
    for (const proto::ValueInfo& output : graph.outputs) {
      network_.output_names.emplace_back(output.name);
    }
  }

 private:
  Slot new_slot(std::shared_ptr<const Constant> weight = nullptr) {
    spend(1);
    network_.weights.push_back(std::move(weight));
    return static_cast<Slot>(network_.weights.size() - 1);
  }

  Slot define_new(Scope& scope, std::string_view name) {
    const Slot slot = new_slot();
    scope.define(name, slot);
    return slot;
  }

  void note_type(Slot slot, int64_t element_type) {
    if (const SmallType* const type = find_small_type(element_type))
      network_.small_slots.try_emplace(slot, Network::Small{type});
  }

  // Its first output has the type that it is told to give, or else that of one of its inputs.
  void note_output_type(const Step& step) {
    if (step.op == nullptr || step.outputs.empty() || step.outputs[0] == kAbsent) return;
    for (const std::string_view name : {"to", "output_dtype"}) {
      const proto::Attribute* const type = step.find(name);
      if (type != nullptr && !type->integers.empty() && type->integers[0] != 0)
        return note_type(step.outputs[0], type->integers[0]);
    }
    const size_t like = step.is("QuantizeLinear") ? 2 : step.is("CastLike") ? 1 : 0;
    if (like >= step.inputs.size() || (like == 0 && !only_moves_elements(step))) return;
    if (const auto known = network_.small_slots.find(step.inputs[like]);
        known != network_.small_slots.end())
      note_type(step.outputs[0], known->second.type->element_type);
  }

  void spend(size_t work) {
    work_ += static_cast<int64_t>(work);
    if (work_ > 8 * kMostNodes) {
      fail(Code::kLimit, "the model expands to too many nodes; the limit is about ", kMostNodes);
    }
  }

  bool accepts(int64_t element_type, std::string_view role, std::string_view name) {
    if (dtype_of_element(element_type)) return true;
    refusals_.add(cat(name_of_element(element_type), ' ', role), name);
    return false;
  }

  void add_tensor_input(InputSpec spec, int64_t element_type, Slot slot) {
    spec.dtype = dtype_of_element(element_type).value_or(DType::kF32);
    note_type(slot, element_type);
    if (element_type == proto::kString) {
      network_.forms[slot] = Network::Form::kStrings;
      spec.name += io::kStringField;
      spec.shape.emplace_back();
    }
    network_.inputs.push_back(std::move(spec));
    network_.main.inputs.push_back(slot);
  }

  void add_input(const proto::ValueInfo& input, Slot slot) {
    using enum proto::ValueInfo::Container;
    const std::string name(input.name);
    const bool is_optional = input.containers == std::vector{kOptional};
    if (input.containers == std::vector{kMap}) {
      if (!accepts(input.key_type, "keys", input.name) ||
          !accepts(input.element_type, "inputs", input.name))
        return;
      const auto [keys, values] = network_.map_parts[slot] = {new_slot(), new_slot()};
      const Dimension size{-1, name + ".size"};
      add_tensor_input({.name = name + ".keys", .shape = {size}}, input.key_type, keys);
      add_tensor_input({.name = name + ".values", .shape = {size}}, input.element_type, values);
      network_.forms[slot] = Network::Form::kMap;
    } else if (!input.containers.empty() &&
               !(is_optional && input.element_type != proto::kString)) {
      refusals_.add("an input that is a sequence, a sparse tensor or optional strings", input.name);
    } else if (!input.shape ||
               input.shape->size() >= kMaxRank + size_t{input.element_type != proto::kString}) {
      refusals_.add(cat("an input whose rank is not given or is over ", kMaxRank), input.name);
    } else if (accepts(input.element_type, "inputs", input.name)) {
      if (!is_optional)
        return add_tensor_input({.name = name, .shape = *input.shape}, input.element_type, slot);
      network_.optional_inputs.push_back(
          {name, dtype_of_element(input.element_type).value_or(DType::kF32), *input.shape});
      network_.forms[slot] = Network::Form::kLeftOut;
    }
  }

  InputSpec weight_spec(const Scope& scope, const std::string& name) const {
    const auto known = scope.slots.find(name);
    if (known == scope.slots.end() || !network_.is_weight(known->second) ||
        !is_float(network_.weights[known->second]->type().dtype))
      fail(Code::kBadInput, "the model has no input ", quote(name));
    const TensorType& type = network_.weights[known->second]->type();
    InputSpec spec{name, type.dtype};
    for (const Dim extent : type.shape) spec.shape.push_back({extent});
    return spec;
  }

  static InputSpec optional_input_spec(const proto::ValueInfo& input, const TensorType& initial) {
    InputSpec spec{std::string(input.name), initial.dtype};
    spec.shape.resize(initial.shape.size());
    if (input.shape && input.shape->size() == spec.shape.size()) spec.shape = *input.shape;
    return spec;
  }

  // A constant in a function's body is made once, however often the function is called.
  template <class Make>
  Slot weight_slot(const void* origin, const Make& make) {
    const auto [entry, is_new] = weight_slots_.try_emplace(origin);
    if (is_new) entry->second = new_slot(make());
    return entry->second;
  }

  Slot tensor_slot(const proto::TensorData& data, std::string_view name) {
    const Slot slot = weight_slot(&data, [&]() -> std::shared_ptr<const Constant> {
      if (!accepts(data.element_type, "tensors", name)) return nullptr;
      return std::make_shared<Constant>(read_weight(data, *network_.file, external_));
    });
    if (const SmallType* const type = find_small_type(data.element_type))
      network_.small_slots[slot] = {type, Shape(Dims(data.dims))};
    if (data.element_type == proto::kString) network_.forms[slot] = Network::Form::kStrings;
    return slot;
  }

  void define_initializers(Scope& scope) {
    if (scope.graph.has_sparse_initializers) {
      fail(Code::kUnsupportedFeature, "sparse initializers are not supported");
    }
    spend(scope.graph.initializers.size());
    for (const proto::TensorData& data : scope.graph.initializers) {
      scope.define(data.name, tensor_slot(data, data.name));
    }
  }

  Slot constant_slot(const Step& step) {
    using enum proto::Attribute::Kind;
    if (step.attributes.size() != 1) {
      fail(Code::kFileFormat, step.describe(), " should have exactly one value");
    }
    const proto::Attribute& value = *step.attributes[0].second;
    if (value.tensor) return tensor_slot(*value.tensor, step.name);
    const Slot slot = weight_slot(&value, [&]() -> std::shared_ptr<const Constant> {
      const auto weight = [](const Tensor& tensor) { return std::make_shared<Constant>(tensor); };
      switch (value.kind) {
        case kFloat: return weight(Tensor::of<float>({}, value.floats));
        case kInt: return weight(Tensor::of<int64_t>({}, value.integers));
        case kFloats: return weight(Tensor::of<float>({std::ssize(value.floats)}, value.floats));
        case kInts:
          return weight(Tensor::of<int64_t>({std::ssize(value.integers)}, value.integers));
        case kText: return weight(io::from_strings({}, value.texts));
        case kTexts: return weight(io::from_strings({std::ssize(value.texts)}, value.texts));
        default: refusals_.add("sparse constants", step.name); return nullptr;
      }
    });
    if (value.kind == kText || value.kind == kTexts) network_.forms[slot] = Network::Form::kStrings;
    return slot;
  }

  std::vector<Slot> link_nodes(Scope& scope, std::vector<Step>& steps) {
    if (scope.depth > proto::kMaxDepth) {
      fail(Code::kLimit, "functions and subgraphs call themselves, or are nested more than ",
           proto::kMaxDepth, " deep");
    }
    for (const proto::Node& node : scope.graph.nodes) link_node(node, scope, steps);
    spend(scope.graph.inputs.size() + scope.graph.outputs.size());
    std::vector<Slot> outputs;
    outputs.reserve(scope.graph.outputs.size());
    for (const proto::ValueInfo& output : scope.graph.outputs) {
      outputs.push_back(scope.find(output.name, "the graph's output"));
    }
    return outputs;
  }

  static Attributes resolve_attributes(const proto::Node& node, const Scope& scope) {
    Attributes attributes;
    for (const proto::Attribute& attribute : node.attributes) {
      const proto::Attribute* value = &attribute;
      if (!attribute.refers_to.empty()) {
        const auto given =
            std::ranges::find(scope.arguments, attribute.refers_to, &Attributes::value_type::first);
        if (given == scope.arguments.end()) continue;
        value = given->second;
        if (value->graph) fail(Code::kUnsupportedFeature, "a function cannot be given a graph");
      }
      attributes.emplace_back(attribute.name, value);
    }
    return attributes;
  }

  // The body could not read what the function does not declare.
  void check_call(const proto::Function& function, const Step& call) {
    const auto refuse_with = [&](const std::string& what) {
      refusals_.add(cat("the function ", printable(function.name), " with ", what), call.name);
    };
    const size_t most = function.body.inputs.size();
    for (size_t i = most; i < call.inputs.size(); ++i) {
      if (call.inputs[i] == kAbsent) continue;
      refuse_with(cat(call.inputs.size(), " inputs, where it takes at most ", most));
      break;
    }
    for (const auto& [name, value] : call.attributes) {
      if (!is_annotation(name) && !std::ranges::binary_search(function.attribute_names, name)) {
        refuse_with(cat("the attribute ", printable(name)));
      }
    }
  }

  std::vector<Slot> expand(const proto::Function& function, Step call, const Scope& caller,
                           std::vector<Step>& steps) {
    if (network_.checks_signatures) check_call(function, call);
    for (const proto::Attribute& value : function.defaults) {
      call.attributes.emplace_back(value.name, &value);
    }
    spend(function.defaults.size());
    const auto& opsets = function.opsets.empty() ? network_.model.opsets : function.opsets;
    Scope scope{function.body, nullptr, opsets, call.attributes, caller.depth + 1};
    call.inputs.resize(function.body.inputs.size(), kAbsent);
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      scope.define(function.body.inputs[i].name, call.inputs[i]);
    }
    return link_nodes(scope, steps);
  }

  Block link_subgraph(std::string_view role, const proto::Graph& graph, const Scope& outer) {
    Scope scope{graph, &outer, outer.opsets, outer.arguments, outer.depth + 1};
    Block block{role};
    define_initializers(scope);
    for (const proto::ValueInfo& input : graph.inputs) {
      block.inputs.push_back(define_new(scope, input.name));
    }
    block.outputs = link_nodes(scope, block.steps);
    return block;
  }

  void look_up(const proto::Node& node, const Scope& scope, Step& step) {
    const auto opset = std::ranges::find(scope.opsets, node.domain, &proto::Opset::domain);
    step.opset = opset == scope.opsets.end() ? 0 : opset->version;
    step.op = find_operator(node.domain, node.type, step.opset);
    if (step.op == nullptr) {
      const std::string domain = node.domain.empty() ? "" : printable(node.domain) + ' ';
      return refusals_.add(cat(printable(node.type), " (", domain, "opset ", step.opset, ')'),
                           step.name);
    }
    if (!network_.checks_signatures) return;
    const auto refuse_with = [&](std::string_view what) {
      refusals_.add(cat(node.type, " (opset ", step.opset, ") with ", what), step.name);
    };
    for (const std::string& what : outside_signature(step)) refuse_with(what);
    if (const std::string_view what = unsupported_setting(step); !what.empty()) refuse_with(what);
    for (const std::string_view name : {"to", "dtype", "output_dtype", "output_datatype"}) {
      const proto::Attribute* type = step.find(name);
      if (type == nullptr || type->integers.empty() || type->integers[0] == 0) continue;
      accepts(type->integers[0], cat("results of ", node.type), step.name);
    }
  }

  bool may_draw(const Step& step) const {
    if (step.op == nullptr || !step.op->draws) return false;
    if (!step.is("Dropout")) return true;
    const Slot trains = step.inputs.size() > 2 ? step.inputs[2] : kAbsent;
    if (!network_.is_weight(trains)) return trains != kAbsent;
    const Tensor flag = network_.weights[trains]->tensor();
    return flag.count() != 1 || flag.at(0).bits != 0;
  }

  std::vector<Slot> add_step(const proto::Node& node, Step step, const Scope& scope,
                             std::vector<Step>& steps) {
    for (const std::string_view name : node.outputs) {
      step.outputs.push_back(name.empty() ? kAbsent : new_slot());
    }
    look_up(node, scope, step);
    std::erase_if(step.attributes, [](const auto& entry) { return is_annotation(entry.first); });
    if (step.is("Constant")) return {constant_slot(step)};
    if (step.is("Identity") && step.inputs.size() == 1) return step.inputs;
    for (const auto& [name, value] : step.attributes) {
      if (value->graph) step.blocks.push_back(link_subgraph(name, *value->graph, scope));
    }
    // As an input, a tensor attribute is checked and stored like any other weight.
    if (const auto* fill = step.find("value"); step.is("ConstantOfShape") && fill && fill->tensor) {
      step.inputs.resize(1, kAbsent);
      step.inputs.push_back(tensor_slot(*fill->tensor, step.name));
    } else {
      for (const auto& [name, value] : step.attributes) {
        if (value->tensor) step.tensors.emplace_back(name, tensor_slot(*value->tensor, step.name));
      }
    }
    network_.draws_random_numbers |= may_draw(step);
    note_output_type(step);
    return steps.emplace_back(std::move(step)).outputs;
  }

  void link_node(const proto::Node& node, Scope& scope, std::vector<Step>& steps) {
    spend(4 + node.inputs.size() + node.outputs.size() + node.attributes.size());
    Step step{.name = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name,
              .attributes = resolve_attributes(node, scope)};
    const std::string_view name = step.name;
    for (const std::string_view input : node.inputs) step.inputs.push_back(scope.find(input, name));
    const auto function = functions_.find({node.domain, node.type, node.overload});
    const std::vector<Slot> outputs =
        function == functions_.end() ? add_step(node, std::move(step), scope, steps)
                                     : expand(*function->second, std::move(step), scope, steps);
    if (outputs.size() < node.outputs.size()) {
      fail(Code::kFileFormat, "node ", quote(name), " has too many outputs");
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) scope.define(node.outputs[i], outputs[i]);
  }

  Network& network_;
  const ReadExternal& external_;
  Refusals& refusals_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const proto::Function*>
      functions_;
  std::unordered_map<const void*, Slot> weight_slots_;
  int64_t work_ = 0;
};

}  // namespace

void link(Network& network, const ReadExternal& external, List<std::string> given_inputs,
          Refusals& refusals) {
  Linker(network, external, refusals).run(given_inputs);
}

}  // namespace mind::onnx
