// Runs a program on one stream. Its memory stays where it is for as long as it lives, so that the
// launches are worked out once and a graph of them stays valid.
#include <algorithm>
#include <cmath>
#include <exception>

#include "base/label_index.h"
#include "cuda/driver.h"
#include "cuda/limits.h"
#include "cuda/program.h"
#include "cuda/tensor_cores.h"

namespace mind::cuda {
namespace {

using Kind = plan::Buffer::Kind;

// A stream that hands on its freed blocks when it ends.
struct Queue {
  Queue() : stream(make_owned<OwnedStream>(driver().create_stream, kNonBlockingStream)) {}
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue() {
    try_in_context([&] { share_freed_blocks(stream.get()); });
  }

  OwnedStream stream;
};

// For a call that copies to or from the caller's memory. No copy outlasts it, even if it fails.
class CopyScope {
 public:
  explicit CopyScope(Stream stream) : stream_(stream) {}
  CopyScope(const CopyScope&) = delete;
  CopyScope& operator=(const CopyScope&) = delete;
  ~CopyScope() {
    if (std::uncaught_exceptions() > 0) api_.synchronize.unchecked(stream_);
  }

 private:
  const ContextScope context_;
  const Driver& api_ = driver();
  Stream stream_;
};

struct BoundLaunch {
  CUfunc_st* function;
  uint32_t blocks;
  uint32_t shared_bytes;
  std::vector<uint64_t> words;
  std::vector<void*> parameters;  // The address of each word.
};

struct BoundStep {
  std::vector<BoundLaunch> launches;
  std::unique_ptr<TensorCoreCall> product;
};

// An input or an output.
struct Transfer {
  uint32_t tensor;
  Address address;
  int64_t bytes;
};

class StreamRunner final : public DeviceRunner {
 public:
  // The context is current.
  explicit StreamRunner(const Program& program)
      : plan_(program.plan()), stream_(queue_.stream.get()) {
    const Program::Resident& resident = program.resident(stream_);
    place_arguments(resident);
    int64_t scratch_bytes = 0;
    for (size_t step = 0; step < plan_.steps.size(); ++step) {
      scratch_bytes = std::max(scratch_bytes, program.scratch_bytes(step));
      is_straight_ &= is_kernel(plan_.steps[step].action);
    }
    scratch_ = allocate(scratch_bytes);
    steps_.resize(plan_.steps.size());
    for (size_t step = 0; step < steps_.size(); ++step) {
      for (const Launch& launch : program.code(step).launches) {
        steps_[step].launches.push_back(bind(launch, resident));
      }
    }
    for (const auto& [step, product] : program.tensor_core_products()) {
      steps_[step].product = std::make_unique<TensorCoreCall>(
          product, &addresses_[plan_.steps[step].first_argument], scratch_);
    }
  }

  // It waits, since the caller's memory may go if a later call fails.
  void upload(List<const void*> inputs) override {
    const CopyScope scope(stream_);
    fault_ = {};
    if (fault_address_ != 0) api_.fill(fault_address_, 0, sizeof fault_, stream_);
    for (const auto& [tensor, address, bytes] : inputs_) {
      api_.copy_to_device(address, inputs[tensor], bytes, stream_);
    }
    if (!inputs_.empty()) api_.synchronize(stream_);
  }

  void launch(size_t step) override {
    const ContextScope context;
    enqueue(steps_[step]);
  }

  // The first run goes launch by launch: it may be the only one, and it lets the libraries do the
  // loading that they put off.
  bool replay() override {
    if (!is_straight_ || !std::exchange(has_run_, true)) return false;
    const ContextScope context;
    if (graph_ == nullptr) graph_ = capture();
    api_.launch_graph(graph_.get(), stream_);
    return true;
  }

  int64_t launch_and_time(size_t step) override {
    const ContextScope context;
    for (OwnedEvent& event : events_) {
      if (event == nullptr) event = make_owned<OwnedEvent>(api_.create_event, kTimingEvent);
    }
    api_.record_event(events_[0].get(), stream_);
    enqueue(steps_[step]);
    api_.record_event(events_[1].get(), stream_);
    wait();
    float milliseconds = 0;
    api_.elapsed_time(&milliseconds, events_[0].get(), events_[1].get());
    return std::llround(milliseconds * 1e6);
  }

  void read(size_t argument, void* destination, int64_t bytes) override {
    if (bytes == 0) return;
    const CopyScope scope(stream_);
    api_.copy_to_host(destination, addresses_[argument], bytes, stream_);
    wait();
  }

  void write(size_t argument, const void* source, int64_t bytes) override {
    const CopyScope scope(stream_);
    api_.copy_to_device(addresses_[argument], source, bytes, stream_);
    wait();
  }

  void download(List<void*> outputs) override {
    const CopyScope scope(stream_);
    // A run that failed leaves the caller's memory as it was.
    if (fault_address_ != 0) wait();
    for (const auto& [tensor, address, bytes] : outputs_) {
      api_.copy_to_host(outputs[tensor], address, bytes, stream_);
    }
    api_.synchronize(stream_);
  }

  std::optional<size_t> failed_step() const override {
    return fault_.step_after != 0 ? std::optional(fault_.step_after - 1) : std::nullopt;
  }

 private:
  Address allocate(int64_t bytes) { return blocks_.emplace_back(bytes, stream_).address(); }

  void place_arguments(const Program::Resident& resident) {
    const Address arena = allocate(plan_.arena_bytes);
    std::vector<Address> starts(plan_.buffers.size());
    for (const auto& [id, offset] : plan_.arguments) {
      const plan::Buffer& buffer = plan_.buffers[id];
      if (starts[id] == 0 && buffer.bytes > 0) {
        starts[id] = buffer.kind == Kind::kArena      ? arena + buffer.offset
                     : buffer.kind == Kind::kConstant ? resident.constants[buffer.index]->address()
                                                      : allocate(buffer.bytes);
        const Transfer transfer{buffer.index, starts[id], buffer.bytes};
        if (buffer.kind == Kind::kInput) inputs_.push_back(transfer);
        if (buffer.kind == Kind::kOutput) outputs_.push_back(transfer);
      }
      addresses_.push_back(starts[id] + offset);
    }
  }

  uint64_t value_of(const Word& word) {
    switch (word.kind) {
      case Word::Kind::kNumber: return word.value;
      case Word::Kind::kArgument: return addresses_[word.value];
      case Word::Kind::kScratch: return scratch_ + word.value;
      case Word::Kind::kFault: break;
    }
    if (fault_address_ == 0) fault_address_ = allocate(sizeof fault_);
    return fault_address_;
  }

  BoundLaunch bind(const Launch& launch, const Program::Resident& resident) {
    BoundLaunch bound{resident.kernels.at(launch.kernel.name).get(), launch.blocks,
                      launch.shared_bytes};
    for (const Word& word : launch.words) bound.words.push_back(value_of(word));
    for (uint64_t& word : bound.words) bound.parameters.push_back(&word);
    return bound;
  }

  void enqueue(BoundStep& step) {
    if (step.product != nullptr) step.product->enqueue(stream_);
    for (BoundLaunch& launch : step.launches) {
      api_.launch_kernel(launch.function, launch.blocks, 1, 1, kBlockThreads, 1, 1,
                         launch.shared_bytes, stream_, launch.parameters.data(), nullptr);
    }
  }

  // The mode leaves other threads free to allocate meanwhile.
  OwnedInstance capture() {
    api_.begin_capture(stream_, kThreadLocalCapture);
    CUgraph_st* captured = nullptr;
    try {
      for (BoundStep& step : steps_) enqueue(step);
    } catch (...) {
      api_.end_capture.unchecked(stream_, &captured);
      const OwnedGraph abandoned(captured);
      throw;
    }
    api_.end_capture(stream_, &captured);
    const OwnedGraph graph(captured);
    return make_owned<OwnedInstance>(api_.instantiate_graph, graph.get(), 0);
  }

  void wait() {
    if (fault_address_ != 0) api_.copy_to_host(&fault_, fault_address_, sizeof fault_, stream_);
    api_.synchronize(stream_);
    if (fault_.step_after != 0) fail_out_of_bounds(fault_.index, fault_.extent);
  }

  const Driver& api_ = driver();
  const plan::Plan& plan_;
  Fault fault_ = {};  // These come before the queue, whose work may still use them.
  std::vector<BoundStep> steps_;
  Queue queue_;
  Stream stream_;
  std::vector<DeviceBlock> blocks_;
  std::vector<Address> addresses_;  // Of the plan's arguments.
  std::vector<Transfer> inputs_;
  std::vector<Transfer> outputs_;
  Address scratch_ = 0;
  Address fault_address_ = 0;  // Only a plan that checks indices has one.
  bool is_straight_ = true;
  bool has_run_ = false;
  OwnedInstance graph_;
  OwnedEvent events_[2];
};

}  // namespace

std::unique_ptr<DeviceRunner> Program::make_runner() const {
  const ContextScope context;
  return std::make_unique<StreamRunner>(*this);
}

}  // namespace mind::cuda
