#include "engines/extreme_engine.h"

#include <algorithm>
#include <cstring>

namespace mind::engines {
namespace {

std::vector<Tensor> fixed_arguments(const Model& model, List<Tensor> examples) {
  for (const InputSpec& input : model.inputs()) {
    if (!input.decides_shapes) continue;
    throw_error(Code::kBadInput,
                cat("the value of input ", input.name, " decides shapes, so they cannot be fixed"),
                "use another engine");
  }
  std::vector<Tensor> arguments(examples.begin(), examples.end());
  if (examples.empty()) arguments = model.placeholders();
  restore_batch_axis(model, arguments);
  return arguments;
}

size_t index_named(const std::vector<NamedTensor>& list, std::string_view name,
                   std::string_view role) {
  std::string names;
  for (size_t i = 0; i < list.size(); ++i) {
    if (list[i].name == name) return i;
    names += cat(i == 0 ? "" : ", ", list[i].name);
  }
  throw_error(Code::kBadInput, cat("the model has no ", role, " named ", quote(name)),
              cat("its ", role, "s are ", names.empty() ? "none" : names));
}

uintptr_t address_of(const void* data) { return reinterpret_cast<uintptr_t>(data); }

[[noreturn]] void fail_alignment(const NamedTensor& tensor) {
  fail(Code::kBadInput, "the address of ", tensor.name, " is not aligned for ",
       tensor.tensor.dtype());
}

[[noreturn]] void fail_size(const NamedTensor& tensor, int64_t bytes) {
  fail(Code::kBadInput, tensor.name, " is ", tensor.tensor.type(), " and takes ",
       tensor.tensor.byte_count(), " bytes, not ", bytes);
}

}  // namespace

ExtremeEngine::ExtremeEngine(const Model& model, List<Tensor> examples, int threads, Poll poll,
                             std::string_view block_axis,
                             std::function<void(std::string_view)> on_print)
    : session_(model, threads, std::move(poll)) {
  const std::vector<Tensor> arguments = fixed_arguments(model, examples);
  session_.on_print = std::move(on_print);
  session_.prepare(arguments, block_axis);
  for (size_t i = 0; i < arguments.size(); ++i) {
    input_buffers_.push_back(
        add_buffer(inputs_, model.inputs()[i].name, arguments[i], arguments[i].byte_count()));
  }
  for (const TensorType& type : session_.select(arguments)) {
    const size_t i = outputs_.size();
    output_buffers_.push_back(add_buffer(outputs_, session_.output_names()[i], {type, nullptr},
                                         session_.most_output_bytes(i)));
  }
  sources_.resize(inputs_.size());
  only_input_.resize(inputs_.size());
  targets_.resize(outputs_.size());
  only_output_.resize(outputs_.size());
  warm_up();
}

ExtremeEngine::Buffer ExtremeEngine::add_buffer(std::vector<NamedTensor>& list,
                                                const std::string& name, const Tensor& example,
                                                int64_t room) {
  const Tensor own(example.type(), Tensor({DType::kU8, {room}}).storage());
  if (example.data() != nullptr) {
    std::memcpy(own.data(), example.data(), own.byte_count());
  } else {
    std::memset(own.data(), 0, room);
  }
  list.push_back({name, own});
  return {own.data(), own.byte_count(), static_cast<uintptr_t>(size_of(own.dtype()) - 1)};
}

// Takes the page faults now. A program that could print, or never end, on made-up inputs is spared.
void ExtremeEngine::warm_up() {
  const bool is_safe =
      std::ranges::none_of(session_.executable().plan().steps, [](const plan::Step& step) {
        return std::holds_alternative<plan::Print>(step.action) ||
               std::holds_alternative<plan::LoopNext>(step.action);
      });
  try {
    if (is_safe) run();
  } catch (const Error& error) {
    if (error.code != Code::kAssertionFailed && error.code != Code::kIndexOutOfBounds) throw;
  }
  session_.reset();
}

void ExtremeEngine::set_block(int64_t extent) {
  if (!links_.empty())
    fail(Code::kBadInput, "an engine that carries outputs keeps one size of block");
  const std::span<const TensorType> output_types = session_.select_block(extent);
  const auto resize = [](NamedTensor& named, Buffer& buffer, const TensorType& type) {
    named.tensor = {type, named.tensor.storage()};
    buffer.bytes = type.byte_count();
  };
  for (size_t i = 0; i < inputs_.size(); ++i)
    resize(inputs_[i], input_buffers_[i], session_.executable().input_types()[i]);
  for (size_t i = 0; i < outputs_.size(); ++i)
    resize(outputs_[i], output_buffers_[i], output_types[i]);
  latest_infer_.reset();
}

void ExtremeEngine::carry(std::string_view input, std::string_view output) {
  const size_t to = index_named(inputs_, input, "input");
  const size_t from = index_named(outputs_, output, "output");
  const Tensor& state = inputs_[to].tensor;
  if (state.type() != outputs_[from].tensor.type()) {
    fail(Code::kBadInput, "output ", output, " is ", outputs_[from].tensor.type(),
         ", so it cannot be carried to input ", input, ", which is ", state.type());
  }
  if (is_carried(to)) fail(Code::kBadInput, "input ", input, " is carried already");
  links_.push_back({to, from, small_copy(state.type(), state.data())});
  only_input_[to] = nullptr;
  latest_infer_.reset();
  while (is_carried(first_free_input_)) ++first_free_input_;
}

bool ExtremeEngine::is_carried(size_t input) const {
  return std::ranges::count(links_, input, &Link::input) != 0;
}

void ExtremeEngine::reset() {
  session_.reset();
  for (const Link& link : links_) {
    const Buffer& state = input_buffers_[link.input];
    std::memcpy(state.own, link.initial.data(), state.bytes);
  }
}

inline bool ExtremeEngine::overlaps_input(const void* output, int64_t bytes) const {
  for (size_t i = 0; i < sources_.size(); ++i) {
    const uintptr_t input = address_of(sources_[i]);
    if (address_of(output) < input + input_buffers_[i].bytes &&
        input < address_of(output) + bytes) {
      return true;
    }
  }
  return false;
}

inline void ExtremeEngine::carry_states() {
  for (const Link& link : links_) {
    const Buffer& state = input_buffers_[link.input];
    std::memmove(state.own, targets_[link.output], state.bytes);
  }
}

void ExtremeEngine::run(const void* const* inputs, void* const* outputs) {
  latest_infer_.reset();
  for (size_t i = 0; i < sources_.size(); ++i) {
    const Buffer& buffer = input_buffers_[i];
    const void* const given = inputs != nullptr ? inputs[i] : nullptr;
    if ((address_of(given) & buffer.misaligned_bits) != 0) fail_alignment(inputs_[i]);
    sources_[i] = given != nullptr ? given : buffer.own;
  }
  bool is_diverted = false;
  for (size_t i = 0; i < targets_.size(); ++i) {
    const Buffer& buffer = output_buffers_[i];
    void* const given = outputs != nullptr ? outputs[i] : nullptr;
    targets_[i] = buffer.own;
    if (given == nullptr) continue;
    if ((address_of(given) & buffer.misaligned_bits) != 0) fail_alignment(outputs_[i]);
    if (overlaps_input(given, buffer.bytes)) {
      is_diverted = true;
    } else {
      targets_[i] = given;
    }
  }

  session_.run(sources_, targets_);
  carry_states();
  for (size_t i = 0; is_diverted && i < targets_.size(); ++i) {
    if (outputs[i] != nullptr) std::memmove(outputs[i], targets_[i], output_buffers_[i].bytes);
  }
}

void ExtremeEngine::infer(const void* input, int64_t input_bytes, void* output,
                          int64_t output_bytes) {
  const Addresses addresses = {input, input_bytes, output, output_bytes};
  if (latest_infer_ != addresses) return check_and_infer(addresses);
  session_.run(sources_, targets_);
  carry_states();
}

[[gnu::noinline]] void ExtremeEngine::check_and_infer(const Addresses& addresses) {
  const auto [input, input_bytes, output, output_bytes] = addresses;
  const size_t free = first_free_input_;
  if (free == sources_.size() || targets_.empty()) {
    fail(Code::kBadInput, "infer needs a model with an input that is not carried, and an output");
  }
  if (input_bytes != input_buffers_[free].bytes) fail_size(inputs_[free], input_bytes);
  if (output_bytes != output_buffers_[0].bytes) fail_size(outputs_[0], output_bytes);
  only_input_[free] = input;
  only_output_[0] = output;
  run(only_input_.data(), only_output_.data());
  if (output == nullptr || targets_[0] == output) latest_infer_ = addresses;
}

}  // namespace mind::engines
