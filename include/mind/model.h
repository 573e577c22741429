// Models, tensors and errors for C++17 and later. engines.h runs them.
#pragma once

#include <mind/mind.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace mind {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(mind_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  mind_status status() const noexcept { return status_; }

 private:
  mind_status status_;
};

namespace detail {

inline void check(mind_status status) {
  if (status != MIND_OK) throw Error(status, mind_last_error());
}

template <class T>
constexpr mind_dtype dtype_at(const T* /*elements*/) {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "no dtype has such elements");
  if (std::is_same_v<T, bool>) return MIND_BOOL;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? MIND_F32 : MIND_F64;
  return (std::is_signed_v<T> ? MIND_I8 : MIND_U8) + (sizeof(T) == 8 ? 3 : sizeof(T) / 2);
}

template <auto kFree>
struct Free {
  template <class Handle>
  void operator()(Handle* handle) const noexcept {
    kFree(handle);
  }
};
template <class Handle, auto kFree>
using Owner = std::unique_ptr<Handle, Free<kFree>>;

template <class Handle>
Handle* handle_freed_by(void (*)(Handle*));

// Calls a function whose last parameter receives a new handle.
template <auto kFree, class Function, class... Given>
auto create(Function function, Given... given) {
  decltype(handle_freed_by(kFree)) handle = nullptr;
  check(function(given..., &handle));
  return Owner<std::remove_pointer_t<decltype(handle)>, kFree>(handle);
}

}  // namespace detail

// A dense, row-major tensor in somebody else's memory.
class View {
 public:
  View(mind_dtype dtype, const void* elements, const int64_t* extents, size_t rank)
      : dtype_(dtype), rank_(static_cast<int32_t>(rank)), data_(elements) {
    if (rank > MIND_MAX_RANK) throw Error(MIND_INVALID_ARGUMENT, "a tensor has too many axes");
    std::copy_n(extents, rank, shape_.begin());
  }
  template <class T>
  View(const T* elements, std::initializer_list<int64_t> extents)
      : View(detail::dtype_at(elements), elements, extents.begin(), extents.size()) {}
  // A vector, an array or the like, as a tensor with one axis.
  template <class Items, class = std::enable_if_t<std::is_arithmetic_v<std::remove_pointer_t<
                             decltype(std::data(std::declval<const Items&>()))>>>>
  View(const Items& items) : View(std::data(items), {static_cast<int64_t>(std::size(items))}) {}

  static View of(const mind_tensor* tensor) {
    if (tensor == nullptr) throw Error(MIND_INVALID_ARGUMENT, "there is no tensor at that index");
    View view(tensor->dtype, tensor->data, tensor->shape, static_cast<size_t>(tensor->rank));
    view.name_ = tensor->name;
    return view;
  }

  mind_dtype dtype() const noexcept { return dtype_; }
  const char* name() const noexcept { return name_; }
  std::vector<int64_t> shape() const { return {shape_.begin(), shape_.begin() + rank_}; }
  // The number of elements.
  size_t size() const noexcept {
    size_t count = 1;
    for (size_t axis = 0; axis < static_cast<size_t>(rank_); ++axis) {
      count *= static_cast<size_t>(shape_[axis]);
    }
    return count;
  }

  template <class T>
  const T* data() const {
    const auto* elements = static_cast<const T*>(data_);
    if (detail::dtype_at(elements) == dtype_) return elements;
    throw Error(MIND_BAD_INPUT, std::string("the tensor ") + name_ + " has another dtype");
  }
  template <class T>
  std::vector<T> to_vector() const {
    return std::vector<T>(data<T>(), data<T>() + size());
  }

  // It points into this view.
  mind_tensor c_tensor() const noexcept { return {dtype_, rank_, shape_.data(), data_, name_}; }

 private:
  mind_dtype dtype_;
  int32_t rank_;
  std::array<int64_t, MIND_MAX_RANK> shape_ = {};
  const void* data_;
  const char* name_ = "";
};

// The arguments of a call: one view, or a list of them. It borrows, so use it for parameters only.
class Views {
 public:
  Views() = default;
  template <class One, class = std::enable_if_t<std::is_convertible_v<const One&, View>>>
  Views(const One& one) : only_(one), count_(1) {}
  Views(std::initializer_list<View> list) : Views(list.begin(), list.size()) {}
  Views(const std::vector<View>& list) : Views(list.data(), list.size()) {}
  Views(const View* first, size_t count) : first_(first), count_(count) {}

  size_t size() const noexcept { return count_; }
  const View& operator[](size_t index) const { return first_ != nullptr ? first_[index] : only_; }

 private:
  View only_{MIND_F32, nullptr, nullptr, 0};
  const View* first_ = nullptr;
  size_t count_ = 0;
};

// The outputs of one call. Their views last as long as it does.
class Result {
 public:
  explicit Result(mind_result* owned) noexcept : result_(owned) {}

  // Only a callback can be given a result that has failed. Indexing it throws.
  mind_status status() const noexcept { return mind_result_status(result_.get()); }
  const char* error() const noexcept { return mind_result_error(result_.get()); }

  size_t size() const noexcept {
    size_t count = 0;
    while (mind_result_output(result_.get(), count) != nullptr) ++count;
    return count;
  }
  View operator[](size_t index) const {
    if (status() != MIND_OK) throw Error(status(), error());
    return View::of(mind_result_output(result_.get(), index));
  }

 private:
  detail::Owner<mind_result, mind_result_free> result_;
};

class Model {
 public:
  // A .mind or .onnx file. `entry` names the function to run, if not the default.
  // `roots` are more folders from which a program may load and import.
  static Model load(const std::string& path, const std::string& entry = "",
                    const std::vector<std::string>& roots = {}) {
    return open(mind_model_load_with_roots, path, entry, roots);
  }
  static Model compile(const std::string& text, const std::string& entry = "",
                       const std::vector<std::string>& roots = {}) {
    return open(mind_model_compile_with_roots, text, entry, roots);
  }

  // Gives up the same bits on every machine for speed.
  Model with_fast_math() const {
    return Model(detail::create<mind_model_free>(mind_model_with_fast_math, handle()));
  }

  // For "cpu" or "cuda".
  Model with_target(const std::string& target) const {
    return Model(detail::create<mind_model_free>(mind_model_with_target, handle(), target.c_str()));
  }

  // With one extent for the open axis of this name.
  Model with_extent(const std::string& axis, int64_t extent) const {
    return Model(
        detail::create<mind_model_free>(mind_model_with_extent, handle(), axis.c_str(), extent));
  }
  // An ONNX model with some inputs as its state, each beside the output that updates it.
  Model with_state(const std::vector<std::pair<std::string, std::string>>& pairs) const {
    std::vector<const char*> from;
    std::vector<const char*> to;
    for (const auto& [input, output] : pairs) {
      from.push_back(input.c_str());
      to.push_back(output.c_str());
    }
    return Model(detail::create<mind_model_free>(mind_model_with_state, handle(), from.data(),
                                                 to.data(), pairs.size()));
  }

  // With no data, and -1 for an open extent.
  std::vector<View> inputs() const {
    std::vector<View> views;
    while (const mind_tensor* next = mind_model_input(handle(), views.size())) {
      views.push_back(View::of(next));
    }
    return views;
  }

  const mind_model* handle() const noexcept { return model_.get(); }

 private:
  explicit Model(std::shared_ptr<mind_model> model) : model_(std::move(model)) {}

  static Model open(decltype(mind_model_load_with_roots)* opener, const std::string& source,
                    const std::string& entry, const std::vector<std::string>& roots) {
    std::vector<const char*> folders;
    folders.reserve(roots.size());
    for (const std::string& root : roots) folders.push_back(root.c_str());
    return Model(detail::create<mind_model_free>(opener, source.c_str(), entry.c_str(),
                                                 folders.data(), folders.size()));
  }

  std::shared_ptr<mind_model> model_;
};

namespace detail {

// Views in the form that the C functions take.
class Arguments {
 public:
  explicit Arguments(const Views& views) : count_(views.size()) {
    if (count_ > few_.size()) many_.resize(count_);
    mind_tensor* const first = many_.empty() ? few_.data() : many_.data();
    for (size_t i = 0; i < count_; ++i) first[i] = views[i].c_tensor();
  }
  const mind_tensor* data() const noexcept { return many_.empty() ? few_.data() : many_.data(); }
  size_t size() const noexcept { return count_; }

 private:
  std::array<mind_tensor, 4> few_ = {};
  std::vector<mind_tensor> many_;
  size_t count_;
};

template <class Function, class Engine>
Result call(Function function, Engine* engine, const Views& inputs) {
  const Arguments given(inputs);
  return Result(create<mind_result_free>(function, engine, given.data(), given.size()).release());
}

}  // namespace detail
}  // namespace v1
}  // namespace mind
