// The C functions that need the .mind front end.
#include "capi/handles.h"

using namespace mind;
using namespace mind::capi;

mind_status mind_model_compile(const char* text, const char* entry, mind_model** model) {
  return mind_model_compile_with_roots(text, entry, nullptr, 0, model);
}

mind_status mind_model_compile_with_roots(const char* text, const char* entry,
                                          const char* const* roots, size_t root_count,
                                          mind_model** model) {
  return create(model, [&] {
    return std::make_unique<mind_model>(
        Model::from_text(required(text, "the text"), options_for(entry, roots, root_count)));
  });
}
