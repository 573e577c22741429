#include <algorithm>
#include <fstream>
#include <sstream>

#include "golden/cases.h"
#include "lang/module.h"
#include "runtime/executable.h"

namespace mind::golden {
namespace {

constexpr int kPixels = 64;

class ExampleFiles final : public lang::Files {
 public:
  std::string read_text(const std::string& path) override {
    std::ifstream file("examples/digits/" + path);
    if (!file) fail(Code::kFileAccess, "cannot read ", path, "; run this in the repository's root");
    std::ostringstream text;
    text << file.rdbuf();
    return text.str();
  }
  Constant load_tensor(const std::string& path, const std::string& /*name*/,
                       const lang::LoadOptions& /*options*/) override {
    fail(Code::kFileAccess, "training should load no tensor, but asks for ", path);
  }
};

}  // namespace

Sample digits_training(int64_t rows, int steps) {
  const auto files = std::make_shared<ExampleFiles>();
  std::string table = files->read_text("digits.csv");
  std::replace(table.begin(), table.end(), ',', ' ');
  std::istringstream numbers(table.substr(table.find('\n')));
  const Tensor pixels({DType::kF32, {rows, kPixels}});
  const Tensor labels({DType::kI32, {rows}});
  // As in demo.sh, every third row is held out.
  for (int64_t line = 0, row = 0; row < rows; ++line) {
    int values[kPixels + 1] = {};
    for (int& value : values) numbers >> value;
    MIND_CHECK(!numbers.fail());
    if (line % 3 == 2) continue;
    std::copy_n(values, kPixels, pixels.elements<float>().data() + row * kPixels);
    labels.elements<int32_t>()[row++] = values[kPixels];
  }
  const std::vector<Tensor> inputs{pixels, labels,
                                   Tensor::filled({}, Scalar::of(DType::kI32, steps))};
  const auto source = lang::open_module({"train.mind", "", "", files, evaluate_constants});
  return {source->stage(inputs).graph, inputs};
}

}  // namespace mind::golden
