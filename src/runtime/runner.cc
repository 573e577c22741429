#include <algorithm>
#include <cstdio>
#include <utility>

#include "base/bool_bytes.h"
#include "base/float_mode.h"
#include "base/format.h"
#include "runtime/executable.h"
#include "runtime/observer.h"
#include "runtime/segments.h"
#include "threads/interrupt.h"
#include "threads/pool.h"
#include "threads/subnormals.h"

namespace mind {
namespace {

constexpr size_t kMostListedSteps = 64;
// A run in less memory may be short enough to notice a loan.
constexpr int64_t kLeastSharedBytes = 64 << 10;
// A small step takes a few milliseconds at most, so many can run between two checks.
constexpr int kSmallStepsBetweenChecks = 64;

// The two machines that the steps of a plan can run on. Both take arguments by their number.
template <bool kMayBeObserved>
struct Host {
  std::byte* const* arguments;
  std::byte* scratch;
  RunObserver* observer = nullptr;

  void begin(size_t step) const {
    if (kMayBeObserved && observer != nullptr) observer->begin_step(step);
  }
  static bool has_kernel(const plan::Action& /*action*/, const cpu::Kernel* kernel) {
    return kernel != nullptr;
  }
  void run(size_t step, const cpu::Kernel* kernel, size_t first_argument) const {
    begin(step);
    kernel->run({arguments + first_argument, scratch});
  }
  bool flag(size_t argument) const { return *arguments[argument] != std::byte{0}; }
  int64_t& number(size_t argument) const {
    return *reinterpret_cast<int64_t*>(arguments[argument]);
  }
  void increment(size_t argument) const { ++number(argument); }
  Tensor tensor(size_t argument, const TensorType& type) const {
    return {type, std::shared_ptr<std::byte>(std::shared_ptr<void>(), arguments[argument])};
  }
};

struct OnDevice {
  DeviceRunner& device;
  RunObserver* observer;

  void begin(size_t step) const {
    if (observer != nullptr) observer->begin_step(step);
  }
  static bool has_kernel(const plan::Action& action, const cpu::Kernel* /*kernel*/) {
    return is_kernel(action);
  }
  void run(size_t step, const cpu::Kernel* /*kernel*/, size_t /*first_argument*/) const {
    if (observer == nullptr) return device.launch(step);
    begin(step);
    observer->set_device_time(device.launch_and_time(step));
  }
  template <class T>
  T read(size_t argument) const {
    T value = 0;
    device.read(argument, &value, sizeof value);
    return value;
  }
  bool flag(size_t argument) const { return read<uint8_t>(argument) != 0; }
  int64_t number(size_t argument) const { return read<int64_t>(argument); }
  void increment(size_t argument) const {
    const int64_t next = number(argument) + 1;
    device.write(argument, &next, sizeof next);
  }
  Tensor tensor(size_t argument, const TensorType& type) const {
    Tensor copy(type);
    device.read(argument, copy.data(), copy.byte_count());
    return copy;
  }
};

// An input that no step reads may be given any address.
bool reads_input(const plan::Plan& plan, uint32_t index) {
  return std::ranges::any_of(plan.arguments, [&](const plan::Argument& argument) {
    const plan::Buffer& buffer = plan.buffers[argument.buffer];
    return buffer.kind == plan::Buffer::Kind::kInput && buffer.index == index;
  });
}

// Gives `run` this thread's observer, or null.
void observe_run(const std::shared_ptr<const Executable>& executable, const KernelTable& kernels,
                 FunctionRef<void(RunObserver*)> run) {
  // A run that `on_print` or `on_poll` starts is not followed.
  const ObserverScope scope(nullptr);
  RunObserver* const observer = scope.outer();
  if (observer == nullptr) return run(nullptr);
  observer->begin_run(executable, kernels);
  try {
    run(observer);
  } catch (...) {
    observer->end_run();
    throw;
  }
  observer->end_run();
}

}  // namespace

Runner::Runner(std::shared_ptr<const Executable> executable, Memory memory,
               std::shared_ptr<WorkingMemory> working)
    : input_count_(executable->input_types().size()),
      output_count_(executable->output_types().size()),
      flushes_subnormals_(executable->target().fast_math),
      executable_(std::move(executable)),
      may_share_memory_(memory == Memory::kShared),
      memory_(std::move(working)),
      has_large_steps_(executable_->has_large_steps()) {
  for (uint32_t i = 0; i < input_count_; ++i) {
    const TensorType& type = executable_->input_types()[i];
    if (type.dtype != DType::kBool || !reads_input(executable_->plan(), i)) continue;
    const int64_t count = type.byte_count();
    bool_inputs_.push_back({i, static_cast<size_t>(count), allocate_aligned(count)});
    checked_inputs_.resize(input_count_);
    has_bool_inputs_ = true;
  }
  if (const DeviceProgram* program = executable_->device_program()) {
    device_ = program->make_runner();
    kernels_ = &executable_->kernels();
    return;
  }
  const plan::Plan& plan = executable_->plan();
  arguments_.resize(plan.arguments.size());
  for (uint32_t i = 0; i < arguments_.size(); ++i) {
    const auto [id, offset] = plan.arguments[i];
    const plan::Buffer& buffer = plan.buffers[id];
    if (buffer.kind == plan::Buffer::Kind::kInput)
      input_bindings_.push_back({i, buffer.index, offset});
    if (buffer.kind == plan::Buffer::Kind::kOutput)
      output_bindings_.push_back({i, buffer.index, offset});
  }
  adopt(executable_->kernels());
}

Runner::~Runner() {
  if (borrows_memory_ && memory_ != nullptr) memory_->forget(memory_size());
}

WorkingMemory::Size Runner::memory_size() const {
  return {executable_->plan().arena_bytes, kernels_->scratch_bytes()};
}

void Runner::adopt(const KernelTable& kernels) {
  const WorkingMemory::Size size{executable_->plan().arena_bytes, kernels.scratch_bytes()};
  if (may_share_memory_ && !borrows_memory_ && size.total() >= kLeastSharedBytes) {
    borrows_memory_ = true;
    memory_ = nullptr;
  }
  if (!borrows_memory_) {
    if (memory_ == nullptr) memory_ = std::make_shared<WorkingMemory>();
    bind_memory(size);
  }
  if (kernels.thread_count() > 1) threads::reserve(kernels.thread_count());
  calls_.reserve(std::min(executable_->plan().steps.size(), kMostListedSteps));
  kernels_ = &kernels;
  bind_constants();
  is_in_final_tier_ =
      kernels.tier() == executable_->final_tier() && executable_->segments() == nullptr;
  list_calls();
}

void Runner::bind_memory(WorkingMemory::Size size) {
  memory_->reserve(size);
  scratch_ = memory_->scratch();
  if (std::exchange(arena_, memory_->arena()) == memory_->arena()) return;
  const plan::Plan& plan = executable_->plan();
  for (size_t i = 0; i < arguments_.size(); ++i) {
    const auto [id, offset] = plan.arguments[i];
    const plan::Buffer& buffer = plan.buffers[id];
    if (buffer.kind == plan::Buffer::Kind::kArena) arguments_[i] = arena_ + buffer.offset + offset;
  }
}

// Each tier holds the constants that its own kernels read.
void Runner::bind_constants() {
  const plan::Plan& plan = executable_->plan();
  for (size_t i = 0; i < arguments_.size(); ++i) {
    const auto [id, offset] = plan.arguments[i];
    if (plan.buffers[id].kind != plan::Buffer::Kind::kConstant) continue;
    std::byte* const elements = kernels_->constant(plan.buffers[id].index);
    arguments_[i] = elements != nullptr ? elements + offset : nullptr;
  }
}

void Runner::list_calls() {
  const auto& steps = executable_->plan().steps;
  calls_.clear();
  if (steps.size() > kMostListedSteps || has_large_steps_) return;
  for (uint32_t step = 0; step < steps.size(); step += (*kernels_)[step].steps) {
    if ((*kernels_)[step].kernel == nullptr) return calls_.clear();
    calls_.push_back({(*kernels_)[step].kernel, steps[step].first_argument, step});
  }
}

bool Runner::has_overwritten(size_t step) const {
  return step + (*kernels_)[step].steps > executable_->plan().first_overwrite;
}

void Runner::promote() {
  if (device_ != nullptr) return;
  executable_->promote();
  adopt(executable_->kernels());
}

[[gnu::noinline]] List<const void*> Runner::with_canonical_bools(const Operands& operands) {
  const List<const void*> inputs = operands.inputs;
  std::ranges::copy(inputs, checked_inputs_.begin());
  for (const auto& [index, count, copy] : bool_inputs_) {
    if (operands.device_at(index) != Device::kCpu || inputs[index] == nullptr) continue;
    const std::span bools(static_cast<const std::byte*>(inputs[index]), count);
    if (are_canonical_bools(bools)) continue;
    write_canonical_bools(bools, copy.get());
    checked_inputs_[index] = copy.get();
  }
  return checked_inputs_;
}

[[gnu::always_inline]] inline void Runner::run_in_bound_memory(List<const void*> inputs,
                                                               List<void*> outputs) {
  const auto bind = [&](const Binding& binding, const void* tensor) {
    std::byte* const address = static_cast<std::byte*>(const_cast<void*>(tensor)) + binding.offset;
    // Callers often pass the same buffers again, and a needless store would delay the first kernel.
    if (arguments_[binding.argument] != address) arguments_[binding.argument] = address;
  };
  for (const Binding& binding : input_bindings_) bind(binding, inputs[binding.tensor]);
  for (const Binding& binding : output_bindings_) bind(binding, outputs[binding.tensor]);
  const DefaultFloatMode float_mode;
  const threads::FlushSubnormals flush(flushes_subnormals_);
  size_t step = 0;
  try {
    if (calls_.empty() || observed_threads.load(std::memory_order_relaxed) != 0) {
      return run_on_host(step);
    }
    // Made once: the compiler builds it in a vector register, where it would queue behind the
    // previous kernel's arithmetic.
    cpu::KernelCall memory{nullptr, scratch_};
    for (const ListedKernel& call : calls_) {
      step = call.step;
      memory.arguments = arguments_.data() + call.first_argument;
      call.kernel->run(memory);
    }
  } catch (Error& error) {
    error.place = executable_->graph().sites()->place(executable_->plan().steps[step].site);
    if (has_overwritten(step)) ++unfinished_updates_;
    throw;
  }
}

void Runner::run(List<const void*> inputs, List<void*> outputs) {
  MIND_CHECK(inputs.size() == input_count_ && outputs.size() == output_count_);
  if (device_ != nullptr) [[unlikely]] {
    return run_operands({inputs, outputs});
  }
  if (has_bool_inputs_) [[unlikely]] {
    inputs = with_canonical_bools({inputs, outputs});
  }
  if (!is_in_final_tier_) {
    MIND_CHECK(executable_->segments() == nullptr);
    if (const KernelTable& kernels = executable_->kernels_for_call(); &kernels != kernels_) {
      adopt(kernels);
    }
  }
  borrows_memory_ ? run_in_shared_memory(inputs, outputs) : run_in_bound_memory(inputs, outputs);
}

[[gnu::noinline]] void Runner::run_in_shared_memory(List<const void*> inputs, List<void*> outputs) {
  const WorkingMemory::Loan loan(memory_);
  bind_memory(memory_size());
  run_in_bound_memory(inputs, outputs);
}

[[gnu::noinline]] void Runner::run_on_host(size_t& step) {
  const auto run = [&] {
    if (observed_threads.load(std::memory_order_relaxed) != 0) return run_observed(step);
    run_steps(step, Host<false>{arguments_.data(), scratch_});
  };
  if (!on_poll) return run();
  // An update in place, such as an optimiser's, is never left half done.
  const auto poll = [&] {
    if (!has_overwritten(step)) on_poll();
  };
  threads::run_interruptibly(poll, run);
}

[[gnu::noinline]] void Runner::run_observed(size_t& step) {
  observe_run(executable_, *kernels_, [&](RunObserver* observer) {
    run_steps(step, Host<true>{arguments_.data(), scratch_, observer});
  });
}

[[gnu::noinline]] void Runner::run_operands(const Operands& operands) {
  if (device_ == nullptr) {
    MIND_CHECK(std::ranges::count(operands.devices, Device::kCuda) == 0);
    return run(operands.inputs, operands.outputs);
  }
  MIND_CHECK(operands.inputs.size() == input_count_ && operands.outputs.size() == output_count_);
  Operands checked = operands;
  if (has_bool_inputs_) checked.inputs = with_canonical_bools(operands);
  run_on_device(checked);
}

void Runner::run_on_device(const Operands& operands) {
  const plan::Plan& plan = executable_->plan();
  size_t step = plan.steps.size();
  try {
    observe_run(executable_, *kernels_, [&](RunObserver* observer) {
      if (device_->begin(operands, observer == nullptr)) return;
      step = 0;
      const auto run = [&] { run_steps(step, OnDevice{*device_, observer}); };
      const auto poll = [&] {
        if (!has_overwritten(step)) on_poll();
      };
      on_poll ? threads::run_interruptibly(poll, run) : run();
    });
    device_->finish(operands);
  } catch (Error& error) {
    step = device_->failed_step().value_or(step);
    if (step < plan.steps.size()) {
      error.place = executable_->graph().sites()->place(plan.steps[step].site);
      if (has_overwritten(step)) ++unfinished_updates_;
    }
    throw;
  }
}

template <class Machine>
void Runner::run_steps(size_t& step, const Machine& machine) {
  const plan::Plan& plan = executable_->plan();
  const int steps_between_checks = has_large_steps_ ? 1 : kSmallStepsBetweenChecks;
  int steps_until_check = steps_between_checks;
  for (const size_t end = plan.steps.size(); step < end;) {
    if (--steps_until_check == 0) {
      steps_until_check = steps_between_checks;
      threads::check_interrupt();
    }
    const size_t first = plan.steps[step].first_argument;
    const plan::Action* action = &plan.steps[step].action;
    const auto [kernel, steps_done] = (*kernels_)[step];
    size_t next = step + steps_done;
    if (machine.has_kernel(*action, kernel)) {
      machine.run(step, kernel, first);
    } else if (const auto* test = std::get_if<plan::LoopTest>(action)) {
      // An observer is told of each step, so it gets the plain loop.
      if constexpr (std::is_same_v<Machine, Host<false>>) {
        if (const CompiledLoop* loop = kernels_->loop_at(step))
          loop->run(plan, {machine.arguments, machine.scratch}, has_large_steps_, step);
      }
      const bool goes_on =
          machine.number(first) < machine.number(first + 1) && machine.flag(first + 2);
      if (!goes_on) next = test->target;
    } else if (const auto* repeat = std::get_if<plan::LoopNext>(action)) {
      machine.increment(first);
      next = repeat->target;
    } else if (const auto* branch = std::get_if<plan::JumpUnless>(action)) {
      if (!machine.flag(first)) next = branch->target;
    } else if (const auto* jump = std::get_if<plan::Jump>(action)) {
      next = jump->target;
    } else if (const auto* line = std::get_if<plan::Print>(action)) {
      machine.begin(step);
      if (machine.flag(first)) {
        print(*line, [&](size_t i) { return machine.tensor(first + 1 + i, line->types[i]); });
      }
    } else if (!machine.flag(first)) {
      fail_assertion(std::get<plan::Assert>(*action));
    }
    step = next;
  }
}

void Runner::print(const plan::Print& action, FunctionRef<Tensor(size_t)> value_at) const {
  const DefaultFloatMode for_the_host;
  const threads::Interrupt::Scope apart(nullptr);
  std::string line = action.texts[0];
  const auto formats = std::span(action.texts).subspan(action.types.size() + 1);
  for (size_t i = 0; i < action.types.size(); ++i) {
    append_formatted(line, value_at(i), formats.empty() ? Format{} : Format::parse(formats[i]));
    line += action.texts[i + 1];
  }
  on_print ? on_print(line) : print_line(std::move(line));
}

void print_line(std::string line) {
  line += '\n';
  if (std::fwrite(line.data(), 1, line.size(), stdout) != line.size()) {
    fail(Code::kFileAccess, "cannot write to standard output");
  }
}

std::vector<Tensor> Runner::run(List<Tensor> inputs) {
  const std::vector<TensorType>& expected = executable_->input_types();
  if (inputs.size() != expected.size()) {
    fail(Code::kBadInput, "expected ", expected.size(), " inputs, but got ", inputs.size());
  }
  std::vector<const void*> input_data;
  input_data.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].type() != expected[i]) {
      fail(Code::kBadInput, "input ", i, " should be ", expected[i], ", but is ", inputs[i].type());
    }
    input_data.push_back(inputs[i].data());
  }
  if (const Segments* segments = executable_->segments()) {
    of_segments_.resize(segments->count());
    return segments->run(inputs, [&](size_t index, const std::shared_ptr<const Executable>& part,
                                     List<Tensor> given) {
      std::unique_ptr<Runner>& runner = of_segments_[index];
      if (runner == nullptr || &runner->executable() != part.get())
        runner = std::make_unique<Runner>(part, Memory::kShared);
      runner->on_print = on_print;
      runner->on_poll = on_poll;
      return runner->run(given);
    });
  }
  std::vector<Tensor> outputs;
  std::vector<void*> output_data;
  for (const TensorType& type : executable_->output_types()) {
    output_data.push_back(outputs.emplace_back(type).data());
  }
  for (const auto [input, output] : executable_->in_place()) {
    std::copy_n(inputs[input].data(), inputs[input].byte_count(), outputs[output].data());
    input_data[input] = output_data[output];
  }
  run(input_data, output_data);
  return outputs;
}

}  // namespace mind
