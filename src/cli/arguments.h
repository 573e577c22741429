#pragma once

#include "cli/options.h"
#include "quantize/quantize.h"

namespace mind::cli {

enum class Command : uint8_t {
  kShowText,
  kBuild,
  kCompile,
  kRun,
  kVerify,
  kInspect,
  kQuantize,
  kInfo
};
enum class Emit : uint8_t {
  kDefault,
  kExecutable,
  kShared,
  kModel,
  kOnnx,
  kIr,
  kPlan,
  kDot,
  kCuda,
  kMlir
};
enum class ProfileView : uint8_t { kNone, kTime, kTrace, kFlameGraph };

struct ProfileArguments {
  ProfileView view = ProfileView::kNone;  // It goes to --output if that is given.
  std::string json_file;
  std::string memory_file;
  std::string page_file;

  bool wants_times() const {
    return view != ProfileView::kNone || !json_file.empty() || !page_file.empty();
  }
  bool is_any() const { return wants_times() || !memory_file.empty(); }
};

// One --csv option.
struct TableChoice {
  std::string input;  // Empty for every input.
  std::string option;
  std::string value;
};

struct Arguments {
  Command command = Command::kRun;
  std::string text;  // The help or the version, for kShowText.

  std::string model;
  ModelOptions model_options;
  bool chooses_optimization = false;  // The user gave a mode or a level.
  bool chooses_target = false;
  Emit emit = Emit::kDefault;
  bool is_for_windows = false;
  std::string output;
  bool time_passes = false;
  bool dump_passes = false;
  bool json_diagnostics = false;

  std::vector<std::string> inputs;
  std::vector<TableChoice> table_choices;
  std::string save;
  bool json = false;
  bool hash = false;
  bool benchmark = false;
  int warmup = 10;
  int iterations = 100;
  bool chooses_runs = false;  // The user gave one of those two.
  ProfileArguments profile;

  std::optional<quantize::Format> format;
  int block = 0;

  std::string record;
  std::string against;

  bool emits_text() const { return emit >= Emit::kIr; }
  bool writes_files() const { return !save.empty() || profile.is_any(); }
  // Whether a profile takes the place of the results on standard output.
  bool prints_profile() const {
    return profile.view != ProfileView::kNone && output.empty() && !json && !hash && !benchmark;
  }
};

// The files that profiles go to, each after the option that names it.
std::vector<std::pair<const char*, std::string>> profile_files(const Arguments& arguments);

// Whether it ends in .so, or in that and a version.
bool names_library(const std::string& path);

Arguments parse_mindc_arguments(int argc, const char* const* argv);

// The help describes `model`.
Arguments parse_runner_arguments(int argc, const char* const* argv, const Model& model);

}  // namespace mind::cli
