#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/dims.h"
#include "base/error.h"
#include "base/list.h"
#include "base/scalar.h"

namespace mind {

// A dense row-major array. Copies share the elements. Only one that stands in for an argument while
// a graph is staged has symbolic extents.
class Tensor {
 public:
  Tensor() = default;
  // Uninitialised and 64-byte aligned.
  explicit Tensor(const TensorType& type);
  // Over memory that `elements` keeps alive, aligned to the element's size.
  Tensor(const TensorType& type, std::shared_ptr<std::byte> elements);

  static Tensor filled(const Shape& shape, Scalar value);
  template <class T>
  static Tensor of(const Shape& shape, List<T> values) {
    Tensor tensor({dtype_of<T>(), shape});
    MIND_CHECK(tensor.count() == std::ssize(values));
    T* next = tensor.elements<T>().data();
    for (const T value : values) *next++ = value;
    return tensor;
  }

  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  // The shape's numbers where they lie, for C.
  const int64_t* extents() const { return reinterpret_cast<const int64_t*>(type_.shape.data()); }
  int64_t count() const { return type_.shape.product(); }
  int64_t byte_count() const { return type_.byte_count(); }

  std::byte* data() const { return elements_.get(); }
  const std::shared_ptr<std::byte>& storage() const { return elements_; }
  template <class T>
  std::span<T> elements() const {
    MIND_CHECK(dtype_of<T>() == dtype());
    return {reinterpret_cast<T*>(data()), static_cast<size_t>(count())};
  }
  Scalar at(int64_t flat_index) const {
    return Scalar::load(dtype(), data() + flat_index * size_of(dtype()));
  }
  void set(int64_t flat_index, Scalar value) const;

  // Shares the elements.
  Tensor reshaped(const Shape& shape) const;
  // Shares the elements if the dtype is the same.
  Tensor cast(DType to) const;

 private:
  TensorType type_{DType::kF32, {0}};
  std::shared_ptr<std::byte> elements_;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// Nested brackets, one row a line. The middle of a large tensor is left out.
void append_text(std::string& out, const Tensor& tensor);

}  // namespace mind
