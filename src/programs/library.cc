// The prebuilt library behind `--emit=shared`. cli/shared_library.cc gives a copy of it a model and
// names, and cli/c_header.cc declares these functions to its users.
#include "capi/handles.h"
#include "model/own_model.h"

// The padding is the room for a library's own name.
#define EXPORTED(name) \
  room_for_the_name_that_mindc_gives_to_each_library_that_it_builds##_engine_##name

namespace {

using namespace mind;

// Never destroyed, so that a thread may use it while the process exits. Threads race to open it,
// because a fork could leave a guarded static locked.
const Model& model() {
  static constinit std::atomic<const Model*> loaded = nullptr;
  if (loaded == nullptr) {
    auto opened = std::make_unique<const Model>(open_own_model());
    const Model* none = nullptr;
    if (loaded.compare_exchange_strong(none, opened.get())) return *opened.release();
  }
  return *loaded;
}

size_t size_at(const std::vector<NamedTensor>& tensors, size_t index) {
  return index < tensors.size() ? tensors[index].tensor.count() : 0;
}

}  // namespace

extern "C" {

MIND_API int EXPORTED(create)(int64_t batch, int threads, mind_extreme** engine) {
  return capi::create(engine, [&] {
    if (batch < 1 || (batch > 1 && model().has_fixed_shapes())) {
      fail(Code::kInvalidArgument, "the batch is ", batch, ", but must be ",
           batch < 1 ? "at least 1" : "1, since the model has no open extent");
    }
    const std::vector<Tensor> examples = model().placeholders(batch);
    for (const Tensor& example : examples) element_count(example.shape());
    return std::make_unique<mind_extreme>(
        mind_extreme{engines::ExtremeEngine(model(), examples, threads)});
  });
}

MIND_API int EXPORTED(create_with)(const int64_t* extents, int block_axis, int threads,
                                   mind_extreme** engine) {
  return capi::create(engine, [&] {
    const OpenAxes& axes = model().open_axes();
    if (block_axis < -1 || block_axis >= std::ssize(axes.names))
      fail(Code::kInvalidArgument, "the block's axis is ", block_axis, ", but the model has ",
           axes.names.size(), " open axes");
    std::vector<Dim> given;
    while (given.size() < axes.names.size())
      given.emplace_back(capi::required(extents, "the list of extents")[given.size()]);
    for (const Dim extent : given) element_count({extent});
    const std::vector<Tensor> examples = axes.placeholders(given);
    for (const Tensor& example : examples) element_count(example.shape());
    const std::string block = block_axis < 0 ? "" : axes.names[block_axis];
    return std::make_unique<mind_extreme>(
        mind_extreme{engines::ExtremeEngine(model(), examples, threads, {}, block)});
  });
}

MIND_API int EXPORTED(set_block)(mind_extreme* engine, int64_t extent) {
  return capi::guarded([&] { capi::required(engine, "the engine")->engine.set_block(extent); });
}

MIND_API void EXPORTED(free)(mind_extreme* engine) { mind_extreme_free(engine); }
MIND_API const char* EXPORTED(last_error)() { return mind_last_error(); }

MIND_API size_t EXPORTED(input_size)(const mind_extreme* engine, size_t index) {
  return engine != nullptr ? size_at(engine->engine.inputs(), index) : 0;
}
MIND_API size_t EXPORTED(output_size)(const mind_extreme* engine, size_t index) {
  return engine != nullptr ? size_at(engine->engine.outputs(), index) : 0;
}

MIND_API int EXPORTED(carry)(mind_extreme* engine, const char* input, const char* output) {
  return mind_extreme_carry(engine, input, output);
}
MIND_API void EXPORTED(reset)(mind_extreme* engine) { mind_extreme_reset(engine); }

MIND_API int EXPORTED(run)(mind_extreme* engine, const void* const* inputs, void* const* outputs) {
  return mind_extreme_run(engine, inputs, outputs);
}
}
