// The parts of ONNX's protobuf messages that say what a model is and computes. Texts and tensors
// point into the file.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "ir/source.h"

namespace mind::onnx::proto {

// The deepest nesting of graphs in attributes, and of functions in functions.
inline constexpr int kMaxDepth = 64;

struct Graph;

struct TensorData {
  std::string_view name;
  int64_t element_type = 0;
  std::vector<int64_t> dims;
  std::optional<std::string_view> raw;
  std::vector<std::string_view> float_runs;  // Of floats or doubles, as they lie in memory.
  std::vector<int64_t> integers;
  std::vector<std::string_view> texts;
  bool is_external = false;
  std::string_view location, offset, length;
};

struct Attribute {
  // The numbers of AttributeProto.AttributeType.
  enum class Kind : uint8_t { kNone, kFloat, kInt, kText, kTensor, kGraph, kFloats, kInts, kTexts };

  std::string_view name;
  std::string_view refers_to;  // Inside a function: the caller's attribute to use in its place.
  Kind kind = Kind::kNone;
  std::vector<float> floats;  // These three hold a single value too.
  std::vector<int64_t> integers;
  std::vector<std::string_view> texts;
  std::shared_ptr<const TensorData> tensor;
  std::shared_ptr<const Graph> graph;
};

struct Node {
  std::string_view name, type, domain, overload;
  std::vector<std::string_view> inputs, outputs;
  std::vector<Attribute> attributes;
};

// The number of strings in TensorProto.DataType.
inline constexpr int64_t kString = 8;

struct ValueInfo {
  enum class Container : uint8_t { kSequence, kMap, kOptional, kSparse };

  std::string_view name;
  std::vector<Container> containers;  // Around the tensor that the rest describes, from outside in.
  int64_t key_type = 0;               // Of a map.
  int64_t element_type = 0;
  std::optional<std::vector<Dimension>> shape;
};

struct Graph {
  std::string_view name, description;
  std::vector<Node> nodes;
  std::vector<TensorData> initializers;
  std::vector<ValueInfo> inputs, outputs;
  bool has_sparse_initializers = false;
};

// Of several for one domain the highest counts, and a list has that one first.
struct Opset {
  std::string_view domain;  // Empty for the standard operators.
  int64_t version = 0;
};

struct Function {
  std::string_view name, domain, overload;
  Graph body;
  std::vector<std::string_view> attribute_names;  // Sorted, and with those that have defaults.
  std::vector<Attribute> defaults;
  std::vector<Opset> opsets;
};

struct Model {
  std::string_view producer, domain, description;
  std::optional<int64_t> version;
  std::vector<std::pair<std::string_view, std::string_view>> properties;
  Graph graph;
  std::vector<Opset> opsets;
  std::vector<Function> functions;
};

// Fails with E6104.
Model parse_model(std::string_view bytes);

}  // namespace mind::onnx::proto
