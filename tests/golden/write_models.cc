// Writes the golden cases as model files, for the runtime library on other systems. NAME.mindc is a
// case, and NAME.inputs is a model whose results are its inputs. A name has `-` for each `/`.
//
//   write_golden_models FOLDER [PREFIX]
#include <algorithm>
#include <cstdio>

#include "golden/cases.h"
#include "ir/primitives.h"
#include "model/model.h"

namespace mind::golden {
namespace {

std::vector<std::string> numbered(std::string_view stem, size_t count) {
  std::vector<std::string> names;
  while (names.size() < count) names.push_back(cat(stem, names.size()));
  return names;
}

void write_model(const std::string& path, const GraphPtr& graph) {
  const Model model =
      Model::from_program({graph, numbered("y", graph->outputs().size())},
                          numbered("x", graph->params().size()), CompileOptions::release());
  io::write_file_atomically(path, {model.serialize()});
}

void write_cases(const std::string& folder, std::string_view prefix) {
  for (Case& item : all_cases()) {
    if (!item.name.starts_with(prefix)) continue;
    std::ranges::replace(item.name, '/', '-');
    const Sample sample = item.make();
    Builder builder;
    Values inputs;
    for (const Tensor& input : sample.inputs) inputs.push_back(prim::constant(builder, input));
    write_model(cat(folder, '/', item.name, ".inputs"), builder.finish(inputs));
    write_model(cat(folder, '/', item.name, ".mindc"), sample.graph);
  }
}

}  // namespace
}  // namespace mind::golden

int main(int argc, const char* const* argv) {
  try {
    MIND_CHECK(argc == 2 || argc == 3);
    mind::golden::write_cases(argv[1], argc == 3 ? argv[2] : "");
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
