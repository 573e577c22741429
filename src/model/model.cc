#include "model/model.h"

#include <algorithm>

#include "base/float_mode.h"
#include "io/elements.h"
#include "ir/printer.h"
#include "model/model_state.h"
#include "model/signature.h"

namespace mind {
namespace {

constexpr size_t kMostSpecializations = 64;

std::vector<int64_t> cache_key(const std::vector<InputSpec>& inputs, List<Tensor> arguments) {
  std::vector<int64_t> key;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& argument = arguments[i];
    key.insert(key.end(), argument.shape().begin(), argument.shape().end());
    if (!inputs[i].decides_shapes) continue;
    if (argument.data() == nullptr && argument.count() != 0) {
      fail(Code::kBadInput, "the value of input ", inputs[i].name,
           " decides the model's shapes, so it must be given");
    }
    for (int64_t j = 0; j < argument.count(); ++j) {
      key.push_back(static_cast<int64_t>(argument.at(j).bits));
    }
  }
  return key;
}

}  // namespace

Model::Model(const Origin& origin, std::shared_ptr<const Source> source,
             const CompileOptions& options)
    : state_(std::make_shared<State>()) {
  state_->origin = origin;
  state_->inputs = source->inputs();
  state_->source = std::move(source);
  state_->options = options;
}

Model Model::open(const Origin& origin, const std::string& shown_folder,
                  const ModelOptions& options) {
  Model model(origin, open_source(origin, shown_folder, options.compile.device), options.compile);
  model.state_->shown_folder = shown_folder;
  origin.files->finish_opening();
  std::vector<std::string> named;
  for (const InputSpec& input : model.optional_inputs()) {
    const auto is_for_it = [&](const auto& fixed) { return fixed.first == input.name; };
    if (std::ranges::any_of(options.shapes, is_for_it)) named.push_back(input.name);
  }
  model = model.with_inputs(named);
  for (const auto& [name, shape] : options.shapes) fix_shape(model.state_->inputs, name, shape);
  return model;
}

Model Model::load(const std::string& path, const ModelOptions& options, PassLog* log) {
  const std::string folder = io::folder_of(path);
  const std::string name = path.substr(folder.size());
  const auto files = std::make_shared<ProjectFiles>(folder, options.roots);
  const auto main = timed(log, "read", [&] { return files->read_main(name); });
  const Origin origin{language_of(name, main->bytes()), name, options.entry, files};
  return timed(log, "parse and check", [&] { return open(origin, folder, options); });
}

Model Model::from_text(std::string text, const ModelOptions& options, const std::string& name) {
  const Origin origin{"mind", name, options.entry,
                      std::make_shared<ProjectFiles>("", options.roots)};
  origin.files->add_main(name, io::own(std::move(text)));
  return open(origin, "", options);
}

Model Model::from_onnx(io::FileBytes contents, const ModelOptions& options) {
  const Origin origin{"onnx", "<bytes>", options.entry, std::make_shared<ProjectFiles>()};
  origin.files->add_main(origin.path, std::move(contents));
  return open(origin, "", options);
}

Model Model::from_program(Program program, const std::vector<std::string>& input_names,
                          const CompileOptions& options) {
  return {{"graph"}, staged_source(std::move(program), input_names), options};
}

const std::vector<InputSpec>& Model::inputs() const { return state_->inputs; }
const CompileOptions& Model::options() const { return state_->options; }

std::vector<InputSpec> Model::optional_inputs() const { return state_->source->optional_inputs(); }
std::optional<Outline> Model::outline() const { return state_->source->outline(); }
int Model::numerics_version() const { return state_->origin.numerics_version; }

Model Model::with_inputs(const std::vector<std::string>& names) const {
  if (names.empty()) return *this;
  Origin origin = state_->origin;
  origin.given_inputs.insert(origin.given_inputs.end(), names.begin(), names.end());
  Model model(origin, open_source(origin, state_->shown_folder, options().device), options());
  model.state_->shown_folder = state_->shown_folder;
  for (size_t i = 0; i < inputs().size(); ++i) model.state_->inputs.at(i).shape = inputs()[i].shape;
  return model;
}

std::vector<std::string> Model::output_names() const {
  const std::optional<Outline> stated = outline();
  if (!stated) return stage(placeholders()).output_names;
  std::vector<std::string> names;
  names.reserve(stated->outputs.size());
  for (const Outline::Output& output : stated->outputs) names.push_back(output.name);
  return names;
}

bool Model::has_fixed_shapes() const {
  return std::all_of(inputs().begin(), inputs().end(), [](const InputSpec& input) {
    return !input.decides_shapes && std::all_of(input.shape.begin(), input.shape.end(),
                                                [](const Dimension& d) { return d.is_fixed(); });
  });
}

Model Model::with_options(const CompileOptions& options) const {
  Model model(state_->origin, state_->source, options);
  model.state_->shown_folder = state_->shown_folder;
  model.state_->inputs = state_->inputs;
  return model;
}

std::vector<Tensor> Model::placeholders(int64_t open_extent) const {
  std::vector<Tensor> tensors;
  tensors.reserve(inputs().size());
  for (const InputSpec& input : inputs()) {
    TensorType type{input.dtype};
    for (const Dimension& dimension : input.shape) {
      type.shape.push_back(dimension.is_fixed() ? dimension.extent : open_extent);
    }
    tensors.emplace_back(type, nullptr);
  }
  return tensors;
}

Program Model::stage(List<Tensor> arguments) const {
  check_arguments(inputs(), arguments);
  cache_key(inputs(), arguments);
  const DefaultFloatMode float_mode;
  return state_->source->stage(arguments);
}

std::shared_ptr<const Specialization> Model::specialize(List<Tensor> arguments,
                                                        PassLog* log) const {
  check_arguments(inputs(), arguments);
  std::vector<int64_t> key = cache_key(inputs(), arguments);
  std::vector<State::Entry>& cache = state_->cache;
  const auto find_cached = [&]() -> std::shared_ptr<const Specialization> {
    const auto entry = std::find_if(cache.begin(), cache.end(),
                                    [&](const State::Entry& other) { return other.key == key; });
    if (entry == cache.end()) return nullptr;
    std::rotate(cache.begin(), entry, entry + 1);
    return cache[0].specialization;
  };
  {
    const std::lock_guard lock(state_->mutex);
    if (auto cached = find_cached()) return cached;
  }

  // Compiled with no lock held, so that calls with other shapes go on meanwhile.
  Program program = timed(log, "stage", [&] {
    const DefaultFloatMode float_mode;
    return state_->source->stage(arguments);
  });
  if (log != nullptr && log->keep_graphs) log->entries.back().graph = cat(*program.graph);
  auto compiled = std::make_shared<const Specialization>(
      Specialization{std::make_shared<Executable>(std::move(program.graph), options(), log),
                     std::move(program.output_names)});

  const std::lock_guard lock(state_->mutex);
  if (auto cached = find_cached()) return cached;
  if (cache.size() == kMostSpecializations) cache.pop_back();
  cache.insert(cache.begin(), {std::move(key), compiled});
  return compiled;
}

size_t Model::cache_size() const {
  const std::lock_guard lock(state_->mutex);
  return state_->cache.size();
}

std::vector<NamedTensor> Model::run(List<Tensor> arguments) const {
  const auto specialization = specialize(arguments);
  const auto swap_idle_runner = [&](std::unique_ptr<Runner> runner) {
    const std::lock_guard lock(state_->mutex);
    return std::exchange(state_->idle_runner, std::move(runner));
  };
  std::unique_ptr<Runner> runner = swap_idle_runner(nullptr);
  if (runner == nullptr || &runner->executable() != specialization->executable.get()) {
    runner.reset();
    runner = std::make_unique<Runner>(specialization->executable);
  }
  const std::vector<Tensor> tensors = runner->run(arguments);
  swap_idle_runner(std::move(runner));

  std::vector<NamedTensor> results;
  results.reserve(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    results.push_back({specialization->output_names[i], tensors[i]});
  }
  return results;
}

}  // namespace mind
