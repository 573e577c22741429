// Runs a program on the main stream. Kernels use the caller's device memory where it lies. A graph
// holds fixed addresses, so it takes copies of those tensors whose addresses vary.
#include <algorithm>
#include <cmath>

#include "cuda/counters.h"
#include "cuda/driver.h"
#include "cuda/index_check.h"
#include "cuda/limits.h"
#include "cuda/program.h"
#include "cuda/sharing.h"
#include "cuda/tensor_cores.h"
#include "cuda/transfers.h"

namespace mind::cuda {
namespace {

using Kind = plan::Buffer::Kind;

// A GPU copies about this much in the few microseconds that a launch takes the host.
constexpr int64_t kBytesPerLaunch = 2 << 20;
// An input of up to this size, such as a seed or a rate, goes up only when it has changed.
constexpr int64_t kMostRememberedBytes = 16;

// An input, an output, or a pair of them that share their memory.
struct Port {
  int64_t bytes = 0;
  std::optional<uint32_t> input;
  std::optional<uint32_t> output;
  std::vector<size_t> arguments;

  Address given = 0;  // The caller's latest address on the device.
  bool has_varied = false;
  Address bound = 0;
  DeviceBlock own;
  std::string remembered;

  int copies() const { return int{input.has_value()} + int{output.has_value()}; }
  bool is_staged() const { return bound == own.address(); }
  bool is_on_device(const Operands& operands) const {
    return operands.device_at(output ? operands.inputs.size() + *output : input.value()) !=
           Device::kCpu;
  }
  Address address_in(const Operands& operands) const {
    return reinterpret_cast<Address>(output ? operands.outputs[*output]
                                            : operands.inputs[input.value()]);
  }
};

struct BoundStep {
  std::vector<CUfunc_st*> functions;  // One for each launch.
  std::unique_ptr<TensorCoreCall> product;
};

class StreamRunner final : public DeviceRunner {
 public:
  // The context is current.
  explicit StreamRunner(const Program& program)
      : program_(program),
        plan_(program.plan()),
        arena_(plan_.arena_bytes),
        scratch_(program.scratch_bytes()),
        steps_(plan_.steps.size()) {
    const Program::Resident& resident = program.resident();
    place_arguments(resident);
    if (auto places = program.places_of_indices(); !places.empty())
      check_ = std::make_shared<IndexCheck>(std::move(places));
    for (size_t step = 0; step < steps_.size(); ++step) {
      is_straight_ &= is_kernel(plan_.steps[step].action);
      for (const Launch& launch : program.code(step).launches) {
        steps_[step].functions.push_back(resident.kernels.at(launch.kernel.name).get());
        ++launches_;
      }
    }
    for (const auto& [step, product] : program.tensor_core_products()) {
      steps_[step].product =
          std::make_unique<TensorCoreCall>(product, plan_.arguments_of(plan_.steps[step]));
      ++launches_;
    }
  }

  // The first run goes launch by launch: it may be the only one, and it lets the libraries do the
  // loading that they put off.
  bool begin(const Operands& operands, bool may_replay) override {
    const ContextScope context;
    failed_step_.reset();
    note_addresses(operands);
    const bool replays =
        std::exchange(has_run_, true) && may_replay && is_straight_ && graph_pays(operands);
    for (Port& port : ports_) {
      const bool is_direct = port.is_on_device(operands) && port.given % kAccessBytes == 0 &&
                             !(replays && port.has_varied);
      if (!is_direct && port.own.address() == 0) port.own = DeviceBlock(port.bytes);
      bind(port, is_direct ? port.given : port.own.address());
      if (!is_direct && port.input) bring_in(port, operands);
    }
    if (!replays) return false;
    if (graph_ == nullptr) graph_ = capture();
    api_.launch_graph(graph_.get(), main_stream());
    ++counters.graph_launches;
    return true;
  }

  void launch(size_t step) override {
    const ContextScope context;
    enqueue(step, main_stream());
  }

  void finish(const Operands& operands) override {
    const ContextScope context;
    std::vector<Download> downloads;
    for (const Port& port : ports_) {
      if (!port.output || !port.is_staged()) continue;
      if (port.is_on_device(operands)) {
        api_.copy_on_device(port.given, port.bound, port.bytes, main_stream());
      } else {
        downloads.push_back({operands.outputs[*port.output], port.bound, port.bytes});
      }
    }
    if (check_ != nullptr && operands.defers_checks && is_straight_ && downloads.empty())
      return defer(check_);
    // First, so that a run that failed leaves the host's memory as it was.
    report_indices();
    if (downloads.empty()) return;
    if (std::ranges::count(operands.devices, Device::kCuda) != 0) report_deferred_checks();
    download(downloads);
  }

  int64_t launch_and_time(size_t step) override {
    const ContextScope context;
    for (OwnedEvent& event : events_) {
      if (event == nullptr) event = make_owned<OwnedEvent>(api_.create_event, kTimingEvent);
    }
    api_.record_event(events_[0].get(), main_stream());
    enqueue(step, main_stream());
    api_.record_event(events_[1].get(), main_stream());
    api_.synchronize(main_stream());
    report_indices();
    float milliseconds = 0;
    api_.elapsed_time(&milliseconds, events_[0].get(), events_[1].get());
    return std::llround(milliseconds * 1e6);
  }

  void read(size_t argument, void* destination, int64_t bytes) override {
    const ContextScope context;
    report_indices();
    download({{destination, addresses_[argument], bytes}});
  }

  void write(size_t argument, const void* source, int64_t bytes) override {
    const ContextScope context;
    upload(addresses_[argument], source, bytes);
  }

  std::optional<size_t> failed_step() const override { return failed_step_; }

  int64_t memory_bytes() const override {
    int64_t bytes = arena_.bytes() + scratch_.bytes();
    for (const Port& port : ports_) bytes += port.own.bytes();
    return bytes;
  }

 private:
  void place_arguments(const Program::Resident& resident) {
    std::map<std::pair<Kind, uint32_t>, size_t> port_numbers;
    addresses_.resize(plan_.arguments.size());
    for (size_t i = 0; i < addresses_.size(); ++i) {
      const auto [id, offset] = plan_.arguments[i];
      const plan::Buffer& buffer = plan_.buffers[id];
      if (buffer.bytes == 0) continue;
      if (buffer.kind == Kind::kArena) {
        addresses_[i] = arena_.address() + buffer.offset + offset;
      } else if (buffer.kind == Kind::kConstant) {
        addresses_[i] = resident.constants[buffer.index]->address() + offset;
      } else {
        const auto [entry, is_new] =
            port_numbers.try_emplace({buffer.kind, buffer.index}, ports_.size());
        if (is_new) {
          const Port& port = ports_.emplace_back(port_for(buffer));
          if (port.input) port_numbers[{Kind::kInput, *port.input}] = entry->second;
          if (port.output) port_numbers[{Kind::kOutput, *port.output}] = entry->second;
        }
        ports_[entry->second].arguments.push_back(i);
      }
    }
  }

  Port port_for(const plan::Buffer& buffer) const {
    const bool is_input = buffer.kind == Kind::kInput;
    for (const auto [input, output] : program_.in_place()) {
      if (buffer.index == (is_input ? input : output)) return {buffer.bytes, input, output};
    }
    return is_input ? Port{buffer.bytes, buffer.index} : Port{buffer.bytes, {}, buffer.index};
  }

  void note_addresses(const Operands& operands) {
    for (Port& port : ports_) {
      if (!port.is_on_device(operands)) continue;
      const Address before = std::exchange(port.given, port.address_in(operands));
      port.has_varied |= before != 0 && before != port.given;
    }
  }

  bool graph_pays(const Operands& operands) const {
    int64_t copies = 0;
    int64_t bytes = 0;
    for (const Port& port : ports_) {
      if (!port.has_varied || !port.is_on_device(operands)) continue;
      copies += port.copies();
      bytes += port.copies() * port.bytes;
    }
    return 2 * copies + 1 < launches_ && bytes <= launches_ * kBytesPerLaunch;
  }

  void bind(Port& port, Address address) {
    if (std::exchange(port.bound, address) == address) return;
    graph_.reset();
    for (const size_t i : port.arguments) addresses_[i] = address + plan_.arguments[i].byte_offset;
  }

  void bring_in(Port& port, const Operands& operands) {
    const std::string before = std::exchange(port.remembered, {});
    if (port.is_on_device(operands))
      return api_.copy_on_device(port.bound, port.given, port.bytes, main_stream());
    const auto* const source = static_cast<const char*>(operands.inputs[port.input.value()]);
    if (source == nullptr) return;
    std::string now(source, port.bytes <= kMostRememberedBytes && !port.output ? port.bytes : 0);
    if (now.empty() || now != before) upload(port.bound, source, port.bytes);
    port.remembered = std::move(now);
  }

  uint64_t value_of(const Word& word) const {
    switch (word.kind) {
      case Word::Kind::kNumber: return word.value;
      case Word::Kind::kArgument: return addresses_[word.value];
      case Word::Kind::kScratch: return scratch_.address() + word.value;
      case Word::Kind::kFault: break;
    }
    return check_->address();
  }

  void enqueue(size_t step, Stream stream) const {
    const auto& [functions, product] = steps_[step];
    if (product != nullptr)
      product->enqueue(&addresses_[plan_.steps[step].first_argument], scratch_.address(), stream);
    for (size_t i = 0; i < functions.size(); ++i) {
      launch_kernel(
          functions[i], program_.code(step).launches[i],
          [&](const Word& word) { return value_of(word); }, stream);
    }
  }

  // On a stream of its own, and in a mode that leaves other threads free to go on meanwhile.
  OwnedInstance capture() const {
    const std::lock_guard lock(capture_mutex());
    const auto stream = make_owned<OwnedStream>(api_.create_stream, kNonBlockingStream);
    api_.begin_capture(stream.get(), kThreadLocalCapture);
    CUgraph_st* captured = nullptr;
    try {
      for (size_t step = 0; step < steps_.size(); ++step) enqueue(step, stream.get());
    } catch (...) {
      api_.end_capture.unchecked(stream.get(), &captured);
      const OwnedGraph abandoned(captured);
      throw;
    }
    api_.end_capture(stream.get(), &captured);
    const OwnedGraph graph(captured);
    return make_owned<OwnedInstance>(api_.instantiate_graph, graph.get(), 0);
  }

  void report_indices() {
    if (check_ != nullptr) check_->report(&failed_step_);
  }

  const Driver& api_ = driver();
  const Program& program_;
  const plan::Plan& plan_;
  DeviceBlock arena_;
  DeviceBlock scratch_;
  std::vector<BoundStep> steps_;
  std::vector<Port> ports_;
  std::vector<Address> addresses_;           // Of the plan's arguments.
  std::shared_ptr<const IndexCheck> check_;  // Only a plan that takes indices has one.
  std::optional<size_t> failed_step_;
  int64_t launches_ = 0;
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
