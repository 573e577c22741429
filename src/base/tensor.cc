#include "base/tensor.h"

#include <utility>

#include "base/format.h"
#include "base/memory.h"

namespace mind {

Tensor::Tensor(const TensorType& type)
    : type_(type),
      elements_(allocate_aligned(element_count(type.shape) * size_of(type.dtype)).release(),
                FreeAligned{}) {}

Tensor::Tensor(const TensorType& type, std::shared_ptr<std::byte> elements)
    : type_(type), elements_(std::move(elements)) {}

Tensor Tensor::filled(const Shape& shape, Scalar value) {
  Tensor tensor({value.dtype, shape});
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) tensor.set(i, value);
  return tensor;
}

void Tensor::set(int64_t flat_index, Scalar value) const {
  const Scalar stored = value.dtype == dtype() ? value : value.cast(dtype());
  std::memcpy(data() + flat_index * size_of(dtype()), &stored.bits, size_of(dtype()));
}

Tensor Tensor::reshaped(const Shape& shape) const {
  MIND_CHECK(element_count(shape) == count());
  return {{dtype(), shape}, elements_};
}

Tensor Tensor::cast(DType to) const {
  if (to == dtype()) return *this;
  Tensor result({to, shape()});
  for (int64_t i = 0, total = count(); i < total; ++i) result.set(i, at(i));
  return result;
}

void append_text(std::string& out, const Tensor& tensor) { append_formatted(out, tensor, {}); }

}  // namespace mind
