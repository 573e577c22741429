#include <algorithm>
#include <bit>

#include "onnx/layout.h"
#include "onnx/operator.h"
#include "onnx/stager.h"
#include "ops/random.h"

namespace mind::onnx {
namespace {

using Kind = proto::Attribute::Kind;

const proto::Attribute* find(const Step& step, std::string_view name, Kind kind) {
  constexpr std::string_view kWords[] = {
      "nothing", "a float",          "an integer",         "a string",         "a tensor",
      "a graph", "a list of floats", "a list of integers", "a list of strings"};
  const proto::Attribute* attribute = step.find(name);
  require(attribute == nullptr || attribute->kind == kind, "the attribute ", name, " should be ",
          kWords[static_cast<int>(kind)]);
  return attribute;
}

// A model that the first release stored is not checked on opening, so each value is when it is
// read.
const proto::Attribute* find_checked(const Stager& stager, const Step& step, std::string_view name,
                                     Kind kind) {
  const proto::Attribute* attribute = find(step, name, kind);
  if (attribute && !stager.network.checks_signatures) check_value(step, name, *attribute);
  return attribute;
}

const Block& block_of(const Step& step, std::string_view attribute) {
  const auto block = std::ranges::find(step.blocks, attribute, &Block::role);
  require(block != step.blocks.end(), "the graph ", attribute, " is missing");
  return *block;
}

bool is_half(DType dtype) { return dtype == DType::kF16 || dtype == DType::kBF16; }

const SmallType* small_type_of(const Network& network, Slot slot) {
  const auto found = network.small_slots.find(slot);
  return found != network.small_slots.end() ? found->second.type : nullptr;
}

Value cast_in_layout(Value x, DType dtype) {
  const Arranged in(x);
  return in.restore(prim::cast(in.value, dtype));
}

Values constants_of(const Step& step, Builder& builder) {
  Values values;
  for (const std::optional<Constant>& tensor : step.converted)
    values.push_back(tensor ? prim::constant(builder, *tensor) : Value());
  return values;
}

template <class T>
std::vector<T> elements_of(const Tensor& tensor) {
  const Tensor same = tensor.cast(dtype_of<T>());
  return {same.elements<T>().begin(), same.elements<T>().end()};
}

}  // namespace

Builder& NodeView::builder() const { return stager_.builder; }
int64_t NodeView::opset() const { return step_.opset; }
size_t NodeView::input_count() const { return step_.inputs.size(); }
size_t NodeView::output_count() const { return step_.outputs.size(); }

Values NodeView::stage() const { return step_.op->stage(*this).values; }

Values NodeView::stage_with(List<Value> inputs, std::string_view type) const {
  const Operator* const op =
      type.empty() ? step_.op : find_operator("", type, Family().newest_opset);
  return op->stage(NodeView(stager_, step_, inputs)).values;
}

Value NodeView::stage_on(Value first, std::string_view type) const {
  Values own{first};
  for (size_t i = 1; i < input_count(); ++i) own.push_back(optional(i));
  return stage_with(own, type)[0];
}

Containers& NodeView::containers() const { return stager_.containers; }

bool NodeView::has_strings(size_t input) const {
  return containers().find<Dictionary>(optional(input)) != nullptr;
}

Strings NodeView::strings(size_t input) const {
  const Value value = (*this)[input];
  const Dictionary* const dictionary = containers().find<Dictionary>(value);
  require(dictionary != nullptr, "input number ", input + 1, " should be strings, but is ",
          containers().describe(value));
  return {value, *dictionary};
}

const Values& NodeView::sequence(size_t input) const {
  const Value value = (*this)[input];
  const Sequence* const found = containers().find<Sequence>(value);
  require(found != nullptr, "input number ", input + 1, " should be a sequence, but is ",
          containers().describe(value));
  return found->items;
}

Value NodeView::tensor(size_t input) const {
  const Value value = (*this)[input];
  require(!containers().holds(value), "input number ", input + 1,
          " should be a tensor of numbers, but is ", containers().describe(value));
  return value;
}

bool NodeView::may_draw() const { return static_cast<bool>(stager_.draw); }

Value NodeView::random_key() const {
  if (!may_draw()) fail(Code::kNotConstant, "random numbers are not constants");
  const proto::Attribute* const seed = step_.find("seed");
  uint64_t key = (uint64_t{1} << 63) + (step_.outputs.empty() ? 0 : step_.outputs[0]);
  if (seed != nullptr) {
    key = seed->kind == Kind::kInt ? seed->integers[0]
                                   : std::bit_cast<uint32_t>(static_cast<float>(number("seed", 0)));
  }
  return ops::fold_in(ops::random_key(builder(), key), stager_.draw);
}

std::optional<Tensor> NodeView::tensor_attribute(std::string_view name) const {
  for (const auto& [key, slot] : step_.tensors) {
    if (key != name || stager_.network.forms.contains(slot)) continue;
    if (stager_.network.small_slots.contains(slot)) refuse("an attribute of under 16 bits");
    return stager_.network.weights[slot]->tensor();
  }
  return std::nullopt;
}

Values NodeView::prepared(FunctionRef<std::vector<Tensor>()> prepare) const {
  const std::lock_guard lock(stager_.network.conversion_mutex);
  if (step_.converted.empty()) {
    for (const Tensor& tensor : prepare()) step_.converted.emplace_back(tensor);
  }
  return constants_of(step_, builder());
}

std::optional<Tensor> NodeView::find_constant(Value value) const {
  return value.node().is_symbolic ? std::nullopt : stager_.try_evaluate(value);
}

const SmallType* NodeView::small_type(size_t input) const {
  return has(input) ? small_type_of(stager_.network, step_.inputs[input]) : nullptr;
}

const SmallType* NodeView::small_output_type() const {
  return wants(0) ? small_type_of(stager_.network, step_.outputs[0]) : nullptr;
}

QuantizedForms& NodeView::quantized() const { return stager_.quantized; }

NodeView NodeView::widening() const {
  NodeView wide = *this;
  wide.widens_ = true;
  return wide;
}

Results narrowed(Results results, DType dtype) {
  for (Value& result : results.values) {
    if (result && is_half(dtype) && result.dtype() == DType::kF32) {
      result = cast_in_layout(result, dtype);
    }
  }
  return results;
}

bool NodeView::has(size_t input) const {
  return input < input_count() && step_.inputs[input] != kAbsent;
}

bool NodeView::wants(size_t output) const {
  return output < output_count() && step_.outputs[output] != kAbsent;
}

Value NodeView::optional(size_t input) const {
  if (!has(input)) return {};
  const Value value = inputs_.empty() ? stager_.value(step_.inputs[input]) : inputs_[input];
  return widens_ && is_half(value.dtype()) ? cast_in_layout(value, DType::kF32) : value;
}

Value NodeView::operator[](size_t input) const {
  if (!has(input)) fail(Code::kArity, "input number ", input + 1, " is missing");
  return optional(input);
}

Value NodeView::of_rank(size_t input, int least, int most) const {
  const Value value = (*this)[input];
  if (value.rank() < least || value.rank() > most) {
    const bool is_low = value.rank() < least;
    fail(Code::kRank, "input number ", input + 1, " is ", value.type(), ", but its rank should be ",
         least == most ? "" : (is_low ? "at least " : "at most "), is_low ? least : most);
  }
  return value;
}

Values NodeView::inputs(size_t first) const {
  Values values;
  for (size_t i = first; i < input_count(); ++i) values.push_back((*this)[i]);
  return values;
}

Tensor NodeView::known(Value value) const { return stager_.known(value); }

std::vector<Dim> NodeView::extents_of(Value value) const { return stager_.extents_of(value); }

Dim NodeView::extent_of(Value value) const {
  require(value.count() == 1, "it needs one value, not ", value.type());
  return extents_of(value)[0];
}

std::optional<Dim> NodeView::find_extent(Value value) const {
  const std::optional<std::vector<Dim>> extents = stager_.find_extents(value);
  return extents && extents->size() == 1 ? std::optional(extents->front()) : std::nullopt;
}

Scalar NodeView::known_scalar(size_t input) const {
  const Tensor tensor = known(input);
  require(tensor.count() == 1, "input number ", input + 1, " should be one value, not ",
          tensor.type());
  return tensor.at(0);
}

bool NodeView::has_attribute(std::string_view name) const { return step_.find(name) != nullptr; }

int64_t NodeView::integer(std::string_view name, std::optional<int64_t> otherwise) const {
  if (const auto* attribute = find_checked(stager_, step_, name, Kind::kInt))
    return attribute->integers[0];
  if (!otherwise) fail(Code::kInvalidArgument, "the attribute ", name, " is missing");
  return *otherwise;
}

bool NodeView::flag(std::string_view name, bool otherwise) const {
  const int64_t value = integer(name, otherwise);
  require(value == 0 || value == 1, "the attribute ", name, " should be 0 or 1, not ", value);
  return value == 1;
}

double NodeView::number(std::string_view name, double otherwise) const {
  const auto* attribute = find(step_, name, Kind::kFloat);
  return attribute ? attribute->floats[0] : static_cast<float>(otherwise);
}

std::string_view NodeView::text(std::string_view name, std::string_view otherwise) const {
  const auto* attribute = find_checked(stager_, step_, name, Kind::kText);
  return attribute ? attribute->texts[0] : otherwise;
}

size_t NodeView::position_among(std::string_view name, List<std::string_view> words) const {
  const auto* attribute = find(step_, name, Kind::kText);
  const auto found = attribute ? std::ranges::find(words, attribute->texts[0]) : words.begin();
  if (found == words.end()) refuse(name, " = ", printable(attribute->texts[0]));
  return found - words.begin();
}

DType NodeView::dtype(std::string_view name, DType otherwise) const {
  const int64_t element_type = integer(name, 0);
  if (element_type == 0) return otherwise;
  const std::optional<DType> dtype = dtype_of_element(element_type);
  if (!dtype || element_type == proto::kString)
    refuse("a result of the type ", name_of_element(element_type));
  return *dtype;
}

std::vector<std::string_view> NodeView::texts(std::string_view name) const {
  if (const auto* given = step_.find(name); given && given->tensor) return given->tensor->texts;
  const auto* attribute = find_checked(stager_, step_, name, Kind::kTexts);
  return attribute ? attribute->texts : std::vector<std::string_view>();
}

std::vector<int64_t> NodeView::integers(std::string_view name, size_t input) const {
  if (has(input)) {
    const std::vector<Dim> given = extents(name, input);
    return {given.begin(), given.end()};
  }
  if (const std::optional<Tensor> given = tensor_attribute(name))
    return elements_of<int64_t>(*given);
  const auto* attribute = find(step_, name, Kind::kInts);
  return attribute ? attribute->integers : std::vector<int64_t>();
}

std::vector<Dim> NodeView::extents(std::string_view name, size_t input) const {
  if (!has(input)) {
    const std::vector<int64_t> given = integers(name);
    return {given.begin(), given.end()};
  }
  const Value list = (*this)[input];
  require(is_integer(list.dtype()), name, " should be integers, not ", list.type());
  return extents_of(list);
}

std::vector<double> NodeView::numbers(std::string_view name, size_t input) const {
  if (has(input)) return elements_of<double>(known(input));
  if (const std::optional<Tensor> given = tensor_attribute(name))
    return elements_of<double>(*given);
  const auto* attribute = find(step_, name, Kind::kFloats);
  if (attribute == nullptr) return {};
  return {attribute->floats.begin(), attribute->floats.end()};
}

Values NodeView::converted(List<size_t> inputs, FunctionRef<Values(List<Value>)> convert,
                           std::function<Value(Value)> restore) const {
  const Network& network = stager_.network;
  const auto convert_in = [&](Stager& stager) {
    Values values;
    for (const size_t i : inputs) values.push_back(NodeView(stager, step_).optional(i));
    return convert(values);
  };
  if (!has(inputs[0])) fail(Code::kArity, "input number ", inputs[0] + 1, " is missing");
  const auto varies = [&](size_t i) { return has(i) && !network.is_weight(step_.inputs[i]); };
  if (std::ranges::count_if(inputs, varies) != 0) return convert_in(stager_);
  const std::lock_guard lock(network.conversion_mutex);
  if (step_.converted.empty()) {
    Stager scratch(network);
    std::vector<std::optional<Constant>> tensors;
    for (const Value value : convert_in(scratch)) {
      tensors.push_back(value ? scratch.try_fold(value, kMaxElements, true) : std::nullopt);
      MIND_CHECK(!value || tensors.back());
    }
    if (restore) {
      network.weights[step_.inputs[inputs[0]]]->drop_elements(
          [restore = std::move(restore), made = tensors[0].value(), evaluator = network.evaluator] {
            Builder builder;
            return evaluator(*builder.finish({restore(prim::constant(builder, made))}))[0];
          });
    }
    step_.converted = std::move(tensors);
  }
  return constants_of(step_, builder());
}

Values NodeView::run(std::string_view attribute, List<Value> arguments, Value trip) const {
  struct Restore {
    Value& place;
    Value outer = place;
    ~Restore() { place = outer; }
  } const restore{stager_.draw};
  if (trip && may_draw()) stager_.draw = ops::fold_in(stager_.draw, trip);
  return stager_.run(block_of(step_, attribute), arguments);
}

size_t NodeView::output_count_of(std::string_view attribute) const {
  return block_of(step_, attribute).outputs.size();
}

}  // namespace mind::onnx
