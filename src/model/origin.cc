#include "model/origin.h"

#include <utility>

#include "base/float_mode.h"
#include "model/signature.h"
#include "onnx/importer.h"
#include "runtime/executable.h"

namespace mind {
namespace {

class StagedSource final : public Source {
 public:
  StagedSource(Program program, const std::vector<std::string>& input_names)
      : program_(std::move(program)) {
    const Graph& graph = *program_.graph;
    MIND_CHECK(input_names.size() == graph.params().size());
    MIND_CHECK(program_.output_names.size() == graph.outputs().size());
    for (size_t i = 0; i < input_names.size(); ++i) {
      inputs_.push_back(fixed_input(input_names[i], *graph[graph.params()[i]].type));
    }
  }

  const std::vector<InputSpec>& inputs() const override { return inputs_; }
  Program stage(List<Tensor> /*arguments*/) const override { return program_; }

 private:
  Program program_;
  std::vector<InputSpec> inputs_;
};

}  // namespace

std::string language_of(const std::string& path, std::string_view contents) {
  const bool is_onnx = io::extension_of(path) == ".onnx" || contents.starts_with(onnx::kFirstByte);
  return is_onnx ? "onnx" : "mind";
}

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
    return onnx::open_model({shown_folder + origin.path, origin.files->read_main(origin.path),
                             read_external, origin.given_inputs, origin.language_version > 1},
                            evaluate_constants);
  }
  if (origin.language != "mind") {
    fail(Code::kUnsupportedFeature, origin.path, ": this mindc cannot read ", origin.language,
         " models");
  }
  return lang::open_module({origin.path, shown_folder, origin.entry, origin.files,
                            evaluate_constants, device == Device::kCuda, origin.language_version});
}

std::shared_ptr<const Source> staged_source(Program program,
                                            const std::vector<std::string>& input_names) {
  return std::make_shared<StagedSource>(std::move(program), input_names);
}

}  // namespace mind
