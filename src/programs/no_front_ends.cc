// Takes the place of model/front_ends.cc in the runners for models that are stored as graphs.
#include "model/origin.h"

namespace mind {

std::shared_ptr<const Source> open_source(const Origin& /*origin*/,
                                          const std::string& /*shown_folder*/, Device /*device*/) {
  fail(Code::kFileFormat, "the stored model is damaged: it should hold a graph");
}

}  // namespace mind
