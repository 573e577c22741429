// What lies behind the C interface's handles, and how values and errors cross it.
#pragma once

#include <mind/mind.h>

#include "engines/extreme_engine.h"
#include "engines/request.h"

struct mind_model {
  explicit mind_model(mind::Model loaded);
  mind_model(const mind_model&) = delete;
  mind_model& operator=(const mind_model&) = delete;

  mind::Model model;
  std::vector<mind::Dims> shapes;
  std::vector<mind_tensor> inputs;
};

struct mind_result {
  void take(mind::engines::Answer&& given);

  mind::engines::Answer answer;
  std::string error;
  std::vector<mind_tensor> outputs;

  // For an actor system's request.
  bool is_lost = false;  // There was no memory to describe the answer.
  mind_callback callback = nullptr;
  void* context = nullptr;
};

struct mind_extreme {
  mind::engines::ExtremeEngine engine;
  std::vector<mind_tensor> inputs;
  std::vector<mind_tensor> outputs;
};

namespace mind::capi {

// Makes the exception that is being handled this thread's last error.
mind_status record_current_error() noexcept;

template <class Body>
mind_status guarded(const Body& body) noexcept {
  try {
    body();
    return MIND_OK;
  } catch (const std::exception&) {
    return record_current_error();
  }
}

template <class T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail(Code::kInvalidArgument, name, " is NULL");
  return pointer;
}

inline const Model& model_of(const mind_model* model) {
  return required(model, "the model")->model;
}

template <class Engine>
Engine& engine_of(Engine* engine) {
  return *required(engine, "the engine");
}

ModelOptions options_for(const char* entry, const char* const* roots, size_t root_count);

// Stores a new handle, or null after a failure.
template <class Handle, class Make>
mind_status create(Handle** handle, const Make& make) noexcept {
  return guarded([&] {
    *required(handle, "the place for the new handle") = nullptr;
    *handle = make().release();
  });
}

enum class Elements : uint8_t { kRequired, kOptional };
// They share the caller's memory.
std::vector<Tensor> borrow(const mind_tensor* tensors, size_t count,
                           Elements elements = Elements::kRequired);

// The same, in a list whose memory is used again.
void borrow_into(std::vector<Tensor>& list, const mind_tensor* tensors, size_t count,
                 Elements elements);

inline std::unique_ptr<mind_result> result_of(std::vector<NamedTensor> outputs) {
  auto result = std::make_unique<mind_result>();
  result->take({std::move(outputs)});
  return result;
}

// They point into `tensors`.
std::vector<mind_tensor> describe(const std::vector<NamedTensor>& tensors);

inline const mind_tensor* tensor_at(const std::vector<mind_tensor>& tensors, size_t index) {
  return index < tensors.size() ? &tensors[index] : nullptr;
}

}  // namespace mind::capi
