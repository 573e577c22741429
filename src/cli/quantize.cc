
#include <algorithm>
#include <utility>

#include "cli/session.h"
#include "io/json_text.h"
#include "io/outputs.h"
#include "os/files.h"

namespace mind::cli {
namespace {

// A terminal gets one line that is rewritten, and a log a line for each quarter.
void show_progress(int64_t done, int64_t total, int64_t& shown) {
  const bool is_terminal = os::standard_error_is_terminal();
  const int64_t step = is_terminal ? 1 : 25;
  const int64_t percent = (total == 0 ? 100 : done * 100 / total) / step * step;
  if (std::exchange(shown, percent) == percent) return;
  print_aside(cat("quantising: ", percent, is_terminal && percent < 100 ? "%\r" : "%\n"));
}

std::string as_json(const quantize::Quantized& result, const std::string& path,
                    List<quantize::OutputError> errors) {
  io::Json outputs = io::Json::array();
  for (const auto& [name, cosine, relative] : errors)
    outputs.push_back({{"name", name}, {"cosine", cosine}, {"relative_error", relative}});
  return io::json_text({{"file", path},
                        {"weights", result.weight_count},
                        {"bytes_before", result.bytes_before},
                        {"bytes_after", result.bytes_after},
                        {"outputs", outputs}}) +
         '\n';
}

std::string as_text(const quantize::Quantized& result, const std::string& path,
                    std::vector<quantize::OutputError> errors) {
  constexpr size_t kMostShown = 4;
  std::string text =
      labelled("wrote", path) + labelled("weights changed", cat(result.weight_count)) +
      labelled("size",
               cat(format_bytes(result.bytes_before), " to ", format_bytes(result.bytes_after)));
  // The first output, and the worst of the others.
  if (errors.size() > kMostShown) {
    std::stable_sort(errors.begin() + 1, errors.end(),
                     [](const auto& a, const auto& b) { return a.relative > b.relative; });
    errors.resize(kMostShown);
  }
  for (const auto& [name, cosine, relative] : errors)
    text += labelled("error", cat(name, ": ", format_amount(100 * relative), "%, cosine ",
                                  format_fixed(cosine, 5)));
  return text;
}

}  // namespace

void quantize_model(Session& session, const std::string& output) {
  const Arguments& arguments = session.arguments;
  const std::vector<Tensor> inputs = session.inputs(Missing::kRandomRows);
  io::check_output(output);
  io::check_extension(output, "a model", {kModelExtension});
  int64_t shown = -1;
  const auto on_progress = [&](int64_t done, int64_t total) {
    if (!arguments.json_diagnostics) show_progress(done, total, shown);
  };
  const quantize::Quantized result = quantize::quantize_model(
      session.model, {arguments.format.value(), arguments.block, on_progress});
  on_progress(1, 1);
  if (result.weight_count == 0)
    session.reporter.notice("the model has no float weights that are worth quantising");
  if (!result.conditions.empty())
    session.reporter.notice(cat("the quantised model needs ", result.conditions));

  std::vector<quantize::OutputError> errors;
  const bool is_made_up = arguments.inputs.empty() && !inputs.empty();
  try {
    errors = quantize::compare_outputs(session.model, result.model, inputs);
    if (is_made_up)
      session.reporter.notice("the error is for seeded random inputs; --input gives real ones");
  } catch (const Error& error) {
    if (!is_made_up || error.code == Code::kInternal) throw;
    session.reporter.notice(
        cat("to measure the error, give --input; random inputs do not fit: ", error.what()));
  }
  result.model.save(output);
  print_result(arguments.json ? as_json(result, output, errors) : as_text(result, output, errors));
}

}  // namespace mind::cli
