// The extreme engine's C functions.
#include "capi/handles.h"

using namespace mind;
using namespace mind::capi;
using namespace mind::engines;

mind_status mind_extreme_create(const mind_model* model, const mind_tensor* examples, size_t count,
                                int threads, mind_extreme** engine) {
  return create(engine, [&] {
    auto made = std::make_unique<mind_extreme>(mind_extreme{
        ExtremeEngine(model_of(model), borrow(examples, count, Elements::kOptional), threads)});
    made->inputs = describe(made->engine.inputs());
    made->outputs = describe(made->engine.outputs());
    return made;
  });
}

void mind_extreme_free(mind_extreme* engine) { delete engine; }

const mind_tensor* mind_extreme_input(const mind_extreme* engine, size_t index) {
  return engine != nullptr ? tensor_at(engine->inputs, index) : nullptr;
}

const mind_tensor* mind_extreme_output(const mind_extreme* engine, size_t index) {
  return engine != nullptr ? tensor_at(engine->outputs, index) : nullptr;
}

void* mind_extreme_input_buffer(mind_extreme* engine, size_t index) {
  if (mind_extreme_input(engine, index) == nullptr) return nullptr;
  return engine->engine.inputs()[index].tensor.data();
}

mind_status mind_extreme_carry(mind_extreme* engine, const char* input, const char* output) {
  return guarded([&] {
    engine_of(engine).engine.carry(required(input, "the input's name"),
                                   required(output, "the output's name"));
  });
}

void mind_extreme_reset(mind_extreme* engine) {
  if (engine != nullptr) engine->engine.reset();
}

mind_status mind_extreme_run(mind_extreme* engine, const void* const* inputs,
                             void* const* outputs) {
  return guarded([&] { engine_of(engine).engine.run(inputs, outputs); });
}

mind_status mind_extreme_infer(mind_extreme* engine, const void* input, size_t input_bytes,
                               void* output, size_t output_bytes) {
  return guarded([&] {
    engine_of(engine).engine.infer(input, static_cast<int64_t>(input_bytes), output,
                                   static_cast<int64_t>(output_bytes));
  });
}
