#include "cli/arguments.h"

#include <algorithm>

#include "base/version.h"
#include "cli/argument_checks.h"
#include "io/file.h"
#include "io/read_options.h"
#include "threads/pool.h"

namespace mind::cli {
namespace {

using namespace std::string_view_literals;

struct CommandName {
  std::string_view name;
  Command command;
  const char* summary;
};

constexpr CommandName kCommands[] = {
    {"build", Command::kBuild, "Build a standalone executable (the default command)"},
    {"compile", Command::kCompile, "Check types and shapes only"},
    {"check", Command::kCompile, "The same as compile"},
    {"run", Command::kRun, "Compile in memory and run"},
    {"verify", Command::kVerify, "Check that every way to run a model gives the same bits"},
    {"inspect", Command::kInspect, "Describe a model or a built executable"},
    {"quantize", Command::kQuantize, "Write a model with its weights in 4, 8 or 16 bits"},
    {"info", Command::kInfo, "Describe this machine"},
};

// The `mindc` command of the Python package runs these itself.
constexpr std::pair<std::string_view, const char*> kPythonCommands[] = {
    {"generate", "Write text with a language model"},
    {"serve", "Serve a language model with OpenAI's protocol"},
};

bool is_help_option(std::string_view word) { return word == "--help" || word == "-h"; }

std::string version_text() {
  return cat("mindc ", version(), " (numerics ", kNumericsVersion, ")\n");
}

std::string overview() {
  std::string text =
      "Compiles and runs tensor programs.\n"
      "Usage: mindc [COMMAND] MODEL [OPTIONS]\n\nCommands:\n";
  const auto list = [&](std::string_view name, const char* summary) {
    text += cat("  ", name, std::string(10 - name.size(), ' '), summary, '\n');
  };
  for (const CommandName& known : kCommands) list(known.name, known.summary);
  for (const auto& [name, summary] : kPythonCommands) list(name, summary);
  return text +
         "\nmindc COMMAND --help lists a command's options, and mindc --version the version.\n";
}

// A number fixes an axis. `_` leaves it open, and a name also calls it that.
Dimension parse_axis(const std::string& text) {
  const auto starts_name = [](char letter) {
    return letter == '_' || ((letter | 32) >= 'a' && (letter | 32) <= 'z');
  };
  if (text == "_" || text == "?") return {};
  if (!text.empty() && starts_name(text[0])) return {-1, text};
  return {parse_count("--shape", text, 0, kMaxElements)};
}

StatePair parse_state_pair(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos)
    throw UsageError(cat("--state takes INPUT=OUTPUT, not ", quote(text)));
  return {text.substr(0, equals), text.substr(equals + 1)};
}

std::pair<std::string, std::vector<Dimension>> parse_shape(const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == 0 || equals == std::string::npos) {
    throw UsageError(cat("--shape takes NAME=EXTENTS, such as x=1,64, not ", quote(text)));
  }
  std::string extents = text.substr(equals + 1);
  std::erase_if(extents, [](char letter) { return letter == '[' || letter == ']'; });
  std::vector<Dimension> shape;
  for (size_t start = 0; !extents.empty() && start <= extents.size();) {
    const size_t end = std::min(extents.find(',', start), extents.size());
    start = std::min(extents.find_first_not_of(' ', start), end);
    if (shape.size() == kMaxRank) fail_rank_limit();
    shape.push_back(parse_axis(extents.substr(start, end - start)));
    start = end + 1;
  }
  return {text.substr(0, equals), shape};
}

TableChoice parse_table_choice(const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) {
    throw UsageError(
        cat("--csv takes [NAME:]OPTION=VALUE, such as header=true, not ", quote(text)));
  }
  const size_t start = text.rfind(':', equals) + 1;
  TableChoice choice{text.substr(0, start > 0 ? start - 1 : 0), text.substr(start, equals - start),
                     text.substr(equals + 1)};
  try {
    io::TableOptions().set(choice.option, choice.value);
  } catch (const Error& error) {
    throw UsageError(cat("--csv: ", error.what()));
  }
  return choice;
}

class Parser {
 public:
  Parser(Command command, const std::string& name, const std::string& summary)
      : usage_(cat(summary, "\nUsage: ", name, " [OPTIONS]")) {
    result_.command = command;
    options_.add_heading("Options");
    options_.add_flag("--help", "Print this help and exit; so does -h");
    options_.add_flag("--version", "Print the version and exit");
    options_.add_choice("--diagnostic-format", "How errors are written", {"human", "json"},
                        [this](size_t index) { result_.json_diagnostics = index == 1; });
  }

  void add_to_version(std::string_view line) { version_ += line; }

  void add_model() {
    usage_ += " MODEL\n\nMODEL is a .mind, .onnx or .mindc file.";
    takes_model_ = true;
  }

  void add_build_options() {
    options_.add_heading("Build options");
    const bool is_run = result_.command == Command::kRun;
    mode_ = is_run ? CompileOptions::release_safe() : CompileOptions::debug();
    options_.add_flag("--debug", "No optimisation, and every check");
    options_.add_flag("--release", "Optimised; an integer divided by 0 gives 0");
    options_.add_flag("--release-safe", "Optimised, with every check");
    options_.add_count("-O", "Optimisation level, 0 to 3", opt_level_, 0, 3);
    options_.add_flag("--fast-math", "Faster, but results differ slightly between machines");
    options_.add_flag("--check-nans", "A NaN in a result is an error that names its op and line");
    add_target_option("The back end");
    add_mlir_option();
    add_source_options();
    options_.add_flag("--time-passes", "Report the time of each phase", &result_.time_passes);
    options_.add_flag("--dump-passes", "Show the graph after each pass", &result_.dump_passes);
    if (result_.command == Command::kInspect) return;
    if (!is_run) options_.add_flag("--profile", "Let the executable give time profiles");
    options_.add_flag("--trace-alloc", "Let the executable give memory profiles");
    options_.add_choice("--emit",
                        "An executable, a library, a model file, ONNX, the graph, the plan, a "
                        "drawing, CUDA or MLIR",
                        {"exe", "shared", "model", "onnx", "ir", "plan", "dot", "cuda", "mlir"},
                        [this](size_t index) { result_.emit = static_cast<Emit>(index + 1); });
    if (result_.command == Command::kBuild) {
      options_.add_choice("--target-os", "The system that the executable is for",
                          {"linux", "windows"},
                          [this](size_t index) { result_.is_for_windows = index == 1; });
    }
    options_.add_text("--output", "FILE",
                      is_run ? "Where to write that, or the profile" : "Where to write that",
                      result_.output, 'o');
  }

  void add_shape_option() {
    options_.add_list("--shape", "NAME=EXTENTS", "Fixes axes, as in x=1,64 or x=1,_ or batch=1",
                      shapes_);
  }

  void add_state_option() {
    options_.add_list("--state", "INPUT=OUTPUT",
                      "Keeps an ONNX input as state, which that output updates", states_);
  }

  void add_json_option() { options_.add_flag("--json", "Print JSON", &result_.json); }

  void add_run_options() {
    options_.add_heading("Run options");
    add_input_option();
    options_.add_text("--save", "FILE", "Write the results as npy, npz, safetensors or CSV",
                      result_.save);
    add_json_option();
    options_.add_flag("--hash", "Print only the SHA-256 of the results", &result_.hash);
    options_.add_count("--threads", "The most threads to use", threads_, 1, threads::kMaxThreads);
    options_.add_flag("--benchmark", "Time the model", &result_.benchmark);
    constexpr int kMostRuns = 100'000'000;
    options_.add_count("--warmup", "Untimed runs first (10)", result_.warmup, 0, kMostRuns);
    options_.add_count("--iterations", "Timed runs (100)", result_.iterations, 1, kMostRuns);
    add_profile_options();
  }

  void add_profile_options() {
    options_.add_heading("Profile options");
    ProfileArguments& profile = result_.profile;
    options_.add_choice(
        "--profile", "A table (the default), a Chrome trace or an SVG", views_,
        [&profile](size_t index) { profile.view = static_cast<ProfileView>(index + 1); });
    if (!takes_model_) {
      options_.add_text("--output", "FILE", "Where to write that", result_.output, 'o');
    }
    options_.add_text("--profile-output", "FILE", "Write the times as JSON", profile.json_file);
    options_.add_text("--memory-profile", "FILE", "Write the buffers and the peak as JSON",
                      profile.memory_file);
    options_.add_text("--report", "FILE", "Write an HTML page of time and memory",
                      profile.page_file);
  }

  void add_verify_options() {
    mode_ = CompileOptions::release();
    add_target_option("A back end to compare with the CPU");
    add_mlir_option();
    add_source_options();
    add_input_option();
    add_json_option();
    options_.add_text("--record", "FILE", "Write the hashes, for another machine", result_.record);
    options_.add_text("--against", "FILE", "Compare with another machine's record",
                      result_.against);
  }

  void add_quantize_options() {
    mode_ = CompileOptions::release_safe();
    options_.add_choice(
        "--to", "The weights' format",
        {std::begin(quantize::kFormatNames), std::end(quantize::kFormatNames)},
        [this](size_t index) { result_.format = static_cast<quantize::Format>(index); });
    options_.add_count("--block",
                       "Weights for each scale; by default 128 for int8, and 32 for int4",
                       result_.block, 1, INT32_MAX);
    options_.add_text("--output", "FILE", "By default MODEL-FORMAT.mindc", result_.output, 'o');
    add_source_options();
    add_input_option();
    add_json_option();
  }

  Arguments parse(List<const char*> words) {
    const auto end_of_options = std::ranges::find(words, "--"sv);
    if (std::any_of(words.begin(), end_of_options, is_help_option)) {
      return {.command = Command::kShowText, .text = cat(usage_, '\n', options_.help())};
    }
    const auto operands = options_.parse(with_profile_view(words), takes_model_ ? 1 : 0);
    options_.check_exclusive({"--debug", "--release", "--release-safe"});
    options_.check_exclusive({"--json", "--hash"});
    options_.check_exclusive({"--hash", "--benchmark"});
    if (options_.is_given("--version")) return {.command = Command::kShowText, .text = version_};

    if (!operands.empty()) result_.model = operands[0];
    result_.chooses_runs = options_.is_given("--warmup") || options_.is_given("--iterations");
    if (result_.command == Command::kBuild) choose_kind_of_output();
    choose_mode();
    result_.model_options.compile = mode_;
    for (const std::string& text : shapes_) {
      result_.model_options.shapes.push_back(parse_shape(text));
    }
    for (const std::string& text : states_)
      result_.model_options.state.push_back(parse_state_pair(text));
    return result_;
  }

 private:
  const std::vector<std::string> views_ = {"time", "trace", "flamegraph"};

  // --profile is a flag in a build. In a run it has a value, which may be left out.
  std::vector<std::string> with_profile_view(List<const char*> given) const {
    std::vector<std::string> words(given.begin(), given.end());
    for (size_t i = 0; i < words.size(); ++i) {
      if (result_.command == Command::kRun) {
        const bool has_view = i + 1 < words.size() && std::ranges::count(views_, words[i + 1]) != 0;
        if (words[i] == "--profile" && !has_view) words[i] = "--profile=time";
      } else if (words[i].starts_with("--profile=")) {
        throw UsageError(cat(words[i], " is for a run; a build takes --profile with no value"));
      }
    }
    return words;
  }

  void choose_kind_of_output() {
    const std::string extension = io::extension_of(result_.output);
    if (result_.emit == Emit::kDefault && names_library(result_.output))
      result_.emit = Emit::kShared;
    if (result_.emit == Emit::kDefault && extension == kModelExtension) result_.emit = Emit::kModel;
    if (result_.emit == Emit::kModel) mode_ = CompileOptions::release_safe();
  }

  void choose_mode() {
    const bool is_fast_math = options_.is_given("--fast-math");
    if (is_fast_math || mlir_opt_ >= 0) mode_.opt_level = CompileOptions::release().opt_level;
    if (options_.is_given("--debug")) mode_ = CompileOptions::debug();
    if (options_.is_given("--release")) mode_ = CompileOptions::release();
    if (options_.is_given("--release-safe")) mode_ = CompileOptions::release_safe();
    if (opt_level_ >= 0) mode_.opt_level = opt_level_;
    for (const char* name : {"--debug", "--release", "--release-safe", "-O"}) {
      result_.chooses_optimization |= options_.is_given(name);
    }
    mode_.fast_math = is_fast_math;
    mode_.check_nans = options_.is_given("--check-nans");
    mode_.threads = threads_;
    // A model that is compiled for this run can give any profile.
    mode_.profile = options_.is_given("--profile") || result_.command == Command::kRun;
    mode_.trace_alloc = options_.is_given("--trace-alloc") || result_.command == Command::kRun;
    if (result_.emit == Emit::kCuda && device_ == Device::kCpu) {
      throw UsageError("--emit=cuda is not for --target=cpu");
    }
    if (result_.emit == Emit::kCuda) device_ = Device::kCuda;
    mode_.device = device_.value_or(Device::kCpu);
    if (mlir_opt_ >= 0) mode_.mlir_opt = mlir_opt_;
    if (mode_.mlir_opt && (mode_.device != Device::kCpu || result_.emit == Emit::kMlir)) {
      throw UsageError("--mlir-opt builds loops for the CPU, and not for CUDA or --emit=mlir");
    }
    result_.chooses_target = device_.has_value();
  }

  void add_target_option(const char* help) {
    options_.add_choice("--target", help, {"cpu", "cuda"},
                        [this](size_t index) { device_ = static_cast<Device>(index); });
  }

  void add_mlir_option() {
    options_.add_count("--mlir-opt", "Compile the fused loops with MLIR at this level, 0 to 3",
                       mlir_opt_, 0, 3);
  }

  void add_source_options() {
    options_.add_text("--func", "NAME", "The entry function", result_.model_options.entry);
    options_.add_list("--root", "FOLDER", "Lets the program load and import from there too",
                      result_.model_options.roots);
  }

  void add_input_option() {
    options_.add_list("--input", "[NAME=]VALUE",
                      "An npy, npz, safetensors, CSV or IDX file, or a literal such as [1,2]",
                      result_.inputs);
    options_.add({.name = "--csv",
                  .kind = "[NAME:]OPTION=VALUE",
                  .help = "For a table with two meanings: header, row_labels, decimal, skip_rows, "
                          "skip_empty, allow_missing or dtype",
                  .take =
                      [this](const std::string& text) {
                        result_.table_choices.push_back(parse_table_choice(text));
                      },
                  .repeats = true});
  }

  Options options_;
  std::string usage_;  // The start of the help.
  bool takes_model_ = false;
  std::string version_ = version_text();
  Arguments result_;
  CompileOptions mode_;
  std::optional<Device> device_;
  int opt_level_ = -1;
  int mlir_opt_ = -1;
  int threads_ = 0;
  std::vector<std::string> shapes_;
  std::vector<std::string> states_;
};

}  // namespace

bool names_library(const std::string& path) {
  const std::string name = path.substr(io::folder_of(path).size());
  const size_t suffix = name.rfind(".so");
  return suffix != name.npos && name.find_first_not_of(".0123456789", suffix + 3) == name.npos &&
         (name.size() == suffix + 3 || name[suffix + 3] == '.');
}

Arguments parse_mindc_arguments(int argc, const char* const* argv) {
  if (argc < 2) throw UsageError("a command or a MODEL is required");
  const std::string first = argv[1];
  if (first == "help" || is_help_option(first)) {
    return {.command = Command::kShowText, .text = overview()};
  }
  for (const auto& [name, summary] : kPythonCommands) {
    if (first != name) continue;
    throw UsageError(cat(name,
                         " is in the Python package; run pip install 'mindc[llm]', and then "
                         "python -m mindc ",
                         name));
  }
  const CommandName* named = std::ranges::find(kCommands, first, &CommandName::name);
  const bool is_named = named != std::end(kCommands);
  if (!is_named && first.find_first_of("-./") == first.npos && !io::file_exists(first)) {
    throw UsageError(cat(quote(first), " is neither a command nor a file"));
  }
  const CommandName& chosen = is_named ? *named : kCommands[0];

  Parser parser(chosen.command, cat("mindc ", chosen.name), chosen.summary);
  if (chosen.command == Command::kInfo || chosen.command == Command::kInspect) {
    parser.add_json_option();
  }
  if (chosen.command != Command::kInfo) {
    parser.add_model();
    if (chosen.command == Command::kQuantize) {
      parser.add_quantize_options();
    } else {
      chosen.command == Command::kVerify ? parser.add_verify_options() : parser.add_build_options();
    }
    parser.add_shape_option();
    parser.add_state_option();
  }
  if (chosen.command == Command::kRun) parser.add_run_options();
  Arguments arguments = parser.parse(std::span(argv + (is_named ? 2 : 1), argv + argc));
  check_command_options(arguments);
  check_run_options(arguments);
  return arguments;
}

Arguments parse_runner_arguments(int argc, const char* const* argv, const Model& model) {
  const std::string_view how = model.options().fast_math ? " with --fast-math" : "";
  std::string summary = cat("Runs a model that mindc built", how, ".\n");
  for (const InputSpec& input : model.inputs())
    summary += cat("  input ", input.name, ": ", input, '\n');
  Parser parser(Command::kRun, argc > 0 ? argv[0] : "model", summary);
  if (model.options().fast_math) parser.add_to_version("built with --fast-math\n");
  if (model.options().device == Device::kCuda) parser.add_to_version("built with --target=cuda\n");
  parser.add_run_options();
  parser.add_shape_option();
  Arguments arguments = parser.parse(std::span(argv + std::min(argc, 1), argv + argc));
  arguments.model = argc > 0 ? argv[0] : "model";
  check_run_options(arguments);
  return arguments;
}

std::vector<std::pair<const char*, std::string>> profile_files(const Arguments& arguments) {
  const ProfileArguments& profile = arguments.profile;
  std::vector<std::pair<const char*, std::string>> files = {
      {"--output", profile.view != ProfileView::kNone ? arguments.output : ""},
      {"--profile-output", profile.json_file},
      {"--memory-profile", profile.memory_file},
      {"--report", profile.page_file}};
  std::erase_if(files, [](const auto& file) { return file.second.empty(); });
  return files;
}

}  // namespace mind::cli
