#include "cli/model_file.h"

#include "base/symbols.h"
#include "io/outputs.h"

namespace mind::cli {
namespace {

Program stage_for_any_extents(const Model& model) {
  try {
    return model.with_state_exposed().stage_open();
  } catch (Error& error) {
    if (error.code == Code::kNotConstant)
      error.hint = "this output holds one graph and no source, so fix that axis with --shape";
    throw;
  }
}

std::string guards_of(const Graph& graph) {
  std::string text;
  if (graph.symbols() == nullptr) return text;
  for (const Condition& condition : graph.symbols()->conditions()) {
    if (!condition.is_requirement) text += cat(text.empty() ? "" : " and ", condition);
  }
  return text;
}

}  // namespace

std::string serialize_as_graph(const Model& model, const Reporter& reporter) {
  if (std::string bytes = model.serialize(); !Model::holds_source(bytes)) return bytes;
  Program program = stage_for_any_extents(model);
  if (const std::string guards = guards_of(*program.graph); !guards.empty()) {
    reporter.notice(cat("the output takes only extents with ", guards,
                        "; for others, fix the axis with --shape"));
  }
  return model.with_program(std::move(program)).serialize();
}

void write_model_file(const Model& model, const std::string& path, const Reporter& reporter) {
  io::check_output(path);
  io::check_extension(path, "a model", {kModelExtension});
  io::write_file_atomically(path, {serialize_as_graph(model, reporter)});
}

}  // namespace mind::cli
