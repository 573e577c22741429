// What the files in operators/ are written with: a row of the operator table, and the node that a
// row's function is given.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>

#include "onnx/signature.h"
#include "ops/elementwise.h"

namespace mind::onnx {

class Stager;
struct Step;
struct QuantizedForms;
struct SmallType;
class Containers;
struct Strings;

// One node while it is staged. What is missing or of the wrong kind is an error.
class NodeView {
 public:
  // `inputs`, if given, stand in for the node's own.
  NodeView(Stager& stager, const Step& step, List<Value> inputs = {})
      : stager_(stager), step_(step), inputs_(inputs) {}

  Builder& builder() const;
  int64_t opset() const;

  size_t input_count() const;
  bool has(size_t input) const;
  Value operator[](size_t input) const;
  Value optional(size_t input) const;  // Null if it is left out.
  Value of_rank(size_t input, int least, int most = kMaxRank) const;
  Values inputs(size_t first = 0) const;
  size_t output_count() const;
  bool wants(size_t output) const;

  // An input's elements as numbers. The graph then holds for those alone, so `extents` is better
  // wherever it will do.
  Tensor known(size_t input) const { return known((*this)[input]); }
  Tensor known(Value value) const;
  Scalar known_scalar(size_t input) const;
  // None unless it is known whatever the inputs and their shapes are.
  std::optional<Tensor> find_constant(Value value) const;
  // Null for any other type.
  const SmallType* small_type(size_t input) const;
  const SmallType* small_output_type() const;
  QuantizedForms& quantized() const;
  Containers& containers() const;
  bool has_strings(size_t input) const;
  Strings strings(size_t input) const;
  const Values& sequence(size_t input) const;
  // Fails if the input is a container.
  Value tensor(size_t input) const;
  // It differs for each node that has no seed, each call and each trip of a loop.
  Value random_key() const;
  // Whole numbers that decide a shape. They may be symbolic, and may depend on data.
  std::vector<Dim> extents_of(Value value) const;
  Dim extent_of(Value value) const;
  // The same, only where that adds no guard and no measurement.
  std::optional<Dim> find_extent(Value value) const;

  bool has_attribute(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  bool flag(std::string_view name, bool otherwise = false) const;
  double number(std::string_view name, double otherwise) const;
  std::string_view text(std::string_view name, std::string_view otherwise = {}) const;
  // The enumerator at the word's position. The first is the default.
  template <class Enum>
  Enum choice(std::string_view name, List<std::string_view> words) const {
    return static_cast<Enum>(position_among(name, words));
  }
  DType dtype(std::string_view name, DType otherwise) const;
  std::vector<std::string_view> texts(std::string_view name) const;
  // None if it is left out or holds strings. The lists here also read attributes that are tensors.
  std::optional<Tensor> tensor_attribute(std::string_view name) const;

  // A list that is an attribute, or in later opsets an input. Empty if it is neither.
  static constexpr size_t kNoInput = SIZE_MAX;
  std::vector<int64_t> integers(std::string_view name, size_t input = kNoInput) const;
  std::vector<double> numbers(std::string_view name, size_t input = kNoInput) const;
  std::vector<Dim> extents(std::string_view name, size_t input) const;
  Shape shape(std::string_view name, size_t input) const { return Shape(extents(name, input)); }
  Dims dims(std::string_view name, size_t input = kNoInput) const {
    return Dims(integers(name, input));
  }

  // convert(these inputs), with null for any but the first that is left out. If they are all
  // weights it is worked out once for the model, so that every specialisation shares it and its
  // packed form. So `convert` may depend on nothing but attributes, and a node can have only one.
  // `restore` makes the first weight, as it is stored, from the first result, so that it need not
  // be kept.
  Values converted(List<size_t> inputs, FunctionRef<Values(List<Value>)> convert,
                   std::function<Value(Value)> restore = {}) const;

  // Constants that depend on attributes alone, and are made once for the model. A node can have
  // this or `converted`.
  Values prepared(FunctionRef<std::vector<Tensor>()> prepare) const;

  // Stages the graph in this attribute. `trip` is the counter of a loop, or null.
  Values run(std::string_view attribute, List<Value> arguments = {}, Value trip = {}) const;
  size_t output_count_of(std::string_view attribute) const;
  bool may_draw() const;

  // Stages the node by its operator's row.
  Values stage() const;
  // The same with other inputs, and as another of ONNX's own operators if one is named.
  Values stage_with(List<Value> inputs, std::string_view type = {}) const;
  Value stage_on(Value first, std::string_view type = {}) const;
  // Inputs that are 16-bit floats read as f32, except in `converted`.
  NodeView widening() const;

 private:
  size_t position_among(std::string_view name, List<std::string_view> words) const;

  Stager& stager_;
  const Step& step_;
  std::span<const Value> inputs_;
  bool widens_ = false;
};

struct Results {
  Results(Value only) : values{only} {}
  Results(std::initializer_list<Value> all) : values(all) {}
  Results(Values all) : values(std::move(all)) {}

  Values values;
};

// Rounds the f32 results to `dtype`, if that is a 16-bit float.
Results narrowed(Results results, DType dtype);

// For an operator of several steps whose results have the dtype of its first input. 16-bit floats
// are worked on in f32, and rounded once.
template <Results (*stage)(const NodeView&)>
Results in_f32(const NodeView& node) {
  return narrowed(stage(node.widening()), node[0].dtype());
}

struct Operator {
  std::string_view name;
  int since;  // The first opset that `stage` follows. It follows all the later ones too.
  Results (*stage)(const NodeView&);
  Signature signature{};
  std::string_view note;  // For the manual: any limit or difference.
  bool is_elementwise = false;
  bool takes_containers = false;
  bool draws = false;  // Random numbers.
};

constexpr Operator on_containers(Operator op) {
  op.takes_containers = true;
  return op;
}

constexpr Operator drawing(Operator op) {
  op.draws = true;
  return op;
}

struct Family {
  std::string_view title;
  std::span<const Operator> operators;
  std::string_view domain;
  int newest_opset = 29;
};

Family elementwise_operators();
Family reduction_operators();
Family shape_operators();
Family indexing_operators();
Family matrix_operators();
Family convolution_operators();
Family pooling_operators();
Family resampling_operators();
Family normalization_operators();
Family attention_operators();
Family recurrent_operators();
Family loss_operators();
Family quantization_operators();
Family contributed_quantization_operators();
Family signal_operators();
Family control_operators();
Family detection_operators();
Family random_operators();
Family sequence_operators();
Family text_operators();
Family classical_operators();
Family encoding_operators();
Family tree_operators();
Family support_vector_operators();
Family contributed_attention_operators();
Family contributed_layer_operators();
Family contributed_text_operators();

// All of those, in the manual's order.
std::span<Family (*const)()> families();

// Null if there is none for this opset.
const Operator* find_operator(std::string_view domain, std::string_view name, int64_t opset);

// The node breaks the specification.
template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) fail(Code::kInvalidArgument, parts...);
}

// The node is valid, but asks for something that we do not have.
template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(Code::kUnsupportedFeature, parts..., " is not supported");
}

}  // namespace mind::onnx
