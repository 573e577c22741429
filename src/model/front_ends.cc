// Alone in its file, so that a program can be linked without the front ends.
#include "base/float_mode.h"
#include "model/origin.h"
#include "onnx/importer.h"
#include "runtime/executable.h"

namespace mind {

std::shared_ptr<const Source> open_source(const Origin& origin, const std::string& shown_folder,
                                          Device device) {
  const DefaultFloatMode float_mode;
  if (origin.language == "onnx") {
    if (!origin.entry.empty()) {
      fail(Code::kInvalidArgument, origin.path, ": an ONNX model has no functions to choose from");
    }
    const auto read_external = [&](const std::string& path) -> io::LoadedFile& {
      return origin.files->read_external(path, origin.path);
    };
    const onnx::ModelFile file{shown_folder + origin.path, origin.files->read_main(origin.path),
                               read_external, origin.given_inputs, origin.language_version > 1};
    return with_state_pairs(onnx::open_model(file, evaluate_constants), origin.state_pairs);
  }
  if (origin.language != "mind") {
    fail(Code::kUnsupportedFeature, origin.path, ": this mindc cannot read ", origin.language,
         " models");
  }
  const lang::ModuleRequest request{origin.path,
                                    shown_folder,
                                    origin.entry,
                                    origin.files,
                                    evaluate_constants,
                                    device == Device::kCuda,
                                    origin.language_version};
  return with_state_pairs(lang::open_module(request), origin.state_pairs);
}

}  // namespace mind
