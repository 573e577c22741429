#include "onnx_export/messages.h"

#include <algorithm>
#include <deque>
#include <protozero/pbf_writer.hpp>
#include <utility>

#include "base/version.h"
#include "io/atomic_write.h"
#include "io/outputs.h"
#include "onnx/weight.h"

namespace mind::onnx_export {
namespace {

using Writer = protozero::pbf_writer;

constexpr int kIrVersion = 8;
constexpr int64_t kMostMessageBytes = INT32_MAX;
// Shape inference reads small tensors, and cannot read them from another file.
constexpr int64_t kLeastExternalBytes = 1024;
// ONNX asks for offsets at which a file can be mapped.
constexpr int64_t kExternalAlignment = 4096;

// The numbers of the fields that are written, from onnx.proto.
struct ModelField {
  static constexpr int kIrVersion = 1, kProducer = 2, kProducerVersion = 3, kGraph = 7, kOpset = 8;
  static constexpr int kOpsetVersion = 2;
};
struct GraphField {
  static constexpr int kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12;
};
struct NodeField {
  static constexpr int kInput = 1, kOutput = 2, kName = 3, kOp = 4, kAttribute = 5;
};
struct AttributeField {
  static constexpr int kName = 1, kFloat = 2, kInt = 3, kText = 4, kGraph = 6, kInts = 8,
                       kKind = 20;
};
struct TensorField {
  static constexpr int kDims = 1, kElement = 2, kName = 8, kRaw = 9, kExternal = 13, kLocation = 14;
  static constexpr int kKey = 1, kValue = 2;
};
struct ValueField {
  static constexpr int kName = 1, kType = 2, kTensorType = 1, kElement = 1, kShape = 2;
  static constexpr int kDim = 1, kDimValue = 1, kDimName = 2;
};

void add_text(Writer& writer, int field, std::string_view text) {
  writer.add_string(field, text.data(), text.size());
}

template <class Fill>
std::string message(const Fill& fill) {
  std::string bytes;
  Writer writer(bytes);
  fill(writer);
  return bytes;
}

template <class Fill>
Attribute attribute(std::string_view name, onnx::proto::Attribute::Kind kind, const Fill& fill) {
  return {message([&](Writer& out) {
    add_text(out, AttributeField::kName, name);
    fill(out);
    out.add_enum(AttributeField::kKind, static_cast<int>(kind));
  })};
}

std::string value_info(std::string_view name, const TensorType& type) {
  const std::string shape = message([&](Writer& out) {
    for (const Dim extent : type.shape) {
      Writer dim(out, ValueField::kDim);
      extent.is_fixed() ? dim.add_int64(ValueField::kDimValue, extent)
                        : dim.add_string(ValueField::kDimName, cat(extent));
    }
  });
  return message([&](Writer& out) {
    add_text(out, ValueField::kName, name);
    Writer any_type(out, ValueField::kType);
    Writer tensor_type(any_type, ValueField::kTensorType);
    tensor_type.add_int64(ValueField::kElement, element_type(type.dtype));
    tensor_type.add_message(ValueField::kShape, shape);
  });
}

// What stands before a field of this length, so that its contents need not be copied.
std::string field_start(int field, size_t length) {
  std::string bytes;
  const auto wire_type = static_cast<int>(protozero::pbf_wire_type::length_delimited);
  protozero::add_varint_to_buffer(&bytes, field << 3 | wire_type);
  protozero::add_varint_to_buffer(&bytes, length);
  return bytes;
}

// A file's contents, of which the weights stay where they are.
class Pieces {
 public:
  void refer_to(std::string_view bytes) {
    views.push_back(bytes);
    size += std::ssize(bytes);
  }
  void add(std::string bytes) { refer_to(owned_.emplace_back(std::move(bytes))); }

  std::vector<std::string_view> views;
  int64_t size = 0;

 private:
  std::deque<std::string> owned_;
};

struct ExternalData {
  std::string location;
  Pieces contents;
};

void add_initializer(Pieces& graph, const NamedTensor& named, ExternalData* external) {
  const Tensor& tensor = named.tensor;
  std::string_view elements(reinterpret_cast<const char*>(tensor.data()), tensor.byte_count());
  std::string header;
  Writer out(header);
  for (const Dim extent : tensor.shape()) out.add_int64(TensorField::kDims, extent);
  out.add_int64(TensorField::kElement, element_type(tensor.dtype()));
  out.add_string(TensorField::kName, named.name);
  if (external != nullptr && tensor.byte_count() >= kLeastExternalBytes) {
    Pieces& data = external->contents;
    data.add(std::string(round_up(data.size, kExternalAlignment) - data.size, '\0'));
    for (const auto& [key, value] : {std::pair{"location", external->location},
                                     {"offset", cat(data.size)},
                                     {"length", cat(elements.size())}}) {
      Writer entry(out, TensorField::kExternal);
      entry.add_string(TensorField::kKey, key);
      entry.add_string(TensorField::kValue, value);
    }
    out.add_enum(TensorField::kLocation, 1);
    data.refer_to(std::exchange(elements, {}));
  } else {
    header += field_start(TensorField::kRaw, elements.size());
  }
  graph.add(field_start(GraphField::kInitializer, header.size() + elements.size()) + header);
  graph.refer_to(elements);
}

Pieces model_pieces(const GraphMessage& graph, List<NamedTensor> initializers,
                    ExternalData* external) {
  Pieces pieces;
  pieces.refer_to(graph.bytes());
  for (const NamedTensor& initializer : initializers)
    add_initializer(pieces, initializer, external);
  const std::string header = message([](Writer& out) {
    out.add_int64(ModelField::kIrVersion, kIrVersion);
    out.add_string(ModelField::kProducer, "mindc");
    add_text(out, ModelField::kProducerVersion, version());
    Writer(out, ModelField::kOpset).add_int64(ModelField::kOpsetVersion, kOpset);
  });
  pieces.add(header + field_start(ModelField::kGraph, pieces.size));
  std::rotate(pieces.views.begin(), pieces.views.end() - 1, pieces.views.end());
  return pieces;
}

}  // namespace

int64_t element_type(DType dtype) {
  const std::optional<int64_t> number = onnx::element_of_dtype(dtype);
  if (!number) fail(Code::kUnsupportedFeature, "ONNX has no type for ", dtype);
  return *number;
}

using Kind = onnx::proto::Attribute::Kind;

Attribute Attribute::integer(std::string_view name, int64_t value) {
  return attribute(name, Kind::kInt,
                   [&](Writer& out) { out.add_int64(AttributeField::kInt, value); });
}

Attribute Attribute::integers(std::string_view name, const Dims& values) {
  return attribute(name, Kind::kInts, [&](Writer& out) {
    for (const int64_t value : values) out.add_int64(AttributeField::kInts, value);
  });
}

Attribute Attribute::number(std::string_view name, float value) {
  return attribute(name, Kind::kFloat,
                   [&](Writer& out) { out.add_float(AttributeField::kFloat, value); });
}

Attribute Attribute::text(std::string_view name, std::string_view value) {
  return attribute(name, Kind::kText,
                   [&](Writer& out) { add_text(out, AttributeField::kText, value); });
}

Attribute Attribute::graph(std::string_view name, const std::string& graph) {
  return attribute(name, Kind::kGraph,
                   [&](Writer& out) { out.add_message(AttributeField::kGraph, graph); });
}

GraphMessage::GraphMessage(std::string_view name)
    : bytes_(message([&](Writer& out) { add_text(out, GraphField::kName, name); })) {}

void GraphMessage::add_node(std::string_view name, std::string_view op, List<std::string> inputs,
                            List<std::string> outputs, List<Attribute> attributes) {
  Writer graph(bytes_);
  Writer node(graph, GraphField::kNode);
  for (const std::string& input : inputs) node.add_string(NodeField::kInput, input);
  for (const std::string& output : outputs) node.add_string(NodeField::kOutput, output);
  add_text(node, NodeField::kName, name);
  add_text(node, NodeField::kOp, op);
  for (const Attribute& each : attributes) node.add_message(NodeField::kAttribute, each.bytes);
}

void GraphMessage::add_input(std::string_view name, const TensorType& type) {
  Writer(bytes_).add_message(GraphField::kInput, value_info(name, type));
}

void GraphMessage::add_output(std::string_view name, const TensorType& type) {
  Writer(bytes_).add_message(GraphField::kOutput, value_info(name, type));
}

void write_model_file(const std::string& path, const GraphMessage& graph,
                      List<NamedTensor> initializers) {
  if (const Pieces whole = model_pieces(graph, initializers, nullptr);
      whole.size <= kMostMessageBytes) {
    return io::write_file_atomically(path, whole.views);
  }
  const std::string data_path = path + ".data";
  io::check_output(data_path);
  ExternalData external{data_path.substr(io::folder_of(path).size())};
  const Pieces model = model_pieces(graph, initializers, &external);
  if (model.size > kMostMessageBytes)
    fail(Code::kLimit, "the ONNX graph has over 2 GiB even without its weights");
  io::write_files_atomically({{data_path, external.contents.views}, {path, model.views}});
}

}  // namespace mind::onnx_export
