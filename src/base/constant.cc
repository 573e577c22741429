#include "base/constant.h"

#include <numeric>
#include <utility>

#include "base/fork.h"
#include "base/memory.h"

namespace mind {
namespace {

// Below this, letting go of the elements gives no memory back to the system.
constexpr int64_t kLeastDroppedBytes = 64 << 10;

struct Packed {
  Packing packing;
  AlignedBytes bytes;
};

// Packing the elements' numbers shows where each one went, so no packing needs an inverse.
template <class Bits>
void unpack(const Packed& packed, const Tensor& tensor) {
  auto* const elements = reinterpret_cast<Bits*>(tensor.data());
  std::iota(elements, elements + tensor.count(), Bits{1});
  const AlignedBytes packed_numbers = allocate_aligned(packed.packing.bytes);
  packed.packing.pack(tensor.data(), packed_numbers.get());
  const auto* const numbers = reinterpret_cast<const Bits*>(packed_numbers.get());
  const auto* const values = reinterpret_cast<const Bits*>(packed.bytes.get());
  for (size_t i = 0; i < packed.packing.bytes / sizeof(Bits); ++i) {
    if (numbers[i] != 0) elements[numbers[i] - 1] = values[i];
  }
}

bool is_worth_dropping(const TensorType& type) {
  return type.byte_count() >= kLeastDroppedBytes && size_of(type.dtype) >= 4 &&
         type.shape.product() < UINT32_MAX;
}

}  // namespace

struct Constant::Store {
  Mutex mutex;
  std::shared_ptr<std::byte> kept;  // The elements, until there is a `source`.
  std::shared_ptr<const Packed> source;
  std::weak_ptr<std::byte> lent;  // The elements after that.
  std::vector<std::weak_ptr<const Packed>> forms;

  std::shared_ptr<const Packed> find(const std::vector<int64_t>& recipe) {
    const std::lock_guard lock(mutex);
    for (const auto& known : forms) {
      auto form = known.lock();
      if (form != nullptr && form->packing.recipe == recipe) return form;
    }
    return nullptr;
  }
};

Constant::Constant(const Tensor& tensor) : type_(tensor.type()), store_(std::make_shared<Store>()) {
  store_->kept = tensor.storage();
}

Constant Constant::reshaped(const Shape& shape) const {
  MIND_CHECK(element_count(shape) == type_.shape.product());
  Constant result = *this;
  result.type_.shape = shape;
  return result;
}

Tensor Constant::tensor() const {
  if (store_ == nullptr) return {};
  std::unique_lock lock(store_->mutex);
  if (store_->source == nullptr) return {type_, store_->kept};
  if (auto elements = store_->lent.lock()) return {type_, std::move(elements)};
  lock.unlock();
  Tensor tensor(type_);
  (size_of(type_.dtype) == 4 ? unpack<uint32_t> : unpack<uint64_t>)(*store_->source, tensor);
  lock.lock();
  if (auto elements = store_->lent.lock()) return {type_, std::move(elements)};
  store_->lent = tensor.storage();
  return tensor;
}

std::shared_ptr<const std::byte> Constant::packed(Packing packing) const {
  std::shared_ptr<const Packed> form = store_->find(packing.recipe);
  if (form == nullptr) {
    const Tensor elements = tensor();  // Outlives the lock, so that nothing is freed under it.
    AlignedBytes bytes = allocate_aligned(packing.bytes);
    packing.pack(elements.data(), bytes.get());
    if (!packing.is_reversible) packing.pack = nullptr;
    form = std::make_shared<const Packed>(Packed{std::move(packing), std::move(bytes)});
    const std::lock_guard lock(store_->mutex);
    std::erase_if(store_->forms, [](const auto& known) { return known.expired(); });
    store_->forms.push_back(form);
    if (store_->source == nullptr && form->packing.is_reversible && is_worth_dropping(type_)) {
      store_->source = form;
      store_->lent = std::exchange(store_->kept, nullptr);
    }
  }
  return {form, form->bytes.get()};
}

}  // namespace mind
