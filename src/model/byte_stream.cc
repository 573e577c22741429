#include "model/byte_stream.h"

#include <algorithm>

#include "base/memory.h"
#include "io/loaded_file.h"

namespace mind {

// Zigzag, then seven bits a byte with the lowest first.
void ByteWriter::integer(int64_t value) {
  uint64_t rest = static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63);
  for (; rest >= 0x80; rest >>= 7) bytes += static_cast<char>(rest | 0x80);
  bytes += static_cast<char>(rest);
}

void ByteWriter::text(std::string_view value) {
  size(value.size());
  bytes += value;
}

void ByteWriter::integers(std::span<const int64_t> values) {
  size(values.size());
  for (const int64_t value : values) integer(value);
}

void ByteWriter::block(std::string_view value) {
  std::ranges::copy(value, blank_block(value.size()).begin());
}

std::span<char> ByteWriter::blank_block(size_t length) {
  size(length);
  bytes.resize(round_up(std::ssize(bytes), kAlignment) + length);
  return std::span(bytes).last(length);
}

void ByteWriter::tensor(const Tensor& value) {
  const auto known = written_.find(value.data());
  if (known != written_.end() && known->second.first.type() == value.type()) {
    return integer(known->second.second);
  }
  written_[value.data()] = {value, tensor_count_};
  integer(tensor_count_++);
  text(name_of(value.dtype()));
  integers(Dims(value.shape()));
  block({reinterpret_cast<const char*>(value.data()), static_cast<size_t>(value.byte_count())});
}

void ByteReader::require(bool condition) const {
  if (!condition) fail(Code::kFileFormat, "the stored model is damaged near byte ", position_);
}

std::string_view ByteReader::take(size_t length) {
  require(length <= bytes_.size() - position_);
  position_ += length;
  return bytes_.substr(position_ - length, length);
}

int64_t ByteReader::integer() {
  uint64_t zigzag = 0;
  for (int shift = 0;; shift += 7) {
    require(shift < 64);
    const auto byte = static_cast<uint8_t>(take(1)[0]);
    zigzag |= static_cast<uint64_t>(byte & 0x7f) << shift;
    if (byte < 0x80) return static_cast<int64_t>(zigzag >> 1 ^ -(zigzag & 1));
  }
}

int64_t ByteReader::integer_below(int64_t limit) {
  const int64_t value = integer();
  require(value >= 0 && value < limit);
  return value;
}

std::vector<int64_t> ByteReader::integers() {
  std::vector<int64_t> values(count());
  for (int64_t& value : values) value = integer();
  return values;
}

std::string_view ByteReader::block() {
  const size_t length = count();
  take(round_up(static_cast<int64_t>(position_), kAlignment) - position_);
  return take(length);
}

Constant ByteReader::constant() {
  const int64_t index = integer_below(std::ssize(constants_) + 1);
  if (index < std::ssize(constants_)) return constants_[index];
  const auto dtype = dtype_from_name(text());
  require(dtype.has_value());
  const TensorType type{dtype.value_or(DType::kF32), Dims(integers())};
  const std::string_view elements = block();
  require(std::ssize(elements) == element_count(type.shape) * size_of(type.dtype));
  if (type.dtype == DType::kBool) {
    require(std::all_of(elements.begin(), elements.end(), [](uint8_t byte) { return byte <= 1; }));
  }
  return constants_.emplace_back(io::take_tensor(type, {elements, owner_}));
}

}  // namespace mind
