// Takes the place of model/front_ends.cc wherever only graphs are run: in the runtime library, and
// in the runners and libraries for models that are stored as graphs.
#include "model/model.h"
#include "model/origin.h"

namespace mind {
namespace {

[[noreturn]] void refuse(const std::string& what) {
  throw_error(Code::kFileFormat, cat(what, ", and this runtime runs only graphs"),
              "write a model file with mindc --emit=model");
}

}  // namespace

std::shared_ptr<const Source> open_source(const Origin& /*origin*/,
                                          const std::string& /*shown_folder*/, Device /*device*/) {
  refuse("the model needs its source");
}

std::shared_ptr<ProjectFiles> read_project_files(ByteReader& /*in*/) {
  refuse("the stored model holds source");
}

Model Model::load_source(const std::string& path, const ModelOptions& /*options*/,
                         PassLog* /*log*/) {
  io::real_path_of_file(path);
  refuse(cat(quote(path), " is not a model file"));
}

}  // namespace mind
