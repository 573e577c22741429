#include "model/own_model.h"

#include "os/files.h"
#include "os/process.h"

namespace mind {

Model open_own_model() {
  const std::optional<std::string_view> bytes = os::own_model_bytes();
  if (!bytes) fail(Code::kFileFormat, "the stored model is damaged: it is cut short");
  return Model::deserialize(*bytes, std::make_shared<char>());
}

Model naming_file(const std::string& path, FunctionRef<Model()> open) {
  try {
    return open();
  } catch (const Error& error) {
    if (error.code != Code::kFileFormat) throw;
    throw_error(error.code, cat("cannot load ", quote(os::real_path(path)), ": ", error.what()),
                error.hint);
  }
}

}  // namespace mind
