#include "onnx/weight.h"

#include <charconv>

#include "io/elements.h"
#include "io/strings.h"
#include "onnx/small_types.h"

namespace mind::onnx {
namespace {

struct Element {
  std::string_view name;
  std::optional<DType> dtype;
};

// By their numbers in TensorProto.DataType.
constexpr Element kElements[] = {
    {"undefined"},
    {"float", DType::kF32},
    {"uint8", DType::kU8},
    {"int8", DType::kI8},
    {"uint16", DType::kU16},
    {"int16", DType::kI16},
    {"int32", DType::kI32},
    {"int64", DType::kI64},
    {"string", DType::kU32},
    {"bool", DType::kBool},
    {"float16", DType::kF16},
    {"double", DType::kF64},
    {"uint32", DType::kU32},
    {"uint64", DType::kU64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DType::kBF16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
};

bool is_listed(int64_t element_type) {
  return element_type >= 0 && element_type < std::ssize(kElements);
}

template <class... Parts>
[[noreturn]] void fail_tensor(const proto::TensorData& data, const Parts&... parts) {
  fail(Code::kFileFormat, "tensor ", quote(data.name), ' ', parts...);
}

size_t byte_number(const proto::TensorData& data, std::string_view text, size_t otherwise) {
  if (text.empty()) return otherwise;
  size_t number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc() || stop != end) {
    fail_tensor(data, "has the offset or length ", quote(text), ", which is not a count of bytes");
  }
  return number;
}

// A tensor's elements, and the file that they are a part of.
struct Stored {
  io::LoadedFile* file;
  std::string_view bytes;
};

Stored external_bytes(const proto::TensorData& data, size_t expected,
                      const ReadExternal& external) {
  if (data.location.empty()) fail_tensor(data, "is in an external file, but does not name one");
  io::LoadedFile& file = external(std::string(data.location));
  if (file.bytes().starts_with("version https://git-lfs")) {
    fail_tensor(data, "is in ", quote(data.location), ", which is only a Git LFS pointer");
  }
  const size_t offset = byte_number(data, data.offset, 0);
  const size_t length = byte_number(data, data.length, expected);
  if (offset > file.bytes().size() || length > file.bytes().size() - offset) {
    fail_tensor(data, "needs ", length, " bytes from offset ", offset, " of ", quote(data.location),
                ", which has only ", file.bytes().size());
  }
  return {&file, file.bytes().substr(offset, length)};
}

// The elements of the typed fields, laid out as in `raw_data`.
io::FileBytes joined_bytes(const proto::TensorData& data, DType dtype) {
  std::string bytes;
  if (dtype == DType::kF32 || dtype == DType::kF64) {
    for (const std::string_view run : data.float_runs) bytes += run;
  } else {
    for (const int64_t& integer : data.integers) {
      bytes.append(reinterpret_cast<const char*>(&integer), size_of(dtype));
    }
  }
  return io::own(std::move(bytes));
}

}  // namespace

std::optional<DType> dtype_of_element(int64_t element_type) {
  if (const SmallType* const small = find_small_type(element_type)) return small->carrier;
  return is_listed(element_type) ? kElements[element_type].dtype : std::nullopt;
}

std::optional<int64_t> element_of_dtype(DType dtype) {
  for (int64_t number = 0; is_listed(number); ++number) {
    if (number != proto::kString && kElements[number].dtype == dtype) return number;
  }
  return std::nullopt;
}

std::string name_of_element(int64_t element_type) {
  return is_listed(element_type) ? cat(kElements[element_type].name)
                                 : cat("element type ", element_type);
}

Constant read_weight(const proto::TensorData& data, io::LoadedFile& model,
                     const ReadExternal& external) {
  if (data.element_type == proto::kString)
    return Constant(io::from_strings(Dims(data.dims), data.texts));
  const SmallType* const small = find_small_type(data.element_type);
  const DType dtype = small != nullptr ? DType::kU8 : dtype_of_element(data.element_type).value();
  TensorType type;
  try {
    type = {dtype, Dims(data.dims)};
    element_count(type.shape);
  } catch (const Error& error) {
    fail_tensor(data, "has a bad shape: ", error.what());
  }
  if (small != nullptr) type.shape = {ceil_div(type.shape.product(), 8 / small->bits)};
  const auto expected = static_cast<size_t>(type.byte_count());
  std::optional<io::LoadedFile> joined;
  Stored stored{&model};
  if (data.is_external) {
    stored = external_bytes(data, expected, external);
  } else if (data.raw) {
    stored.bytes = *data.raw;
  } else if (data.float_runs.size() == 1 && (dtype == DType::kF32 || dtype == DType::kF64)) {
    stored.bytes = data.float_runs[0];
  } else {
    stored.file = &joined.emplace(joined_bytes(data, dtype));
    stored.bytes = stored.file->bytes();
  }
  if (stored.bytes.size() != expected) {
    fail_tensor(data, "is ", type, ", which takes ", expected, " bytes, but it has ",
                stored.bytes.size());
  }
  return stored.file->take(type, stored.bytes);
}

}  // namespace mind::onnx
