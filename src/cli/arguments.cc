// The only file that includes CLI11, which is slow to compile.
#include "cli/arguments.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>

#include "base/version.h"
#include "io/file.h"
#include "io/read_options.h"
#include "threads/pool.h"

namespace mind::cli {
namespace {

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
    {"info", Command::kInfo, "Describe this machine"},
};

std::string version_text() {
  return cat("mindc ", version(), " (numerics ", kNumericsVersion, ")\n");
}

std::string overview() {
  std::string text =
      "Compiles and runs tensor programs.\n"
      "Usage: mindc [COMMAND] MODEL [OPTIONS]\n\nCommands:\n";
  for (const CommandName& known : kCommands) {
    text += cat("  ", known.name, std::string(10 - known.name.size(), ' '), known.summary, '\n');
  }
  return text +
         "\nmindc COMMAND --help lists a command's options, and mindc --version the version.\n";
}

// Decimal only: CLI11's own conversion would read 010 as octal.
int64_t parse_count(std::string_view option, std::string_view text, int64_t least, int64_t most) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < least || value > most) {
    throw UsageError(
        cat(option, " takes a whole number from ", least, " to ", most, ", not ", quote(text)));
  }
  return value;
}

std::pair<std::string, Shape> parse_shape(const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == 0 || equals == std::string::npos) {
    throw UsageError(cat("--shape takes NAME=EXTENTS, such as x=1,64, not ", quote(text)));
  }
  std::string extents = text.substr(equals + 1);
  std::erase_if(extents, [](char letter) { return letter == '[' || letter == ']'; });
  Shape shape;
  for (size_t start = 0; !extents.empty() && start <= extents.size();) {
    const size_t end = std::min(extents.find(',', start), extents.size());
    start = std::min(extents.find_first_not_of(' ', start), end);
    shape.push_back(parse_count("--shape", extents.substr(start, end - start), 0, kMaxElements));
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
      : app_(summary, name) {
    result_.command = command;
    flag("--version", "Print the version and exit", shows_version_);
    choice("--diagnostic-format", "How errors are written", {"human", "json"},
           [this](size_t index) { result_.json_diagnostics = index == 1; });
  }

  void add_to_version(std::string_view line) { version_ += line; }

  void add_model() {
    app_.add_option("MODEL", result_.model, "A .mind or .onnx file")->type_name("");
  }

  void add_build_options() {
    group_ = "Build options";
    const bool is_run = result_.command == Command::kRun;
    mode_ = is_run ? CompileOptions::release_safe() : CompileOptions::debug();
    CLI::Option* debug = flag("--debug", "No optimisation, and every check", is_debug_);
    CLI::Option* release =
        flag("--release", "Optimised; an integer divided by 0 gives 0", is_release_);
    flag("--release-safe", "Optimised, with every check", is_release_safe_)
        ->excludes(debug)
        ->excludes(release->excludes(debug));
    count("-O", "Optimisation level, 0 to 3", opt_level_, 0, 3);
    flag("--fast-math", "Faster, but results differ slightly between machines", is_fast_math_);
    add_target_option("The back end");
    add_mlir_option();
    add_source_options();
    flag("--time-passes", "Report the time of each phase", result_.time_passes);
    flag("--dump-passes", "Show the graph after each pass", result_.dump_passes);
    if (result_.command == Command::kInspect) return;
    if (!is_run) flag("--profile", "Let the executable give time profiles", keeps_profile_);
    flag("--trace-alloc", "Let the executable give memory profiles", traces_alloc_);
    choice("--emit", "An executable, a library, the graph, the plan, a drawing, CUDA or MLIR",
           {"exe", "shared", "ir", "plan", "dot", "cuda", "mlir"},
           [this](size_t index) { result_.emit = static_cast<Emit>(index + 1); });
    value("-o,--output", "FILE",
          is_run ? "Where to write that, or the profile" : "Where to write that", result_.output);
  }

  void add_shape_option() {
    repeated("--shape", "NAME=EXTENTS", "Fixes an input's shape, as in x=1,64", shapes_);
  }

  CLI::Option* add_json_option() { return flag("--json", "Print JSON", result_.json); }

  void add_run_options() {
    group_ = "Run options";
    add_input_option();
    value("--save", "FILE", "Write the results as npy, npz, safetensors or CSV", result_.save);
    CLI::Option* json = add_json_option();
    CLI::Option* hash = flag("--hash", "Print only the SHA-256 of the results", result_.hash);
    count("--threads", "The most threads to use", threads_, 1, threads::kMaxThreads);
    CLI::Option* benchmark = flag("--benchmark", "Time the model", result_.benchmark);
    hash->excludes(json)->excludes(benchmark);
    constexpr int kMostRuns = 100'000'000;
    run_counts_ = {count("--warmup", "Untimed runs first (10)", result_.warmup, 0, kMostRuns),
                   count("--iterations", "Timed runs (100)", result_.iterations, 1, kMostRuns)};
    add_profile_options();
  }

  void add_profile_options() {
    group_ = "Profile options";
    ProfileArguments& profile = result_.profile;
    choice("--profile", "A table (the default), a Chrome trace or an SVG", views_,
           [&profile](size_t index) { profile.view = static_cast<ProfileView>(index + 1); });
    if (app_.get_option_no_throw("--output") == nullptr) {
      value("-o,--output", "FILE", "Where to write that", result_.output);
    }
    value("--profile-output", "FILE", "Write the times as JSON", profile.json_file);
    value("--memory-profile", "FILE", "Write the buffers and the peak as JSON",
          profile.memory_file);
    value("--report", "FILE", "Write an HTML page of time and memory", profile.page_file);
  }

  void add_verify_options() {
    mode_ = CompileOptions::release();
    add_target_option("A back end to compare with the CPU");
    add_mlir_option();
    add_source_options();
    add_input_option();
    add_json_option();
    value("--record", "FILE", "Write the hashes, for another machine", result_.record);
    value("--against", "FILE", "Compare with another machine's record", result_.against);
  }

  Arguments parse(List<const char*> words) {
    try {
      std::vector<std::string> reversed(words.rbegin(), words.rend());
      // In a run, a bare --profile must not take MODEL for its value.
      for (size_t i = 0; result_.command == Command::kRun && i < reversed.size(); ++i) {
        const bool has_view = i > 0 && std::ranges::count(views_, reversed[i - 1]) != 0;
        if (reversed[i] == "--profile" && !has_view) reversed[i] = "--profile=time";
      }
      for (const std::string& word : reversed) {
        if (result_.command == Command::kRun || !word.starts_with("--profile=")) continue;
        throw UsageError(cat(word, " is for a run; a build takes --profile with no value"));
      }
      app_.parse(std::move(reversed));
    } catch (const CLI::CallForHelp&) {
      return {.command = Command::kShowText, .text = app_.help()};
    } catch (const CLI::ParseError& error) {
      throw UsageError(error.what());
    }
    if (shows_version_) return {.command = Command::kShowText, .text = version_};

    if (is_fast_math_ || mlir_opt_ >= 0) mode_.opt_level = CompileOptions::release().opt_level;
    if (is_debug_) mode_ = CompileOptions::debug();
    if (is_release_) mode_ = CompileOptions::release();
    if (is_release_safe_) mode_ = CompileOptions::release_safe();
    if (opt_level_ >= 0) mode_.opt_level = opt_level_;
    mode_.threads = threads_;
    // A model that is compiled for this run can give any profile.
    mode_.profile = keeps_profile_ || result_.command == Command::kRun;
    mode_.trace_alloc = traces_alloc_ || result_.command == Command::kRun;
    for (const CLI::Option* runs : run_counts_) result_.chooses_runs |= runs->count() != 0;
    mode_.fast_math = is_fast_math_;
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
    result_.model_options.compile = mode_;
    result_.chooses_optimization = is_debug_ || is_release_ || is_release_safe_ || opt_level_ >= 0;
    for (const std::string& text : shapes_) {
      result_.model_options.shapes.push_back(parse_shape(text));
    }
    return result_;
  }

 private:
  const std::vector<std::string> views_ = {"time", "trace", "flamegraph"};
  using Callback = std::function<void(const std::string&)>;

  void add_target_option(const char* help) {
    choice("--target", help, {"cpu", "cuda"},
           [this](size_t index) { device_ = static_cast<Device>(index); });
  }

  void add_mlir_option() {
    count("--mlir-opt", "Compile the fused loops with MLIR at this level, 0 to 3", mlir_opt_, 0, 3);
  }

  void add_source_options() {
    value("--func", "NAME", "The entry function", result_.model_options.entry);
    repeated("--root", "FOLDER", "Lets the program load and import from there too",
             result_.model_options.roots);
  }

  void add_input_option() {
    repeated("--input", "[NAME=]VALUE",
             "An npy, npz, safetensors, CSV or IDX file, or a literal such as [1,2]",
             result_.inputs);
    option("--csv", "[NAME:]OPTION=VALUE",
           "For a table with two meanings: header, row_labels, decimal, skip_rows, skip_empty, "
           "allow_missing or dtype",
           [this](const std::string& text) {
             result_.table_choices.push_back(parse_table_choice(text));
           })
        ->take_all();
  }

  CLI::Option* flag(const char* name, const char* help, bool& target) {
    return app_.add_flag(name, target, help)->group(group_);
  }

  CLI::Option* option(const char* name, const std::string& kind, const char* help,
                      const Callback& take) {
    return app_.add_option(name)->description(help)->type_name(kind)->group(group_)->each(take);
  }

  void value(const char* name, const char* kind, const char* help, std::string& target) {
    option(name, kind, help, [name, &target](const std::string& text) {
      if (text.empty()) throw UsageError(cat(name, " needs a value"));
      target = text;
    });
  }

  void repeated(const char* name, const char* kind, const char* help,
                std::vector<std::string>& target) {
    option(name, kind, help, [&target](const std::string& text) {
      target.push_back(text);
    })->take_all();
  }

  CLI::Option* count(const char* name, const char* help, int& target, int least, int most) {
    return option(name, "N", help, [=, &target](const std::string& text) {
      target = static_cast<int>(parse_count(name, text, least, most));
    });
  }

  void choice(const char* name, const char* help, const std::vector<std::string>& choices,
              const std::function<void(size_t)>& take) {
    std::string listed;
    for (const std::string& known : choices) listed += cat(listed.empty() ? "" : "|", known);
    option(name, listed, help, [=](const std::string& text) {
      const auto found = std::ranges::find(choices, text);
      if (found == choices.end()) throw UsageError(cat(name, " takes ", listed, ", not ", text));
      take(found - choices.begin());
    });
  }

  CLI::App app_;
  std::string group_ = "Options";
  std::string version_ = version_text();
  Arguments result_;
  CompileOptions mode_;
  bool shows_version_ = false;
  bool is_debug_ = false;
  bool is_release_ = false;
  bool is_release_safe_ = false;
  bool keeps_profile_ = false;
  bool traces_alloc_ = false;
  std::vector<const CLI::Option*> run_counts_;
  bool is_fast_math_ = false;
  std::optional<Device> device_;
  int opt_level_ = -1;
  int mlir_opt_ = -1;
  int threads_ = 0;
  std::vector<std::string> shapes_;
};

void check_run_options(const Arguments& arguments) {
  if (arguments.command != Command::kRun) return;
  const ProfileArguments& profile = arguments.profile;
  if (arguments.chooses_runs && !arguments.benchmark && !profile.wants_times()) {
    throw UsageError("--warmup or --iterations requires --benchmark or a time profile");
  }
  if (arguments.emits_text()) {
    if (profile.is_any()) throw UsageError("--emit does not run the model, so there is no profile");
    return;
  }
  if (!arguments.output.empty() && profile.view == ProfileView::kNone) {
    throw UsageError("in a run, --output is where --profile writes; --save writes the results");
  }
  if (profile.view > ProfileView::kTime && arguments.output.empty() &&
      !arguments.prints_profile()) {
    throw UsageError("the profile and the results cannot share standard output: add --output=FILE");
  }
  auto files = profile_files(arguments);
  files.emplace_back("--save", arguments.save);
  for (size_t i = 0; i < files.size(); ++i) {
    for (const auto& [option, path] : std::span(files).first(i)) {
      if (path != files[i].second && !io::is_same_file(path, files[i].second)) continue;
      throw UsageError(cat(option, " and ", files[i].first, " name the same file"));
    }
  }
}

void check_consistent(const Arguments& arguments) {
  if (arguments.command == Command::kShowText || arguments.command == Command::kInfo) return;
  if (arguments.model.empty()) throw UsageError("a MODEL is required");
  if (io::is_same_file(arguments.record, arguments.against)) {
    throw UsageError("--record would replace the file that --against names");
  }
  const bool emits_text = arguments.emits_text();
  if (arguments.command != Command::kBuild && !emits_text &&
      (arguments.emit != Emit::kDefault ||
       (!arguments.output.empty() && arguments.profile.view == ProfileView::kNone))) {
    throw UsageError(
        "only `mindc build` writes an executable or a library; --save writes a run's results");
  }
  if (emits_text &&
      (arguments.json || arguments.hash || arguments.benchmark || !arguments.save.empty())) {
    throw UsageError("--emit does not run the model, so there are no results to report");
  }
}

}  // namespace

Arguments parse_mindc_arguments(int argc, const char* const* argv) {
  if (argc < 2) throw UsageError("a command or a MODEL is required");
  const std::string first = argv[1];
  if (first == "help" || first == "--help" || first == "-h") {
    return {.command = Command::kShowText, .text = overview()};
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
    chosen.command == Command::kVerify ? parser.add_verify_options() : parser.add_build_options();
    parser.add_shape_option();
  }
  if (chosen.command == Command::kRun) parser.add_run_options();
  Arguments arguments = parser.parse(std::span(argv + (is_named ? 2 : 1), argv + argc));
  check_consistent(arguments);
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
