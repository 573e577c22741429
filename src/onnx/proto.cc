// The field numbers are those of onnx.proto.
#include "onnx/proto.h"

#include <algorithm>
#include <protozero/pbf_reader.hpp>

namespace mind::onnx::proto {
namespace {

using Wire = protozero::pbf_wire_type;

// Two bytes of a file can make a message, which then takes a hundred times as much memory.
constexpr int64_t kMostMessages = 4'000'000;

// A message's fields in turn. Unlike protozero's own, each getter checks the wire type.
class Fields {
 public:
  // `count` is of the messages that have been opened in the whole file.
  Fields(std::string_view message, int64_t& count)
      : reader_(message.data(), message.size()), count_(count) {}

  // The next field's number, or 0 at the end.
  uint32_t next() {
    if (unread_) reader_.skip();
    unread_ = reader_.next();
    return unread_ ? reader_.tag() : 0;
  }

  int64_t integer() { return take(Wire::varint).get_int64(); }
  std::string_view bytes() {
    const protozero::data_view view = take(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  Fields message() {
    if (++count_ > kMostMessages) {
      fail(Code::kLimit, "the model has over ", kMostMessages, " nodes, attributes and tensors");
    }
    return {bytes(), count_};
  }

  // A repeated field may come packed or one value at a time.
  void append_integers(std::vector<int64_t>& out) {
    if (!is_packed()) return out.push_back(integer());
    for (const int64_t value : take(Wire::length_delimited).get_packed_int64()) {
      out.push_back(value);
    }
  }
  void append_floats(std::vector<float>& out) {
    if (!is_packed()) return out.push_back(take(Wire::fixed32).get_float());
    for (const float value : take(Wire::length_delimited).get_packed_float()) out.push_back(value);
  }
  std::string_view fixed_run(Wire single) {
    if (is_packed()) return bytes();
    const char* start = take(single).data().data();
    reader_.skip();
    return {start, reader_.data().data()};
  }

 private:
  bool is_packed() const { return reader_.wire_type() == Wire::length_delimited; }
  protozero::pbf_reader& take(Wire expected) {
    if (reader_.wire_type() != expected) throw protozero::unknown_pbf_wire_type_exception();
    unread_ = false;
    return reader_;
  }

  protozero::pbf_reader reader_;
  int64_t& count_;
  bool unread_ = false;
};

std::string_view plain_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

std::pair<std::string_view, std::string_view> parse_entry(Fields fields) {
  std::string_view key, value;
  while (const uint32_t field = fields.next()) {
    if (field == 1) key = fields.bytes();
    if (field == 2) value = fields.bytes();
  }
  return {key, value};
}

void parse_external_entry(Fields fields, TensorData& tensor) {
  const auto [key, value] = parse_entry(fields);
  if (key == "location") tensor.location = value;
  if (key == "offset") tensor.offset = value;
  if (key == "length") tensor.length = value;
}

TensorData parse_tensor(Fields fields) {
  TensorData tensor;
  while (const uint32_t field = fields.next()) {
    switch (field) {
      case 1: fields.append_integers(tensor.dims); break;
      case 2: tensor.element_type = fields.integer(); break;
      case 4: tensor.float_runs.push_back(fields.fixed_run(Wire::fixed32)); break;
      case 10: tensor.float_runs.push_back(fields.fixed_run(Wire::fixed64)); break;
      case 5:
      case 7:
      case 11: fields.append_integers(tensor.integers); break;
      case 6: tensor.texts.push_back(fields.bytes()); break;
      case 8: tensor.name = fields.bytes(); break;
      case 9: tensor.raw = fields.bytes(); break;
      case 13: parse_external_entry(fields.message(), tensor); break;
      case 14: tensor.is_external = fields.integer() == 1; break;
      default: break;
    }
  }
  return tensor;
}

Dimension parse_dimension(Fields fields) {
  Dimension dimension;
  while (const uint32_t field = fields.next()) {
    if (field == 1) dimension = {std::max<int64_t>(fields.integer(), -1)};
    if (field == 2) dimension = {-1, std::string(fields.bytes())};
  }
  // Some exporters give one such name to unknown extents that differ.
  if (dimension.symbol == "?" || dimension.symbol == "None") dimension.symbol.clear();
  return dimension;
}

void parse_tensor_type(Fields fields, ValueInfo& info) {
  while (const uint32_t field = fields.next()) {
    if (field == 1) info.element_type = fields.integer();
    if (field != 2) continue;
    info.shape.emplace();
    Fields shape = fields.message();
    while (const uint32_t entry = shape.next()) {
      if (entry == 1) info.shape->push_back(parse_dimension(shape.message()));
    }
  }
}

void parse_type(Fields type, ValueInfo& info) {
  using enum ValueInfo::Container;
  if (info.containers.size() > kMaxDepth)
    fail(Code::kLimit, "types are nested more than ", kMaxDepth, " deep");
  while (const uint32_t kind = type.next()) {
    if (kind == 8) info.containers.push_back(kSparse);
    if (kind == 1 || kind == 8) parse_tensor_type(type.message(), info);
    if (kind != 4 && kind != 5 && kind != 9) continue;
    info.containers.push_back(kind == 4 ? kSequence : kind == 5 ? kMap : kOptional);
    Fields fields = type.message();
    while (const uint32_t field = fields.next()) {
      if (kind == 5 && field == 1) info.key_type = fields.integer();
      if (field == (kind == 5 ? 2 : 1)) parse_type(fields.message(), info);
    }
  }
}

ValueInfo parse_value_info(Fields fields) {
  ValueInfo info;
  while (const uint32_t field = fields.next()) {
    if (field == 1) info.name = fields.bytes();
    if (field == 2) parse_type(fields.message(), info);
  }
  return info;
}

Graph parse_graph(Fields fields, int depth);

Attribute parse_attribute(Fields fields, int depth) {
  Attribute attribute;
  while (const uint32_t field = fields.next()) {
    switch (field) {
      case 1: attribute.name = fields.bytes(); break;
      case 2:
      case 7: fields.append_floats(attribute.floats); break;
      case 3:
      case 8: fields.append_integers(attribute.integers); break;
      case 4:
      case 9: attribute.texts.push_back(fields.bytes()); break;
      case 5:
        attribute.tensor = std::make_shared<TensorData>(parse_tensor(fields.message()));
        break;
      case 6:
        attribute.graph = std::make_shared<Graph>(parse_graph(fields.message(), depth + 1));
        break;
      case 20: attribute.kind = static_cast<Attribute::Kind>(fields.integer()); break;
      case 21: attribute.refers_to = fields.bytes(); break;
      default: break;
    }
  }
  // A proto3 writer leaves out a value that is zero or empty.
  if (attribute.kind == Attribute::Kind::kFloat) attribute.floats.resize(1);
  if (attribute.kind == Attribute::Kind::kInt) attribute.integers.resize(1);
  if (attribute.kind == Attribute::Kind::kText) attribute.texts.resize(1);
  return attribute;
}

Node parse_node(Fields fields, int depth) {
  Node node;
  while (const uint32_t field = fields.next()) {
    switch (field) {
      case 1: node.inputs.push_back(fields.bytes()); break;
      case 2: node.outputs.push_back(fields.bytes()); break;
      case 3: node.name = fields.bytes(); break;
      case 4: node.type = fields.bytes(); break;
      case 5: node.attributes.push_back(parse_attribute(fields.message(), depth)); break;
      case 7: node.domain = plain_domain(fields.bytes()); break;
      case 8: node.overload = fields.bytes(); break;
      default: break;
    }
  }
  return node;
}

Graph parse_graph(Fields fields, int depth) {
  if (depth > kMaxDepth) fail(Code::kLimit, "graphs are nested more than ", kMaxDepth, " deep");
  Graph graph;
  while (const uint32_t field = fields.next()) {
    switch (field) {
      case 1: graph.nodes.push_back(parse_node(fields.message(), depth)); break;
      case 2: graph.name = fields.bytes(); break;
      case 10: graph.description = fields.bytes(); break;
      case 5: graph.initializers.push_back(parse_tensor(fields.message())); break;
      case 11: graph.inputs.push_back(parse_value_info(fields.message())); break;
      case 12: graph.outputs.push_back(parse_value_info(fields.message())); break;
      case 15: graph.has_sparse_initializers = true; break;
      default: break;
    }
  }
  return graph;
}

Opset parse_opset(Fields fields) {
  Opset opset;
  while (const uint32_t field = fields.next()) {
    if (field == 1) opset.domain = plain_domain(fields.bytes());
    if (field == 2) opset.version = fields.integer();
  }
  return opset;
}

void put_highest_first(std::vector<Opset>& opsets) {
  std::ranges::sort(opsets, std::greater(), &Opset::version);
}

Function parse_function(Fields fields) {
  Function function;
  while (const uint32_t field = fields.next()) {
    switch (field) {
      case 1: function.name = fields.bytes(); break;
      case 4: function.body.inputs.push_back({fields.bytes()}); break;
      case 5: function.body.outputs.push_back({fields.bytes()}); break;
      case 6: function.attribute_names.push_back(fields.bytes()); break;
      case 7: function.body.nodes.push_back(parse_node(fields.message(), 0)); break;
      case 9: function.opsets.push_back(parse_opset(fields.message())); break;
      case 10: function.domain = plain_domain(fields.bytes()); break;
      case 11: function.defaults.push_back(parse_attribute(fields.message(), 0)); break;
      case 13: function.overload = fields.bytes(); break;
      default: break;
    }
  }
  for (const Attribute& value : function.defaults) function.attribute_names.push_back(value.name);
  std::ranges::sort(function.attribute_names);
  put_highest_first(function.opsets);
  return function;
}

}  // namespace

Model parse_model(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs")) {
    throw_error(Code::kFileFormat, "this is a Git LFS pointer, not the model that it stands for",
                "run `git lfs pull`, or download the file itself");
  }
  Model model;
  try {
    int64_t count = 0;
    Fields fields(bytes, count);
    while (const uint32_t field = fields.next()) {
      if (field == 2) model.producer = fields.bytes();
      if (field == 4) model.domain = fields.bytes();
      if (field == 5) model.version = fields.integer();
      if (field == 6) model.description = fields.bytes();
      if (field == 14) model.properties.push_back(parse_entry(fields.message()));
      if (field == 7) model.graph = parse_graph(fields.message(), 0);
      if (field == 8) model.opsets.push_back(parse_opset(fields.message()));
      if (field == 25) model.functions.push_back(parse_function(fields.message()));
    }
  } catch (const protozero::end_of_buffer_exception&) {
    fail(Code::kFileFormat, "the file is cut short, damaged, or not an ONNX model");
  } catch (const protozero::exception&) {
    fail(Code::kFileFormat, "the file is damaged, or is not an ONNX model");
  }
  if (model.graph.outputs.empty() || model.opsets.empty()) {
    fail(Code::kFileFormat, "the file is cut short or is not an ONNX model: it has no ",
         model.graph.outputs.empty() ? "graph with outputs" : "opset");
  }
  put_highest_first(model.opsets);
  return model;
}

}  // namespace mind::onnx::proto
