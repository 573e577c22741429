// A session's C functions.
#include "capi/handles.h"

using namespace mind;
using namespace mind::capi;

struct mind_session : engines::Session {
  using Session::Session;

  // Kept, so that a call allocates nothing.
  std::vector<Tensor> arguments;
  std::vector<const void*> inputs;
};

namespace {

template <class Handle>
Handle& session_of(Handle* session) {
  return *required(session, "the session");
}

bool overlap(const void* a, int64_t a_bytes, const void* b, int64_t b_bytes) {
  const auto first = reinterpret_cast<uintptr_t>(a);
  const auto second = reinterpret_cast<uintptr_t>(b);
  return first < second + b_bytes && second < first + a_bytes;
}

void check_output(const mind_session& session, size_t index, const TensorType& type,
                  const void* output, size_t room) {
  const std::string& name = session.output_names()[index];
  const int64_t bytes = type.byte_count();
  if (bytes == 0) return;
  if (room < static_cast<size_t>(bytes))
    fail(Code::kBadInput, "output ", name, " is ", type, " and takes ", bytes, " bytes, not ",
         room);
  if (output == nullptr || reinterpret_cast<uintptr_t>(output) % size_of(type.dtype) != 0) {
    fail(Code::kBadInput, "the address of output ", name, " is NULL, or is not aligned for ",
         type.dtype);
  }
  for (const Tensor& argument : session.arguments) {
    if (overlap(output, bytes, argument.data(), argument.byte_count()))
      fail(Code::kBadInput, "output ", name, " overlaps an input");
  }
}

}  // namespace

mind_status mind_session_create(const mind_model* model, int threads, mind_session** session) {
  return create(session, [&] {
    auto made = std::make_unique<mind_session>(required(model, "the model")->model, threads);
    made->arguments.reserve(made->model().inputs().size());
    made->inputs.reserve(made->model().inputs().size());
    return made;
  });
}

void mind_session_free(mind_session* session) { delete session; }

mind_status mind_session_prepare(mind_session* session, const char* axis, int64_t most) {
  return guarded([&] { session_of(session).prepare_blocks(most, axis != nullptr ? axis : ""); });
}

mind_status mind_session_run(mind_session* session, const mind_tensor* inputs, size_t count,
                             mind_result** result) {
  return create(result, [&] { return result_of(session_of(session).run(borrow(inputs, count))); });
}

mind_status mind_session_run_into(mind_session* session, const mind_tensor* inputs, size_t count,
                                  void* const* outputs, size_t* output_bytes, size_t output_count) {
  return guarded([&] {
    mind_session& own = session_of(session);
    borrow_into(own.arguments, inputs, count, Elements::kRequired);
    const std::span<const TensorType> types = own.select(own.arguments);
    if (types.size() != output_count)
      fail(Code::kBadInput, "the model has ", types.size(), " outputs, not ", output_count);
    for (size_t i = 0; i < output_count; ++i) {
      check_output(own, i, types[i], required(outputs, "the list of outputs")[i],
                   required(output_bytes, "the list of sizes")[i]);
    }
    own.inputs.clear();
    for (const Tensor& argument : own.arguments) own.inputs.push_back(argument.data());
    own.run(own.inputs, {outputs, output_count});
    for (size_t i = 0; i < output_count; ++i) output_bytes[i] = int64_t{types[i].byte_count()};
  });
}

void mind_session_reset(mind_session* session) {
  if (session != nullptr) guarded([&] { session->reset(); });
}

mind_status mind_session_state(const mind_session* session, mind_result** result) {
  return create(result, [&] { return result_of(session_of(session).state()); });
}

mind_status mind_session_set_state(mind_session* session, const char* name,
                                   const mind_tensor* value) {
  return guarded([&] {
    session_of(session).set_state(required(name, "the state's name"), borrow(value, 1)[0]);
  });
}
