#include "cli/benchmark.h"
#include "cli/profiling.h"
#include "cli/session.h"
#include "io/elements.h"
#include "io/json_text.h"
#include "io/outputs.h"
#include "io/strings.h"
#include "io/tensor_file.h"

namespace mind::cli {
namespace {

// The result of a model of text, as it is shown.
struct StringResult {
  explicit StringResult(const NamedTensor& result)
      : name(result.name.substr(0, result.name.size() - io::kStringField.size())),
        shape(result.tensor.shape().range(0, result.tensor.shape().size() - 1)),
        values(io::to_strings(result.tensor)) {}

  static bool is(const NamedTensor& result) {
    return result.name.ends_with(io::kStringField) && result.tensor.dtype() == DType::kU32 &&
           !result.tensor.shape().empty();
  }

  std::string name;
  Dims shape;
  io::Json values;
};

std::string as_json(List<NamedTensor> results, bool fast_math) {
  std::string text = R"({"outputs":[)";
  for (const NamedTensor& result : results) {
    if (!text.ends_with('[')) text += ',';
    if (StringResult::is(result)) {
      const auto [name, shape, values] = StringResult(result);
      text += io::json_text(
          {{"name", name}, {"dtype", "string"}, {"shape", shape}, {"values", values}});
      continue;
    }
    const auto& [name, tensor] = result;
    text += cat(R"({"name":)", io::json_text(name), R"(,"dtype":")", tensor.dtype(),
                R"(","shape":)", io::json_text(Dims(tensor.shape())), R"(,"values":[)");
    for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
      if (i > 0) text += ',';
      io::append_json(text, tensor.at(i));
    }
    text += "]}";
  }
  text += cat(R"(],"fast_math":)", io::json_text(fast_math), R"(,"sha256":")",
              io::hash_tensors(results), "\"}\n");
  return text;
}

std::string as_text(List<NamedTensor> results) {
  std::string text;
  for (const NamedTensor& result : results) {
    if (StringResult::is(result)) {
      const auto [name, shape, values] = StringResult(result);
      text += cat(name, ": string", shape, " = ", io::json_text(values), '\n');
      continue;
    }
    const auto& [name, tensor] = result;
    const bool has_rows = tensor.shape().size() > 1 && tensor.count() > 0;
    text +=
        tensor.shape().empty() ? cat(name, ": ", tensor.dtype()) : cat(name, ": ", tensor.type());
    text += cat(has_rows ? " =\n" : " = ", tensor, '\n');
  }
  return text;
}

}  // namespace

void run(Session& session) {
  const Arguments& arguments = session.arguments;
  Profiling profiling(session);
  const bool measures = arguments.benchmark || arguments.profile.is_any();
  const std::vector<Tensor> inputs =
      session.inputs(measures ? Missing::kRandom : Missing::kIsError);
  const auto [executable, names] = *session.specialize(inputs);
  // Before the run, which may take hours.
  profiling.check_outputs();
  if (!arguments.save.empty()) {
    std::vector<TensorType> types = executable->output_types();
    for (TensorType& type : types) std::ranges::transform(type.shape, type.shape.begin(), hint_of);
    io::check_writable(arguments.save, types);
    io::check_output(arguments.save);
  }

  profiling.begin_first_run();
  const Stopwatch stopwatch;
  Runner runner(executable);
  // A device's kernels are compiled for its first runner.
  if (executable->device_program()) session.compile_microseconds += stopwatch.microseconds();
  const bool is_for_programs = arguments.json || arguments.hash || arguments.prints_profile();
  runner.on_print = [&](std::string_view line) {
    (is_for_programs ? print_aside : print_result)(cat(line, '\n'));
  };
  std::vector<NamedTensor> results;
  for (const Tensor& output : runner.run(inputs)) {
    results.push_back({names[results.size()], output});
  }
  profiling.end_first_run();

  if (!arguments.save.empty()) io::write_tensors(arguments.save, results);
  if (!arguments.benchmark) profiling.run_more(runner, inputs, results);
  if (arguments.benchmark) {
    print_result(benchmark(runner, inputs, results, arguments, session.compile_microseconds,
                           [&] { profiling.restart_times(); }));
  } else if (arguments.hash) {
    print_result(io::hash_tensors(results) + '\n');
  } else if (arguments.json) {
    print_result(as_json(results, executable->target().fast_math));
  } else if (arguments.save.empty() && !arguments.prints_profile()) {
    print_result(as_text(results));
  }
  profiling.write(*executable);
}

}  // namespace mind::cli
