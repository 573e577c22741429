#include "compiled.h"

#include <algorithm>
#include <bit>

#include "base/float_mode.h"
#include "bindings.h"
#include "plan/view.h"

namespace mind::python {
namespace {

// Handing the lock over costs about as much as streaming through a hundredth of this.
constexpr int64_t kBytesWorthTheGil = 1 << 19;

// A device's runner owns its memory. Those above the first size share a budget, so that many cached
// shapes hold little of it.
constexpr int64_t kLargeRunnerBytes = 1 << 18;
constexpr int64_t kMostIdleBytes = int64_t{256} << 20;

// Those with a large idle runner, the longest idle first. It outlives every Compiled.
std::vector<Compiled*>& large_idlers() {
  static auto& idlers = *new std::vector<Compiled*>;
  return idlers;
}

struct Extent {
  const void* first;
  const void* last;

  Extent(const void* data, int64_t bytes)
      : first(data), last(static_cast<const std::byte*>(data) + bytes) {}
  bool overlaps(const Extent& other) const { return first < other.last && other.first < last; }
};

ArrayView writable(const ArrayView& target) {
  if (target.writable) return target;
  throw_error(Code::kImmutable, cat("cannot write to a read-only array, ", target.type()),
              "copy it first");
}

bool reads_parameter(const Graph& graph, size_t position) {
  const NodeId param = graph.params()[position];
  for (NodeId id = param + 1; id < graph.size(); ++id) {
    if (std::ranges::count(graph[id].operands, param) != 0) return true;
  }
  return std::ranges::count(graph.outputs(), param) != 0;
}

// A failed check or an interrupt must leave the caller's arrays as they were, so a plan works in
// place only if it has no branch, loop or check after its first write.
std::shared_ptr<const Executable> compile_in_place(const GraphPtr& graph, CompileOptions options) {
  auto executable = std::make_shared<const Executable>(graph, options);
  const auto& steps = executable->plan().steps;
  for (size_t step = executable->plan().first_overwrite; step < steps.size(); ++step) {
    if (is_kernel(steps[step].action)) continue;
    options.in_place.clear();
    return std::make_shared<const Executable>(graph, options);
  }
  return executable;
}

// From its lowest element to its highest, whatever lies between.
Extent bounds_of(const ArrayView& array) {
  if (array.dense) return {array.data, array.byte_count()};
  int64_t low = 0;
  int64_t high = 0;
  for (int axis = 0; axis < array.layout.shape.size(); ++axis) {
    const int64_t span = (array.layout.shape[axis] - 1) * array.layout.strides[axis];
    (span < 0 ? low : high) += span;
  }
  return {array.data + low * size_of(array.dtype), (high - low + 1) * size_of(array.dtype)};
}

}  // namespace

void Frame::clear() {
  signature.clear();
  arguments = {};
  inputs.clear();
  outputs.clear();
  devices.clear();
  results.clear();
  copies.clear();
}

Compiled::Compiled(const ExecutableHandle& executable, nb::handle inputs, nb::handle writes,
                   nb::handle guards, nb::handle result, const GraphHandle* view_graph)
    : executable_(executable.executable), result_(parse_result(result)) {
  for (const nb::handle source : inputs) inputs_.push_back({parse_source(source)});
  for (const nb::handle source : writes) writes_.push_back(parse_source(source));
  for (const nb::handle guard : guards) {
    guards_.push_back(
        {nb::cast<size_t>(guard[0]), nb::cast<int64_t>(guard[1]), nb::cast<int64_t>(guard[2])});
  }
  MIND_CHECK(inputs_.size() == executable_->input_types().size());
  MIND_CHECK(writes_.size() <= executable_->output_types().size());
  study_plan();
  if (view_graph != nullptr) find_view_chain(view_graph->graph);
}

Compiled::Compiled(const Compiled& model, std::shared_ptr<const Executable> executable)
    : executable_(std::move(executable)),
      inputs_(model.inputs_),
      writes_(model.writes_),
      guards_(model.guards_),
      result_(model.result_),
      defers_checks_(model.defers_checks_),
      result_device_(model.result_device_),
      on_overlap_(model.on_overlap_),
      captures_are_checked_(model.captures_are_checked_) {
  study_plan();
}

std::shared_ptr<const Executable> Compiled::executable_for(const Frame& frame) const {
  std::vector<TensorType> types = executable_->input_types();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!types[i].shape.empty())
      types[i].shape = view_of(inputs_[i].source.object(frame)).layout.shape;
  }
  // Tracing again gives any error its place in the user's code.
  try {
    return executable_->rebound(types);
  } catch (const Error&) {
    return nullptr;
  }
}

Compiled::~Compiled() { take_idle_runner(); }

Compiled::Source Compiled::parse_source(nb::handle source) {
  if (is_bunch(source.ptr())) return {.captured = nb::borrow(source)};
  return {.leaf = nb::cast<size_t>(source)};
}

Compiled::Result Compiled::parse_result(nb::handle result) {
  Result parsed{.kind = static_cast<Result::Kind>(nb::cast<int>(result[0])), .payload = result[1]};
  if (parsed.kind <= Result::Kind::kLeaf) parsed.index = nb::cast<size_t>(parsed.payload);
  for (const nb::handle child : nb::object(result[2])) {
    parsed.children.push_back(parse_result(child));
  }
  return parsed;
}

void Compiled::study_plan() {
  const plan::Plan& plan = executable_->plan();
  bool has_control = executable_->segments() != nullptr;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    inputs_[i].is_read = has_control;
    inputs_[i].bytes = executable_->input_types()[i].byte_count();
  }
  int64_t traffic = 0;
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    has_control |= !is_kernel(plan.steps[step].action);
    for (const plan::Argument& argument : plan.arguments_of(plan.steps[step])) {
      const plan::Buffer& buffer = plan.buffers[argument.buffer];
      traffic = std::min(traffic + buffer.bytes, kBytesWorthTheGil);
      if (buffer.kind == plan::Buffer::Kind::kInput) inputs_[buffer.index].is_read = true;
    }
  }
  const auto is_only_written = [&](plan::InPlace pair) {
    return !reads_parameter(executable_->graph(), pair.input);
  };
  may_have_aliases_ = std::ranges::any_of(executable_->in_place(), is_only_written);
  for (const plan::InPlace pair : executable_->in_place())
    inputs_[pair.input].is_read = !is_only_written(pair);
  is_on_gpu_ = executable_->options().device != Device::kCpu;
  releases_gil_ = has_control || traffic >= kBytesWorthTheGil || executable_->thread_count() > 1;
}

void Compiled::find_view_chain(const GraphPtr& graph) {
  if (result_.kind != Result::Kind::kOutput || !writes_.empty() || inputs_.empty()) return;
  NodeId id = graph->outputs()[0];
  for (; is_view((*graph)[id].op); id = (*graph)[id].operands[0]) {
    view_chain_.insert(view_chain_.begin(), id);
  }
  if (id == graph->params()[0]) view_graph_ = graph;
}

void Compiled::check(std::span<const Leaf> leaves) const {
  const auto check_array = [&](const Source& source, const TensorType& type) {
    MIND_CHECK(source.captured || source.leaf < leaves.size());
    const ArrayView view =
        view_of(source.captured ? source.captured.ptr() : leaves[source.leaf].object);
    MIND_CHECK(view.type() == type && (is_on_gpu_ || view.device == Device::kCpu));
  };
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Source& source = inputs_[i].source;
    const TensorType& type = executable_->input_types()[i];
    const bool is_number = !source.captured && source.leaf < leaves.size() &&
                           leaves[source.leaf].kind != Leaf::Kind::kArray;
    is_number ? MIND_CHECK(type.shape.empty()) : check_array(source, type);
  }
  const auto written = std::span(executable_->output_types()).last(writes_.size());
  for (size_t i = 0; i < writes_.size() && executable_->segments() == nullptr; ++i)
    check_array(writes_[i], written[i]);
  for (const Guard& guard : guards_) MIND_CHECK(guard.leaf < leaves.size());
}

void Compiled::forbid_overlaps(nb::handle uses, nb::object on_overlap) {
  MIND_CHECK(nb::len(uses) == inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    inputs_[i].first_write = nb::cast<int64_t>(uses[i][0]);
    inputs_[i].last_use = nb::cast<int64_t>(uses[i][1]);
  }
  on_overlap_ = std::move(on_overlap);
}

void Compiled::report_overlaps(const Frame& frame) {
  const auto bounds = [&](size_t input) {
    const Source& source = inputs_[input].source;
    if (source.captured) return bounds_of(bunch_view(source.captured));
    const Leaf& leaf = frame.signature.leaves[source.leaf];
    if (!leaf.dense) return bounds_of(view_of(leaf.object));
    return Extent(leaf.data, leaf.data == nullptr ? 0 : inputs_[input].bytes);
  };
  const auto compare = [&](size_t written, size_t other) {
    if (inputs_[other].last_use > inputs_[written].first_write &&
        bounds(written).overlaps(bounds(other))) {
      on_overlap_(written, nb::handle(inputs_[written].source.object(frame)),
                  nb::handle(inputs_[other].source.object(frame)));
    }
  };
  const auto is_checked = [&](size_t i) {
    return captures_are_checked_ && inputs_[i].source.captured;
  };
  for (size_t one = 0; one < inputs_.size(); ++one) {
    if (is_checked(one)) continue;
    for (size_t other = 0; other < inputs_.size(); ++other) {
      if (other == one) continue;
      compare(one, other);
      if (is_checked(other)) compare(other, one);
    }
  }
  captures_are_checked_ = true;
}

int Compiled::Result::traverse(visitproc visit, void* arg) const {
  Py_VISIT(payload.ptr());
  for (const Result& child : children) {
    if (const int status = child.traverse(visit, arg)) return status;
  }
  return 0;
}

int Compiled::traverse(visitproc visit, void* arg) const {
  if (const int status = with_aliases_ != nullptr ? with_aliases_->traverse(visit, arg) : 0)
    return status;
  return result_.traverse(visit, arg);
}

nb::object Compiled::call(Frame& frame) {
  if (view_graph_ != nullptr) {
    if (nb::object view = try_view(frame)) return view;
  }
  if (on_overlap_) report_overlaps(frame);
  bind_inputs(frame);
  if (!may_have_aliases_) return call_bound(frame);
  CompileOptions options = executable_->options();
  options.in_place = pairs_with_aliases(frame);
  if (std::ranges::equal(options.in_place, executable_->in_place())) return call_bound(frame);
  if (with_aliases_ == nullptr ||
      with_aliases_->executable_->options().in_place != options.in_place) {
    with_aliases_ =
        std::make_shared<Compiled>(*this, compile_in_place(executable_->fixed_graph(), options));
  }
  return std::shared_ptr(with_aliases_)->call_bound(frame);
}

// A target that nothing reads under its own name may be another input, whose place it then takes.
std::vector<plan::InPlace> Compiled::pairs_with_aliases(const Frame& frame) const {
  std::vector<plan::InPlace> pairs(executable_->in_place().begin(), executable_->in_place().end());
  const std::vector<TensorType>& types = executable_->input_types();
  for (plan::InPlace& pair : pairs) {
    if (inputs_[pair.input].is_read) continue;
    const ArrayView target = view_of(inputs_[pair.input].source.object(frame));
    // With gaps in it, a target can start where another array does and not be that array.
    if (!target.dense) continue;
    for (uint32_t other = 0; other < inputs_.size(); ++other) {
      if (frame.inputs[other] != target.data || types[other] != types[pair.input] ||
          std::ranges::count(pairs, other, &plan::InPlace::input) != 0)
        continue;
      pair.input = other;
      break;
    }
  }
  return pairs;
}

nb::object Compiled::call_bound(Frame& frame) {
  const std::vector<TensorType>& types = executable_->output_types();
  const size_t returned = types.size() - writes_.size();
  if (executable_->segments() != nullptr) [[unlikely]] {
    run_segments(frame);
  } else {
    for (size_t i = 0; i < returned; ++i) {
      frame.outputs.push_back(
          bunch_view(frame.results.emplace_back(new_bunch(types[i], result_device_))).data);
    }
    if (is_on_gpu_) frame.devices.insert(frame.devices.end(), returned, result_device_);
    if (!writes_.empty()) bind_writes(frame);
    run(frame);
  }
  for (size_t i = 0; i < writes_.size(); ++i) {
    const nb::object& written = frame.results[returned + i];
    if (written) copy_elements(bunch_view(written), view_of(writes_[i].object(frame)));
  }
  return build(result_, frame);
}

// Null where strides cannot express the result.
nb::object Compiled::try_view(const Frame& frame) const {
  PyObject* const base = inputs_[0].source.object(frame);
  if (!is_bunch(base) && Py_TYPE(base) != package.ndarray_type) return {};
  ArrayView array = view_of(base);
  plan::View view{.dtype = array.dtype, .layout = {array.layout.shape, array.layout.strides}};
  for (const NodeId id : view_chain_) {
    const Node& node = (*view_graph_)[id];
    const auto derived = plan::derive_view(node, view);
    if (!derived) return {};
    view = *derived;
    array.writable &= node.op != Op::kBroadcast && node.op != Op::kWindows;
  }
  if (views_only_dense_ && !view.layout.is_dense()) return {};
  array.data += view.offset * size_of(view.dtype);
  array.layout = {view.layout.shape, view.layout.strides};
  return share_bunch(array, base);
}

void Compiled::bind_inputs(Frame& frame) const {
  if (frame.numbers.size() < inputs_.size()) frame.numbers.resize(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Source& source = inputs_[i].source;
    Leaf leaf{Leaf::Kind::kArray};
    if (source.captured) {
      leaf.dense = bunch_view(source.captured).dense;
      leaf.data = bunch_view(source.captured).data;
      leaf.device = bunch_view(source.captured).device;
    } else {
      leaf = frame.signature.leaves[source.leaf];
    }
    const void* data = leaf.data;
    if (!inputs_[i].is_read) {
      data = frame.numbers.data();
      leaf.device = Device::kCpu;
    } else if (leaf.kind != Leaf::Kind::kArray) {
      const DefaultFloatMode float_mode;
      const DType dtype = executable_->input_types()[i].dtype;
      frame.numbers[i] = leaf.kind == Leaf::Kind::kInteger
                             ? Scalar::of(dtype, leaf.bits).bits
                             : Scalar::of(dtype, std::bit_cast<double>(leaf.bits)).bits;
      data = &frame.numbers[i];
    } else if (!leaf.dense) {
      const ArrayView strided = view_of(source.object(frame));
      MIND_CHECK(strided.byte_count() == inputs_[i].bytes);
      data = bunch_view(frame.copies.emplace_back(copy_to_bunch(strided))).data;
    }
    frame.inputs.push_back(data);
    if (is_on_gpu_) frame.devices.push_back(leaf.device);
  }
}

// An output goes straight to its target where nothing could tell, and otherwise through a copy.
void Compiled::bind_writes(Frame& frame) const {
  const size_t first = frame.outputs.size();
  const std::vector<TensorType>& types = executable_->output_types();
  for (size_t output = first; output < types.size(); ++output) {
    const ArrayView target = writable(view_of(writes_[output - first].object(frame)));
    const auto pairs = executable_->in_place();
    const auto pair = std::ranges::find(pairs, output, &plan::InPlace::output);
    const Extent extent(target.data, target.byte_count());
    bool direct = target.dense && pair != pairs.end();
    for (size_t input = 0; direct && input < inputs_.size(); ++input) {
      direct = input == pair->input || !inputs_[input].is_read ||
               !extent.overlaps({frame.inputs[input], inputs_[input].bytes});
    }
    for (size_t other = first; direct && other < output; ++other) {
      direct = !extent.overlaps({frame.outputs[other], types[other].byte_count()});
    }
    const nb::object& copy =
        frame.results.emplace_back(direct ? nb::object() : new_bunch(types[output], target.device));
    if (is_on_gpu_) frame.devices.push_back(target.device);
    frame.outputs.push_back(direct ? target.data : bunch_view(copy).data);
    if (pair == pairs.end()) continue;
    if (!direct && inputs_[pair->input].is_read) copy_elements(target, bunch_view(copy));
    frame.inputs[pair->input] = frame.outputs.back();
    if (!is_on_gpu_) continue;
    frame.devices[pair->input] = target.device;
    if (!inputs_[pair->input].is_read) frame.inputs[pair->input] = nullptr;
  }
}

void Compiled::run_segments(Frame& frame) {
  for (const Source& write : writes_) writable(view_of(write.object(frame)));
  std::vector<Tensor> inputs;
  for (const TensorType& type : executable_->input_types()) {
    auto* const data = static_cast<std::byte*>(const_cast<void*>(frame.inputs[inputs.size()]));
    // The host decides the shapes, so the tensors between segments pass through it.
    if (is_on_gpu_ && frame.devices[inputs.size()] != Device::kCpu) {
      back_end(Device::kCuda).download(inputs.emplace_back(type).data(), data, type.byte_count());
    } else {
      inputs.emplace_back(type, std::shared_ptr<std::byte>(std::shared_ptr<void>(), data));
    }
  }
  std::unique_ptr<Runner> runner = take_runner();
  std::vector<Tensor> outputs;
  without_gil([&] { outputs = runner->run(inputs); });
  keep_runner(std::move(runner));
  for (const Tensor& output : outputs)
    frame.results.push_back(result_device_ == Device::kCpu
                                ? from_tensor(output)
                                : copy_to_bunch(tensor_view(output), result_device_));
}

void Compiled::run(Frame& frame) {
  std::unique_ptr<Runner> runner = take_runner();
  const auto work = [&] { runner->run(frame.inputs, frame.outputs); };
  if (is_on_gpu_) [[unlikely]] {
    run_on_gpu(frame, *runner);
  } else {
    releases_gil_ ? without_gil(work) : work();
  }
  keep_runner(std::move(runner));
}

[[gnu::noinline]] void Compiled::run_on_gpu(Frame& frame, Runner& runner) const {
  // A write that goes through a copy would not be stopped by a bad index.
  const bool defers =
      defers_checks_ &&
      std::ranges::none_of(std::span(frame.results).last(writes_.size()), &nb::object::is_valid);
  without_gil([&] { runner.run_operands({frame.inputs, frame.outputs, frame.devices, defers}); });
}

nb::object Compiled::build(const Result& result, Frame& frame) const {
  using enum Result::Kind;
  if (result.kind == kOutput) return frame.results.at(result.index);
  if (result.kind == kLeaf) return nb::borrow(frame.signature.leaves.at(result.index).object);
  if (result.kind == kConstant) return result.payload;
  if (result.kind == kArguments) {
    nb::list arguments;
    for (PyObject* const argument : frame.arguments) arguments.append(nb::handle(argument));
    return arguments;
  }
  if (result.kind == kDict) {
    nb::dict dict;
    for (size_t i = 0; i < result.children.size(); ++i) {
      dict[nb::object(result.payload[i])] = build(result.children[i], frame);
    }
    return dict;
  }
  const Py_ssize_t count = std::ssize(result.children);
  nb::object items = checked(result.kind == kList ? PyList_New(count) : PyTuple_New(count));
  for (Py_ssize_t i = 0; i < count; ++i) {
    PySequence_Fast_ITEMS(items.ptr())[i] = build(result.children[i], frame).release().ptr();
  }
  return result.kind == kCall ? result.payload(items) : items;
}

std::unique_ptr<Runner> Compiled::take_idle_runner() {
  if (idle_runner_ != nullptr && device_bytes_ >= kLargeRunnerBytes)
    std::erase(large_idlers(), this);
  return std::move(idle_runner_);
}

std::unique_ptr<Runner> Compiled::take_runner() {
  if (idle_runner_ != nullptr) return take_idle_runner();
  auto runner = std::make_unique<Runner>(executable_, Runner::Memory::kShared);
  connect_to_interpreter(*runner);
  return runner;
}

void Compiled::keep_runner(std::unique_ptr<Runner> runner) {
  if (idle_runner_ != nullptr) return;
  idle_runner_ = std::move(runner);
  device_bytes_ = idle_runner_->device_bytes();
  if (device_bytes_ < kLargeRunnerBytes) return;
  large_idlers().push_back(this);
  trim_idle_runners(kMostIdleBytes, this);
}

void Compiled::trim_idle_runners(int64_t most_bytes, const Compiled* spared) {
  std::vector<Compiled*>& idlers = large_idlers();
  int64_t bytes = 0;
  for (const Compiled* const idler : idlers) bytes += idler->device_bytes_;
  while (bytes > most_bytes && idlers.front() != spared) {
    bytes -= idlers.front()->device_bytes_;
    idlers.front()->take_idle_runner();
  }
}

void bind_compiled(nb::module_& module) {
  nb::class_<ExecutableHandle>(module, "Executable")
      .def("__init__",
           [](ExecutableHandle* self, const GraphHandle& graph, nb::handle options,
              nb::handle written) {
             CompileOptions own = to_options(options);
             auto output = static_cast<uint32_t>(graph.graph->outputs().size() - nb::len(written));
             for (const nb::handle input : written)
               own.in_place.push_back({nb::cast<uint32_t>(input), output++});
             new (self) ExecutableHandle{compile_in_place(graph.graph, own)};
           })
      .def_prop_ro(
          "depends_on_data",
          [](const ExecutableHandle& self) { return self.executable->segments() != nullptr; })
      .def_prop_ro("tier", [](const ExecutableHandle& self) { return self.executable->tier(); })
      .def("plan",
           [](const ExecutableHandle& self) { return from_text(self.executable->describe()); })
      .def("graph", [](const ExecutableHandle& self) {
        return GraphHandle{GraphPtr(self.executable, &self.executable->graph())};
      });
  static PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(traverse_bound<Compiled>)},
                                {}};
  nb::class_<Compiled>(module, "Compiled", nb::type_slots(slots))
      .def(nb::init<const ExecutableHandle&, nb::handle, nb::handle, nb::handle, nb::handle,
                    const GraphHandle*>(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def_prop_ro("executable",
                   [](const Compiled& self) { return ExecutableHandle{self.executable()}; })
      .def("view_only_dense", &Compiled::view_only_dense)
      .def("leave_results_on_gpu", &Compiled::leave_results_on_gpu)
      .def("defer_checks", &Compiled::defer_checks)
      .def("forbid_overlaps", &Compiled::forbid_overlaps)
      .def("__call__", [](Compiled& self, const nb::args& leaves) {
        Frame frame;
        MIND_CHECK(
            frame.signature.read(PySequence_Fast_ITEMS(leaves.ptr()), leaves.size(), nullptr, {}));
        self.check(frame.signature.leaves);
        return self.call(frame);
      });
}

}  // namespace mind::python
