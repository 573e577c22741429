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
Tensor unpack(const Packed& packed, const TensorType& type) {
  Tensor tensor(type);
  auto* const elements = reinterpret_cast<Bits*>(tensor.data());
  std::iota(elements, elements + tensor.count(), Bits{1});
  const AlignedBytes packed_numbers = allocate_aligned(packed.packing.bytes);
  packed.packing.pack(tensor.data(), packed_numbers.get());
  const auto* const numbers = reinterpret_cast<const Bits*>(packed_numbers.get());
  const auto* const values = reinterpret_cast<const Bits*>(packed.bytes.get());
  for (size_t i = 0; i < packed.packing.bytes / sizeof(Bits); ++i) {
    if (numbers[i] != 0) elements[numbers[i] - 1] = values[i];
  }
  return tensor;
}

}  // namespace

struct Constant::Store {
  static inline std::atomic<int64_t> count = 0;
  const int64_t identity = ++count;
  Mutex mutex;
  std::shared_ptr<std::byte> kept;     // The elements, until there is a `remake`.
  std::function<Tensor()> make_first;  // Until `kept` is first needed.
  std::function<Tensor()> remake;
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

  // Under the lock.
  void make_elements() {
    if (make_first == nullptr) return;
    kept = make_first().storage();
    make_first = nullptr;
  }

  // Packs a large weight without holding it twice, if nobody else is reading it.
  bool give_up_elements_to(const Packed& form, std::function<Tensor()>& way_back) {
    if (form.packing.pack_and_release == nullptr) return false;
    const std::lock_guard lock(mutex);
    make_elements();
    if (kept.use_count() != 1) return false;
    form.packing.pack_and_release(kept.get(), form.bytes.get());
    remake.swap(way_back);
    kept = nullptr;
    return true;
  }

  void add(const std::shared_ptr<const Packed>& form) {
    const std::lock_guard lock(mutex);
    std::erase_if(forms, [](const auto& known) { return known.expired(); });
    forms.push_back(form);
  }
};

Constant::Constant(const Tensor& tensor) : type_(tensor.type()), store_(std::make_shared<Store>()) {
  store_->kept = tensor.storage();
}

Constant::Constant(const TensorType& type, std::function<Tensor()> make)
    : type_(type), store_(std::make_shared<Store>()) {
  store_->make_first = std::move(make);
}

std::optional<Constant> Constant::Weak::lock() const {
  Constant constant;
  constant.type_ = type_;
  constant.store_ = store_.lock();
  return constant.store_ != nullptr ? std::optional(constant) : std::nullopt;
}

int64_t Constant::identity() const { return store_ != nullptr ? store_->identity : 0; }

Constant Constant::reshaped(const Shape& shape) const {
  MIND_CHECK(element_count(shape) == type_.shape.product());
  Constant result = *this;
  result.type_.shape = shape;
  return result;
}

Tensor Constant::tensor() const {
  if (store_ == nullptr) return {};
  std::unique_lock lock(store_->mutex);
  store_->make_elements();
  if (store_->remake == nullptr) return {type_, store_->kept};
  if (auto elements = store_->lent.lock()) return {type_, std::move(elements)};
  lock.unlock();
  const Tensor tensor = store_->remake();
  lock.lock();
  if (auto elements = store_->lent.lock()) return {type_, std::move(elements)};
  store_->lent = tensor.storage();
  return {type_, tensor.storage()};
}

void Constant::drop_elements(std::function<Tensor()> remake) const {
  if (byte_count() < kLeastDroppedBytes) return;
  std::shared_ptr<std::byte> dropped;  // Outlives the lock, so that nothing is freed under it.
  const std::lock_guard lock(store_->mutex);
  if (store_->remake != nullptr) return;
  store_->make_elements();
  store_->remake = std::move(remake);
  store_->lent = dropped = std::move(store_->kept);
}

std::shared_ptr<const std::byte> Constant::find_packed(const std::vector<int64_t>& recipe) const {
  const auto known = store_->find(recipe);
  return {known, known != nullptr ? known->bytes.get() : nullptr};
}

std::shared_ptr<const std::byte> Constant::packed(Packing packing) const {
  if (auto known = find_packed(packing.recipe)) return known;
  const int size = size_of(type_.dtype);
  const bool unpacks = packing.is_reversible &&
                       (packing.unpack || (size >= 4 && type_.shape.product() < UINT32_MAX));
  AlignedBytes bytes = allocate_aligned(packing.bytes);
  const auto form = std::make_shared<Packed>(Packed{std::move(packing), std::move(bytes)});
  std::function<Tensor()> remake = [form, size, type = type_] {
    if (form->packing.unpack) {
      const Tensor tensor(type);
      form->packing.unpack(form->bytes.get(), tensor.data());
      return tensor;
    }
    return size == 4 ? unpack<uint32_t>(*form, type) : unpack<uint64_t>(*form, type);
  };
  if (!unpacks || !store_->give_up_elements_to(*form, remake)) {
    form->packing.pack(tensor().data(), form->bytes.get());
    if (unpacks) drop_elements(std::move(remake));
  }
  if (!unpacks) form->packing.pack = nullptr;
  store_->add(form);
  return {form, form->bytes.get()};
}

}  // namespace mind
