#include "io/elements.h"

#include <algorithm>
#include <cmath>

#include "io/loaded_file.h"
#include "io/number_text.h"

namespace mind::io {
namespace {

std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.byte_count())};
}

Tensor copy_of(const TensorType& type, std::string_view bytes) {
  Tensor copy(type);
  bytes.copy(reinterpret_cast<char*>(copy.data()), bytes.size());
  return copy;
}

template <class Bits>
Tensor with_canonical_nans(const Tensor& tensor, Bits infinity, Bits quiet_nan) {
  Tensor result = tensor;
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    Bits bits;
    std::memcpy(&bits, tensor.data() + i * sizeof bits, sizeof bits);
    const bool is_nan = (bits & (std::numeric_limits<Bits>::max() >> 1)) > infinity;
    if (!is_nan || bits == quiet_nan) continue;
    if (result.data() == tensor.data()) result = copy_of(tensor.type(), bytes_of(tensor));
    std::memcpy(result.data() + i * sizeof quiet_nan, &quiet_nan, sizeof quiet_nan);
  }
  return result;
}

Tensor with_canonical_nans(const Tensor& tensor) {
  switch (tensor.dtype()) {
    case DType::kF16: return with_canonical_nans<uint16_t>(tensor, 0x7c00, 0x7e00);
    case DType::kBF16: return with_canonical_nans<uint16_t>(tensor, 0x7f80, 0x7fc0);
    case DType::kF32: return with_canonical_nans<uint32_t>(tensor, 0x7f800000, 0x7fc00000);
    case DType::kF64:
      return with_canonical_nans<uint64_t>(tensor, 0x7ff0000000000000, 0x7ff8000000000000);
    default: return tensor;
  }
}

}  // namespace

FileBytes own(std::string bytes) {
  auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {*owner, owner};
}

std::optional<DType> find_dtype(std::string_view name, std::string (*name_in_format)(DType)) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (name_in_format(static_cast<DType>(i)) == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

Tensor tensor_from_bytes(const TensorType& type, const FileBytes& elements, std::endian order) {
  const std::string_view bytes = elements.bytes;
  const int size = size_of(type.dtype);
  const int64_t needed = element_count(type.shape) * size;
  if (needed != std::ssize(bytes)) {
    fail(Code::kFileFormat,
         needed > std::ssize(bytes) ? "it is cut short: " : "it is too long: ", type, " takes ",
         needed, " bytes, and there are ", bytes.size());
  }
  const bool swaps = order != std::endian::native && size > 1;
  Tensor tensor = elements.owner != nullptr ? take_tensor(type, elements) : copy_of(type, bytes);
  if (!swaps && type.dtype != DType::kBool) return tensor;
  for (std::byte* at = tensor.data(); at != tensor.data() + needed; at += size) {
    if (swaps) std::reverse(at, at + size);
    if (type.dtype == DType::kBool && *at != std::byte{0}) *at = std::byte{1};
  }
  return tensor;
}

Tensor convert_checked(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  Tensor converted = tensor.cast(dtype);
  const bool may_round = is_float(tensor.dtype()) && is_float(dtype);
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    if (may_round && !std::isinf(converted.at(i).as<double>())) continue;
    if (is_same_number(tensor.at(i), converted.at(i))) continue;
    fail(Code::kBadInput, dtype, " cannot hold ", tensor.at(i), " (element ", i, " of the ",
         tensor.type(), " given)");
  }
  return converted;
}

FileBytes canonical_bytes(const Tensor& tensor) {
  const Tensor canonical = with_canonical_nans(tensor);
  return {bytes_of(canonical), canonical.storage()};
}

std::vector<std::string_view> views_of(const Pieces& pieces) {
  std::vector<std::string_view> views(pieces.size());
  std::ranges::transform(pieces, views.begin(), &FileBytes::bytes);
  return views;
}

std::string hash_tensors(List<NamedTensor> tensors) {
  Pieces pieces;
  for (const NamedTensor& item : tensors) {
    pieces.push_back(own(cat(item.tensor.dtype(), item.tensor.shape(), '\n')));
    pieces.push_back(canonical_bytes(item.tensor));
  }
  return sha256(views_of(pieces));
}

}  // namespace mind::io
