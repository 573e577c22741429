// ONNX's protobuf messages, as bytes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/list.h"
#include "base/tensor.h"

namespace mind::onnx_export {

inline constexpr int kOpset = 18;

// The dtype's number in TensorProto.DataType.
int64_t element_type(DType dtype);

// An AttributeProto.
struct Attribute {
  static Attribute integer(std::string_view name, int64_t value);
  static Attribute integers(std::string_view name, const Dims& values);
  static Attribute number(std::string_view name, float value);
  static Attribute text(std::string_view name, std::string_view value);
  static Attribute graph(std::string_view name, const std::string& graph);

  std::string bytes;
};

// A GraphProto, but for its initializers.
class GraphMessage {
 public:
  explicit GraphMessage(std::string_view name);

  void add_node(std::string_view name, std::string_view op, List<std::string> inputs,
                List<std::string> outputs, List<Attribute> attributes);
  void add_input(std::string_view name, const TensorType& type);
  void add_output(std::string_view name, const TensorType& type);

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// Writes the model atomically. Protobuf reads no message of over 2 GiB, so the large initializers
// of such a model go to a second file, whose name is `path` and ".data".
void write_model_file(const std::string& path, const GraphMessage& graph,
                      List<NamedTensor> initializers);

}  // namespace mind::onnx_export
