#include "engines/session.h"

#include <algorithm>

#include "base/units.h"

namespace mind::engines {
namespace {

constexpr int64_t kMostPreparedBytes = int64_t{2} << 30;

std::vector<TensorType> types_of(List<Tensor> tensors) {
  std::vector<TensorType> types;
  for (const Tensor& tensor : tensors) types.push_back(tensor.type());
  return types;
}

size_t axis_named(const OpenAxes& axes, std::string_view name) {
  const auto found = std::ranges::find(axes.names, name);
  if (found != axes.names.end()) return found - axes.names.begin();
  std::string names;
  for (const std::string& each : axes.names)
    names += cat(names.empty() ? "its open axes are " : ", ", each);
  throw_error(Code::kBadInput,
              name.empty() ? "the model has no open axis for blocks"
                           : cat("the model has no open axis named ", quote(name)),
              names);
}

}  // namespace

void Session::Store::resize(const TensorType& type, Device device) {
  const int64_t bytes = element_count(type.shape) * size_of(type.dtype);
  if (memory.data() == nullptr || bytes > memory.bytes) {
    // What has grown once will grow again.
    const int64_t room = memory.data() == nullptr ? bytes : bytes + bytes / 4;
    value = {};
    memory = {};
    memory = back_end(device).allocate(room);
  }
  value = {type, device == Device::kCpu ? memory.memory : nullptr};
}

void Session::Store::assign(const Tensor& tensor, Device device) {
  resize(tensor.type(), device);
  back_end(device).upload(memory.data(), tensor.data(), tensor.byte_count());
}

Tensor Session::Store::copy() const {
  const Tensor tensor(value.type());
  back_end(memory.device).download(tensor.data(), memory.data(), tensor.byte_count());
  return tensor;
}

Session::Session(const Model& model, int threads, Poll poll)
    : model_(on_threads(model, threads)),
      exposed_(model_.with_state_exposed()),
      poll_(std::move(poll)),
      states_(model.states().size()) {
  with_states(model_.placeholders());
}

void Session::restart(State& state) {
  const TensorType& type = state.initial_type;
  if (state.initial) {
    state.now.assign({type, state.initial->storage()}, device());
  } else if (device() != Device::kCpu) {
    state.now.assign(Tensor::filled(type.shape, Scalar::of(type.dtype, 0)), device());
  } else {
    state.now.resize(type, device());
    std::fill_n(state.now.memory.data(), type.byte_count(), std::byte{0});
  }
  state.is_initial = true;
}

// A state that no call has changed takes its open extents from these arguments.
std::vector<Tensor> Session::with_states(List<Tensor> arguments) {
  check_arguments(model_.inputs(), arguments);
  std::vector<Tensor> all(arguments.begin(), arguments.end());
  const std::vector<TensorType> types =
      initial_types(model_.states(), model_.inputs(), types_of(arguments));
  for (size_t i = 0; i < states_.size(); ++i) {
    State& state = states_[i];
    if (state.is_initial &&
        (state.now.memory.data() == nullptr || state.initial_type != types[i])) {
      if (const auto& initial = model_.states()[i].initial) state.initial = initial->tensor();
      state.initial_type = types[i];
      restart(state);
    }
    all.push_back(state.now.value);
  }
  return all;
}

std::unique_ptr<Session::Shapes> Session::make_shapes(
    List<Tensor> all, const std::shared_ptr<WorkingMemory>& memory) const {
  auto specialization = exposed_.specialize(all);
  specialization->executable->expect_fixed_shapes("a call into memory that is ready beforehand");
  Runner runner(specialization->executable,
                memory != nullptr ? Runner::Memory::kOwn : Runner::Memory::kShared, memory);
  runner.on_poll = poll_;
  runner.on_print = on_print;
  return std::make_unique<Shapes>(Shapes{std::move(specialization), std::move(runner)});
}

void Session::prepare(List<Tensor> examples, std::string_view block_axis) {
  const OpenAxes& axes = model_.open_axes();
  check_arguments(model_.inputs(), examples);
  std::vector<Dim> extents;
  extents.reserve(axes.names.size());
  for (const auto& [input, axis] : axes.first_places)
    extents.push_back(examples[input].shape()[axis]);
  const bool has_blocks = !block_axis.empty();
  const size_t block = has_blocks ? axis_named(axes, block_axis) : 0;
  const auto memory = std::make_shared<WorkingMemory>();
  std::vector<std::unique_ptr<Shapes>> prepared;
  const int64_t count = has_blocks ? int64_t{extents[block]} : 1;
  if (count < 1)
    fail(Code::kInvalidArgument, "the largest block is ", count, ", but must be at least 1");
  while (std::ssize(prepared) < count) {
    if (has_blocks) extents[block] = count - std::ssize(prepared);
    const std::vector<Tensor> all = with_states(
        has_blocks ? axes.placeholders(extents) : std::vector(examples.begin(), examples.end()));
    Shapes& shapes = *prepared.emplace_back(make_shapes(all, memory));
    const Executable& executable = shapes.runner.executable();
    for (size_t i = 0; i < states_.size(); ++i) {
      const TensorType& next = executable.output_types()[i];
      if (next == states_[i].now.value.type()) continue;
      fail(Code::kBadInput, "the state ", model_.states()[i].input.name, " goes from ",
           states_[i].now.value.type(), " to ", next, ", so its calls cannot be prepared");
    }
    if (prepared.size() == 3 && executable.memory_bytes() > kMostPreparedBytes / count) {
      fail(Code::kLimit, "preparing ", count, " sizes of block would take over ",
           format_bytes(kMostPreparedBytes));
    }
    shapes.runner.promote();
  }
  // A later one may have moved the memory that they share.
  for (const auto& shapes : prepared) shapes->runner.promote();
  prepared_ = std::move(prepared);
  block_place_ = has_blocks ? std::optional(axes.first_places[block]) : std::nullopt;
  selected_ = prepared_[0].get();
  inputs_.reserve(executable().input_types().size());
  outputs_.reserve(executable().output_types().size());
}

void Session::prepare_blocks(int64_t most, std::string_view block_axis) {
  const OpenAxes& axes = model_.open_axes();
  if (block_axis.empty() && !axes.names.empty()) block_axis = axes.names.back();
  std::vector<Dim> extents(axes.names.size(), 1);
  extents[axis_named(axes, block_axis)] = std::max<int64_t>(most, 0);
  prepare(axes.placeholders(extents), block_axis);
}

int64_t Session::most_output_bytes(size_t index) const {
  int64_t most = 0;
  for (const auto& shapes : prepared_) {
    most = std::max<int64_t>(
        most, shapes->runner.executable().output_types()[states_.size() + index].byte_count());
  }
  return most;
}

Session::Shapes* Session::find_prepared(List<Tensor> arguments) {
  if (prepared_.empty() || arguments.size() != model_.inputs().size()) return nullptr;
  int64_t index = 0;
  if (block_place_) {
    const Shape& shape = arguments[block_place_->first].shape();
    index = block_place_->second < shape.size()
                ? std::ssize(prepared_) - shape[block_place_->second].word()
                : -1;
  }
  if (index < 0 || index >= std::ssize(prepared_)) return nullptr;
  const std::vector<TensorType>& types = prepared_[index]->runner.executable().input_types();
  for (size_t i = 0; i < types.size(); ++i) {
    const Tensor& given =
        i < arguments.size() ? arguments[i] : states_[i - arguments.size()].now.value;
    if (given.type() != types[i] || exposed_.inputs()[i].decides_shapes) return nullptr;
  }
  return prepared_[index].get();
}

std::span<const TensorType> Session::select(List<Tensor> arguments) {
  Shapes* found = find_prepared(arguments);
  if (found == nullptr) {
    const std::vector<Tensor> all = with_states(arguments);
    if (latest_ == nullptr || latest_->specialization != exposed_.specialize(all)) {
      selected_ = nullptr;
      latest_ = make_shapes(all, nullptr);
    }
    found = latest_.get();
  }
  selected_ = found;
  return std::span(executable().output_types()).subspan(states_.size());
}

std::span<const TensorType> Session::select_block(int64_t extent) {
  if (!block_place_ || extent < 1 || extent > std::ssize(prepared_)) {
    fail(Code::kBadInput, "a block of ", extent, " has not been prepared",
         block_place_ ? cat(": the sizes are from 1 to ", prepared_.size()) : "");
  }
  selected_ = prepared_[prepared_.size() - extent].get();
  return std::span(executable().output_types()).subspan(states_.size());
}

void Session::expect_whole() const {
  if (!is_damaged_) return;
  throw_error(Code::kBadInput, "an earlier call failed while it was changing the state",
              "reset the session");
}

void Session::run_with_state(List<const void*> inputs, List<void*> outputs) {
  expect_whole();
  Runner& runner = selected_->runner;
  const Executable& executable = runner.executable();
  const auto is_in_place = [&](size_t state) {
    return executable.in_place().size() == states_.size() ||
           std::ranges::count(executable.in_place(), state, &plan::InPlace::output) != 0;
  };
  inputs_.assign(inputs.begin(), inputs.end());
  outputs_.clear();
  for (size_t i = 0; i < states_.size(); ++i) {
    State& state = states_[i];
    MIND_CHECK(is_identical(state.now.value.type(), executable.input_types()[inputs_.size()]));
    if (!is_in_place(i)) state.next.resize(executable.output_types()[i], device());
    inputs_.push_back(state.now.memory.data());
    outputs_.push_back((is_in_place(i) ? state.now : state.next).memory.data());
  }
  outputs_.insert(outputs_.end(), outputs.begin(), outputs.end());
  if (device() != Device::kCpu) {
    devices_.assign(inputs_.size() + outputs_.size(), Device::kCpu);
    std::fill_n(&devices_[inputs.size()], 2 * states_.size(), device());
  }
  const int64_t unfinished = runner.unfinished_updates();
  try {
    runner.run_operands({inputs_, outputs_, devices_});
  } catch (const Error&) {
    is_damaged_ = runner.unfinished_updates() != unfinished;
    throw;
  }
  for (size_t i = 0; i < states_.size(); ++i) {
    states_[i].is_initial = false;
    if (!is_in_place(i)) std::swap(states_[i].now, states_[i].next);
  }
}

bool Session::depends_on_data(List<Tensor> all) const {
  try {
    return exposed_.specialize(all)->executable->segments() != nullptr;
  } catch (const Error& error) {
    // Staging asked for the elements of state that is on a device.
    if (error.code != Code::kNotConstant || device() == Device::kCpu) throw;
    return true;
  }
}

std::vector<NamedTensor> Session::run(List<Tensor> arguments) {
  expect_whole();
  std::vector<NamedTensor> results;
  if (find_prepared(arguments) == nullptr) {
    std::vector<Tensor> all = with_states(arguments);
    if (depends_on_data(all)) {
      for (size_t i = 0; i < states_.size() && device() != Device::kCpu; ++i)
        all[arguments.size() + i] = states_[i].now.copy();
      results = exposed_.run(all, {on_print, poll_});
      for (size_t i = 0; i < states_.size(); ++i)
        set_state(model_.states()[i].input.name, results[i].tensor);
      return {results.begin() + std::ssize(states_), results.end()};
    }
  }
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  for (const Tensor& argument : arguments) inputs.push_back(argument.data());
  for (const TensorType& type : select(arguments)) {
    results.push_back({output_names()[results.size()], Tensor(type)});
    outputs.push_back(results.back().tensor.data());
  }
  run(inputs, outputs);
  return results;
}

void Session::reset() {
  for (State& state : states_) restart(state);
  is_damaged_ = false;
}

std::vector<NamedTensor> Session::state() const {
  expect_whole();
  std::vector<NamedTensor> copies;
  copies.reserve(states_.size());
  for (const State& state : states_)
    copies.push_back({model_.states()[copies.size()].input.name, state.now.copy()});
  return copies;
}

void Session::set_state(std::string_view name, const Tensor& value) {
  const std::span<const StateSpec> specs = model_.states();
  const auto spec = std::ranges::find(
      specs, name, [](const StateSpec& each) { return std::string_view(each.input.name); });
  if (spec == specs.end()) fail(Code::kBadInput, "the model has no state named ", quote(name));
  check_arguments({spec->input}, {value});
  State& state = states_[spec - specs.begin()];
  state.now.assign(value, device());
  state.is_initial = false;
}

}  // namespace mind::engines
