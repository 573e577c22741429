// Imports, compiles and runs an ONNX model. The mutator works on protobuf fields.
#include <cmath>
#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "fuzz/attempt.h"
#include "fuzz/running.h"
#include "io/elements.h"
#include "onnx/importer.h"
#include "onnx/remarks.h"
#include "onnx/weight.h"
#include "runtime/executable.h"

namespace mind::fuzz {
namespace {

using Wire = protozero::pbf_wire_type;

// clang-format off
enum Kind : uint8_t {
  kLeaf, kModel, kGraph, kNode, kAttribute, kTensor, kValueInfo, kType, kTensorType, kShape,
  kDimension, kOpset, kFunction, kEntry, kSequenceType, kMapType,
};
// The fields of onnx.proto that hold messages.
constexpr struct { Kind parent; uint32_t number; Kind kind; } kNested[] = {
    {kModel, 7, kGraph}, {kModel, 8, kOpset}, {kModel, 25, kFunction},
    {kGraph, 1, kNode}, {kGraph, 5, kTensor}, {kGraph, 11, kValueInfo}, {kGraph, 12, kValueInfo},
    {kNode, 5, kAttribute}, {kAttribute, 5, kTensor}, {kAttribute, 6, kGraph},
    {kTensor, 13, kEntry}, {kValueInfo, 2, kType}, {kType, 1, kTensorType},
    {kType, 4, kSequenceType}, {kType, 9, kSequenceType}, {kSequenceType, 1, kType},
    {kType, 5, kMapType}, {kMapType, 2, kType}, {kTensorType, 2, kShape}, {kShape, 1, kDimension},
    {kFunction, 7, kNode}, {kFunction, 9, kOpset}, {kFunction, 11, kAttribute}};
// clang-format on
constexpr uint32_t kNodeInput = 1, kNodeOutput = 2, kNodeType = 4;
constexpr uint32_t kAttributeName = 1, kAttributeType = 20, kValueName = 1;
constexpr uint32_t kTensorDims = 1, kTensorElementType = 2, kTensorRawData = 9;

struct Field {
  Kind parent = kLeaf;
  uint32_t number = 0;
  Kind kind = kLeaf;
  Wire wire = Wire::length_delimited;
  int64_t integer = 0;  // Or the bits of a float.
  std::string bytes;
  std::vector<Field> fields;

  bool is(Kind message, uint32_t field) const { return parent == message && number == field; }
  bool is_like(const Field& other) const { return is(other.parent, other.number); }
};

Field parse(Kind kind, std::string_view bytes) {
  Field message{.kind = kind};
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    Field field{kind, reader.tag(), kLeaf, reader.wire_type()};
    if (field.wire == Wire::varint) field.integer = reader.get_int64();
    if (field.wire == Wire::fixed32) field.integer = reader.get_sfixed32();
    if (field.wire == Wire::fixed64) field.integer = reader.get_sfixed64();
    if (field.wire == Wire::length_delimited) field.bytes = reader.get_bytes();
    for (const auto& nested : kNested) {
      if (!field.is(nested.parent, nested.number) || field.wire != Wire::length_delimited) continue;
      field.kind = nested.kind;
      field.fields = parse(nested.kind, std::exchange(field.bytes, {})).fields;
    }
    message.fields.push_back(std::move(field));
  }
  return message;
}

std::string serialize(const Field& message) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const Field& field : message.fields) {
    switch (field.wire) {
      case Wire::varint: writer.add_int64(field.number, field.integer); break;
      case Wire::fixed32: writer.add_sfixed32(field.number, field.integer); break;
      case Wire::fixed64: writer.add_sfixed64(field.number, field.integer); break;
      default: writer.add_bytes(field.number, field.kind == kLeaf ? field.bytes : serialize(field));
    }
  }
  return bytes;
}

struct Slot {
  Field* message;
  Field* field;

  auto position() const { return message->fields.begin() + (field - message->fields.data()); }
};

void collect(Field& message, FunctionRef<bool(const Field&)> wanted, std::vector<Slot>& slots) {
  for (Field& field : message.fields) {
    if (wanted(field)) slots.push_back({&message, &field});
    collect(field, wanted, slots);
  }
}

// Null in both parts if there is none.
Slot pick(Field& model, Dice& dice, FunctionRef<bool(const Field&)> wanted) {
  std::vector<Slot> slots;
  collect(model, wanted, slots);
  return slots.empty() ? Slot{} : dice.pick(slots);
}

int element_size(const Field& tensor) {
  for (const Field& field : tensor.fields) {
    if (!field.is(kTensor, kTensorElementType)) continue;
    if (const auto dtype = onnx::dtype_of_element(field.integer)) return size_of(*dtype);
  }
  return 1;
}

// Gives each small tensor the bytes that its type needs.
void fit_raw_data(Field& message) {
  double size = element_size(message);
  for (Field& field : message.fields) {
    fit_raw_data(field);
    if (field.is(kTensor, kTensorDims)) size *= static_cast<double>(field.integer);
    if (field.is(kTensor, kTensorRawData) && size >= 0 && size <= 1024) {
      field.bytes.resize(static_cast<size_t>(size));
    }
  }
}

float any_float(Dice& dice) {
  constexpr float kOdd[] = {0.5F, 1e-30F, 3e38F, INFINITY, -INFINITY, NAN};
  return dice.one_in(2) ? dice.pick(kOdd) : static_cast<float>(dice.integer());
}

void change_element(Slot raw, Dice& dice) {
  std::string& bytes = raw.field->bytes;
  const size_t size = element_size(*raw.message);
  if (bytes.size() < size) return;
  const bool is_float = size == sizeof(float) && !dice.one_in(4);
  const int64_t bits = is_float ? std::bit_cast<int32_t>(any_float(dice)) : dice.integer();
  std::memcpy(&bytes[dice.below(bytes.size() / size) * size], &bits, size);
}

void change_value(Slot slot, Dice& dice) {
  Field& field = *slot.field;
  if (field.is(kTensor, kTensorRawData)) return change_element(slot, dice);
  if (field.wire == Wire::length_delimited) return mutate_bytes(field.bytes);
  if (field.wire == Wire::fixed32) {
    field.integer = std::bit_cast<int32_t>(any_float(dice));
  } else if (field.parent == kOpset || field.parent == kTensorType) {
    field.integer = static_cast<int64_t>(dice.below(25));
  } else {
    field.integer = dice.integer(field.integer);
  }
}

// The fields on which an operator's arithmetic depends.
bool is_parameter(const Field& field) {
  return field.is(kTensor, kTensorRawData) || field.is(kTensor, kTensorDims) ||
         field.parent == kDimension ||
         (field.parent == kAttribute && field.kind == kLeaf && field.number != kAttributeName &&
          field.number != kAttributeType);
}

// Takes a field from `donor`, in place of a like one or beside it.
void graft(Field& model, Field& donor, Dice& dice) {
  const size_t aim = dice.below(4);
  const Slot source = pick(donor, dice, [&](const Field& field) {
    if (aim == 0) return field.is(kNode, kNodeType);
    return aim == 1 ? field.kind == kAttribute : aim == 2 || field.kind != kLeaf;
  });
  if (source.field == nullptr) return;
  Field copy = *source.field;
  const Slot target = pick(model, dice, [&](const Field& field) {
    return field.is_like(copy) || (aim == 1 && field.is(kNode, kNodeType));
  });
  if (target.field == nullptr) return;
  if (dice.one_in(2) || !target.field->is_like(copy)) {
    target.message->fields.insert(target.position() + 1, std::move(copy));
  } else {
    *target.field = std::move(copy);
  }
}

void rewire(Field& model, Dice& dice) {
  const auto is_wire = [](const Field& field) {
    return field.is(kNode, kNodeInput) || field.is(kNode, kNodeOutput) ||
           field.is(kValueInfo, kValueName);
  };
  const Slot wire = pick(model, dice, is_wire);
  if (wire.field == nullptr) return;
  wire.field->bytes = dice.one_in(4) ? "" : pick(model, dice, is_wire).field->bytes;
}

void mutate(Field& model, Dice& dice) {
  const size_t choice = dice.below(12);
  if (choice == 0) return rewire(model, dice);
  if (choice == 1) return graft(model, model, dice);
  const bool is_aimed = !dice.one_in(3);
  const Slot slot = pick(model, dice, [&](const Field& field) {
    if (choice > 3) return field.kind == kLeaf && (!is_aimed || is_parameter(field));
    return !is_aimed || field.parent == kShape || field.parent == kNode || is_parameter(field);
  });
  if (slot.field == nullptr) return;
  if (choice == 2) {
    slot.message->fields.erase(slot.position());
  } else if (choice == 3) {
    slot.message->fields.insert(slot.position(), Field(*slot.field));
  } else {
    change_value(slot, dice);
  }
}

// Falls back on the bytes themselves, now and then and whenever they are not a message.
std::string changed(std::string bytes, Dice& dice, FunctionRef<void(Field&)> change) {
  try {
    Field model = parse(kModel, bytes);
    if (!dice.one_in(20)) {
      change(model);
      if (!dice.one_in(20)) fit_raw_data(model);
      return serialize(model);
    }
  } catch (const protozero::exception&) {  // NOLINT(bugprone-empty-catch): it goes on below.
  }
  mutate_bytes(bytes);
  return bytes;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto file = std::make_shared<io::LoadedFile>(io::own(std::string(text_of(data, size))));
  io::LoadedFile external(io::own(std::string(256, '\x01')));
  const auto read_external = [&](const std::string& /*path*/) -> io::LoadedFile& {
    return external;
  };
  Dice dice(file->bytes());
  attempt([&] {
    const auto source = onnx::open_model({"fuzzed", file, read_external}, evaluate_constants);
    std::string stored(text_of(data, size));
    onnx::erase_remarks(stored);
    compile_and_run(*source, dice);
  });
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  Dice dice(seed);
  const auto change = [&](Field& model) { mutate(model, dice); };
  return deliver(changed(std::string(text_of(data, size)), dice, change), data, capacity);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* other,
                                            size_t other_size, uint8_t* out, size_t capacity,
                                            unsigned seed) {
  Dice dice(seed);
  const auto change = [&](Field& model) {
    Field donor = parse(kModel, text_of(other, other_size));
    graft(model, donor, dice);
  };
  return deliver(changed(std::string(text_of(data, size)), dice, change), out, capacity);
}

}  // namespace mind::fuzz
