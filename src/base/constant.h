#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/tensor.h"

namespace mind {

// How a kernel lays out a constant's elements for itself.
struct Packing {
  std::vector<int64_t> recipe;  // Everything but the elements that decides the packed bytes.
  int64_t bytes = 0;
  std::function<void(const std::byte* elements, std::byte* packed)> pack;
  // `pack` copies every element and pads with zeros, whatever their bits. It must then be safe to
  // call for as long as the constant lives.
  bool is_reversible = false;
  // The inverse of `pack`. Elements of under four bytes need one to be reversible.
  std::function<void(const std::byte* packed, std::byte* elements)> unpack;
  // If set, it packs too, and gives the elements' pages back as it goes.
  std::function<void(const std::byte* elements, std::byte* packed)> pack_and_release;
};

// A tensor that never changes, with the packed forms that kernels have made of it. Copies share
// all of those. A large constant is held once: when its plain elements can be made again, as from a
// packed form, they last only while somebody holds them. Any thread may call any method.
class Constant {
  struct Store;

 public:
  // Refers to a constant without keeping it alive.
  class Weak {
   public:
    explicit Weak(const Constant& constant) : type_(constant.type_), store_(constant.store_) {}
    std::optional<Constant> lock() const;

   private:
    TensorType type_;
    std::weak_ptr<Store> store_;
  };

  Constant() = default;
  explicit Constant(const Tensor& tensor);
  // `make` is called once, when the elements are first needed.
  Constant(const TensorType& type, std::function<Tensor()> make);

  const TensorType& type() const { return type_; }
  int64_t byte_count() const { return type_.byte_count(); }
  // The same for copies and reshapes of one constant, and never that of another, alive or not.
  int64_t identity() const;
  Constant reshaped(const Shape& shape) const;

  // Makes the elements again, if nobody holds them.
  Tensor tensor() const;
  // While the result lives, the same recipe gives it again.
  std::shared_ptr<const std::byte> packed(Packing packing) const;
  // Null unless it has been made already.
  std::shared_ptr<const std::byte> find_packed(const std::vector<int64_t>& recipe) const;
  // `remake` gives the same elements from memory that is kept anyway, and does not hold this.
  void drop_elements(std::function<Tensor()> remake) const;

 private:
  TensorType type_{DType::kF32, {0}};
  std::shared_ptr<Store> store_;
};

}  // namespace mind
