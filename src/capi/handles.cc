#include "capi/handles.h"

#include <cstring>

#include "base/diagnostics.h"
#include "base/version.h"
#include "engines/failures.h"
#include "io/byte_buffer.h"
#include "os/thread_text.h"

namespace mind::capi {
namespace {

template <class Enum>
constexpr bool agree(int in_c, Enum in_cxx) {
  return in_c == static_cast<int>(in_cxx);
}
// With no default, a new dtype does not compile until the C interface has a number for it.
constexpr int number_in_c(DType dtype) {
  switch (dtype) {
    case DType::kBool: return MIND_BOOL;
    case DType::kU8: return MIND_U8;
    case DType::kU16: return MIND_U16;
    case DType::kU32: return MIND_U32;
    case DType::kU64: return MIND_U64;
    case DType::kI8: return MIND_I8;
    case DType::kI16: return MIND_I16;
    case DType::kI32: return MIND_I32;
    case DType::kI64: return MIND_I64;
    case DType::kF16: return MIND_F16;
    case DType::kBF16: return MIND_BF16;
    case DType::kF32: return MIND_F32;
    case DType::kF64: return MIND_F64;
  }
  return -1;
}

#define MIND_ROW(dtype, ...) static_assert(agree(number_in_c(DType::dtype), DType::dtype));
MIND_DTYPES(MIND_ROW)
#undef MIND_ROW
static_assert(agree(MIND_MAX_RANK, kMaxRank));
static_assert(agree(MIND_MAILBOXES_FULL, engines::kMailboxesFull) &&
              agree(MIND_STOPPED, engines::kStopped));

constexpr char kOutOfMemory[] = "error[E6004]: out of memory";

using LastError = os::ThreadText<struct ForLastError>;

std::string full_text(const Error& error) {
  std::string text;
  for (const Diagnostic& diagnostic : diagnostics_of(error)) {
    text += cat(text.empty() ? "" : "\n", diagnostic.describe());
  }
  return text;
}

Tensor borrow_one(const mind_tensor& tensor, size_t index, Elements elements) {
  const auto refuse = [&](const auto&... why) {
    fail(Code::kInvalidArgument, "tensor ", index, ' ', why...);
  };
  if (tensor.dtype < 0 || tensor.dtype >= kDTypeCount)
    refuse("has the unknown dtype ", tensor.dtype);
  if (tensor.rank < 0 || tensor.rank > kMaxRank) refuse("has the impossible rank ", tensor.rank);
  if (tensor.rank > 0 && tensor.shape == nullptr) refuse("has no shape");
  const TensorType type{static_cast<DType>(tensor.dtype),
                        Dims(std::span(tensor.shape, tensor.rank))};
  const bool needs_data = element_count(type.shape) > 0 && elements == Elements::kRequired;
  if (needs_data && tensor.data == nullptr) refuse("has no data");
  if (reinterpret_cast<uintptr_t>(tensor.data) % size_of(type.dtype) != 0) {
    refuse("is not aligned for ", type.dtype);
  }
  auto* const first = static_cast<std::byte*>(const_cast<void*>(tensor.data));
  return {type, std::shared_ptr<std::byte>(std::shared_ptr<void>(), first)};
}

}  // namespace

ModelOptions options_for(const char* entry, const char* const* roots, size_t root_count) {
  ModelOptions options{.entry = entry != nullptr ? entry : "", .keeps_stored_mode = true};
  for (size_t i = 0; i < root_count; ++i) {
    options.roots.emplace_back(required(required(roots, "the list of roots")[i], "a root"));
  }
  return options;
}

mind_status record_current_error() noexcept {
  try {
    try {
      throw;
    } catch (const Error& error) {
      LastError::set(full_text(error));
      return static_cast<mind_status>(error.code);
    } catch (const std::exception&) {
      const Error error = engines::current_error();
      LastError::set(full_text(error));
      return static_cast<mind_status>(error.code);
    }
  } catch (const std::bad_alloc&) {
    LastError::set_constant(kOutOfMemory);
    return MIND_OUT_OF_MEMORY;
  }
}

void borrow_into(std::vector<Tensor>& list, const mind_tensor* tensors, size_t count,
                 Elements elements) {
  list.clear();
  for (size_t i = 0; i < count; ++i)
    list.push_back(borrow_one(required(tensors, "the list of tensors")[i], i, elements));
}

std::vector<Tensor> borrow(const mind_tensor* tensors, size_t count, Elements elements) {
  std::vector<Tensor> borrowed;
  borrow_into(borrowed, tensors, count, elements);
  return borrowed;
}

std::vector<mind_tensor> describe(const std::vector<NamedTensor>& tensors) {
  std::vector<mind_tensor> described;
  described.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) {
    described.push_back({static_cast<mind_dtype>(tensor.dtype()), tensor.shape().size(),
                         tensor.extents(), tensor.data(), name.c_str()});
  }
  return described;
}

}  // namespace mind::capi

using namespace mind;
using namespace mind::capi;

mind_model::mind_model(Model loaded) : model(std::move(loaded)), shapes(model.inputs().size()) {
  for (const InputSpec& input : model.inputs()) {
    Dims& shape = shapes[inputs.size()];
    for (const Dimension& dimension : input.shape) shape.push_back(dimension.extent);
    inputs.push_back({static_cast<mind_dtype>(input.dtype), shape.size(), shape.data(), nullptr,
                      input.name.c_str()});
  }
}

void mind_result::take(engines::Answer&& given) {
  answer = std::move(given);
  if (answer.error) error = full_text(*answer.error);
  outputs = describe(answer.outputs);
}

const char* mind_version() { return version().data(); }
const char* mind_last_error() { return LastError::get(); }

mind_status mind_model_load(const char* path, const char* entry, mind_model** model) {
  return mind_model_load_with_roots(path, entry, nullptr, 0, model);
}

mind_status mind_model_load_with_roots(const char* path, const char* entry,
                                       const char* const* roots, size_t root_count,
                                       mind_model** model) {
  return create(model, [&] {
    return std::make_unique<mind_model>(
        Model::load(required(path, "the path"), options_for(entry, roots, root_count)));
  });
}

mind_status mind_model_from_bytes(const void* bytes, size_t size, mind_model** model) {
  return create(model, [&] {
    required(bytes, "the model's address");
    io::ByteBuffer copy(static_cast<int64_t>(size));
    if (size != 0) std::memcpy(copy.spare().data(), bytes, size);
    copy.advance(static_cast<int64_t>(size));
    return std::make_unique<mind_model>(
        Model::from_stored(std::move(copy).finish(), options_for(nullptr, nullptr, 0)));
  });
}

mind_status mind_model_with_extent(const mind_model* model, const char* axis, int64_t extent,
                                   mind_model** fixed) {
  return create(fixed, [&] {
    element_count({extent});
    return std::make_unique<mind_model>(
        required(model, "the model")
            ->model.with_shape(required(axis, "the axis's name"), {{extent}}));
  });
}

mind_status mind_model_with_state(const mind_model* model, const char* const* inputs,
                                  const char* const* outputs, size_t count, mind_model** stateful) {
  return create(stateful, [&] {
    std::vector<StatePair> pairs;
    while (pairs.size() < count) {
      pairs.emplace_back(
          required(required(inputs, "the list of inputs")[pairs.size()], "an input's name"),
          required(required(outputs, "the list of outputs")[pairs.size()], "an output's name"));
    }
    return std::make_unique<mind_model>(required(model, "the model")->model.with_state(pairs));
  });
}

mind_status mind_model_with_fast_math(const mind_model* model, mind_model** fast) {
  return create(fast, [&] {
    CompileOptions options = required(model, "the model")->model.options();
    options.fast_math = true;
    return std::make_unique<mind_model>(model->model.with_options(options));
  });
}

mind_status mind_model_with_target(const mind_model* model, const char* target,
                                   mind_model** moved) {
  return create(moved, [&] {
    CompileOptions options = required(model, "the model")->model.options();
    const std::optional<Device> device = device_from_name(required(target, "the target"));
    if (!device)
      fail(Code::kInvalidArgument, "the target is ", quote(target), ", but must be cpu or cuda");
    options.device = *device;
    return std::make_unique<mind_model>(model->model.with_options(options));
  });
}

void mind_model_free(mind_model* model) { delete model; }

const mind_tensor* mind_model_input(const mind_model* model, size_t index) {
  return model != nullptr ? tensor_at(model->inputs, index) : nullptr;
}

mind_status mind_result_status(const mind_result* result) {
  if (result == nullptr) return MIND_INVALID_ARGUMENT;
  if (result->is_lost) return MIND_OUT_OF_MEMORY;
  return result->answer.error ? static_cast<mind_status>(result->answer.error->code) : MIND_OK;
}

const char* mind_result_error(const mind_result* result) {
  if (result == nullptr) return "the result is NULL";
  return result->is_lost ? kOutOfMemory : result->error.c_str();
}

const mind_tensor* mind_result_output(const mind_result* result, size_t index) {
  return result != nullptr ? tensor_at(result->outputs, index) : nullptr;
}

void mind_result_free(mind_result* result) { delete result; }
