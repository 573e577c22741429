// ExtremeEngine, whose `infer` is a raw method because nanoseconds count.
#include <algorithm>

#include "array.h"
#include "bindings.h"
#include "engines/extreme_engine.h"
#include "engines/samples.h"

namespace mind::python {
namespace {

// Below this, handing the interpreter's lock over would cost too large a share of the call.
constexpr int64_t kBytesWorthTheGil = 1 << 19;

std::vector<Tensor> copy_all(nb::handle arrays) {
  std::vector<Tensor> tensors;
  for (const nb::handle array : arrays) tensors.push_back(copy_to_tensor(array));
  return tensors;
}

bool runs_for_long(const plan::Plan& plan) {
  int64_t bytes = 0;
  for (const plan::Buffer& buffer : plan.buffers) bytes += buffer.bytes;
  return bytes >= kBytesWorthTheGil || std::ranges::any_of(plan.steps, [](const plan::Step& step) {
           return std::holds_alternative<plan::LoopNext>(step.action);
         });
}

// A tensor's type, with and without its batch axis.
struct Port {
  size_t index;
  const std::string* name;
  TensorType full;
  TensorType bare;
  Dims full_extents = full.shape;
  Dims bare_extents = bare.shape;

  Port(size_t position, const NamedTensor& own)
      : index(position),
        name(&own.name),
        full(own.tensor.type()),
        bare{full.dtype, engines::without_batch_axis(full.shape)} {}

  bool takes(const ArrayView& view) const {
    return view.dense && view.dtype == full.dtype &&
           (view.layout.shape == full_extents || view.layout.shape == bare_extents);
  }
};

class Extreme {
 public:
  Extreme(const Model& model, nb::handle examples, const nb::dict& state, int threads)
      : engine_(model, copy_all(examples), threads, run_signal_handlers, {}, print_in_python),
        inputs_(engine_.inputs().size()),
        outputs_(engine_.outputs().size()),
        releases_gil_(runs_for_long(engine_.session().executable().plan())) {
    for (const auto [input, output] : state) engine_.carry(to_text(input), to_text(output));
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!engine_.is_carried(i)) arguments_.emplace_back(i, engine_.inputs()[i]);
    }
    for (size_t i = 0; i < outputs_.size(); ++i) results_.emplace_back(i, engine_.outputs()[i]);
  }

  nb::object infer(nb::handle self, std::span<PyObject* const> given, PyObject* out) {
    const Turn turn(busy_, "ExtremeEngine");
    nb::object converted;
    if (bind_arguments(given) != nullptr) {
      nb::list originals;
      for (PyObject* const argument : given) originals.append(nb::handle(argument));
      converted = nb::tuple(call_python(self.attr("_convert"), originals));
      if (const Port* port = bind_arguments(items_of(converted.ptr()))) {
        fail(Code::kBadInput, "input ", *port->name, " should be ", port->full, ", but is ",
             view_of(nb::object(converted[port - arguments_.data()])).type());
      }
    }
    nb::object results = out != Py_None ? bind_out(out) : new_results();
    const auto run = [&] { engine_.run(inputs_.data(), outputs_.data()); };
    releases_gil_ ? without_gil(run) : run();
    return results;
  }

  void reset() {
    const Turn turn(busy_, "ExtremeEngine");
    engine_.reset();
  }

  nb::dict state() {
    const Turn turn(busy_, "ExtremeEngine");
    nb::dict values;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const auto& [name, tensor] = engine_.inputs()[i];
      if (!engine_.is_carried(i)) continue;
      values[from_text(name)] = copy_to_bunch(tensor_view(tensor));
    }
    for (const auto& [name, tensor] : engine_.session().state())
      values[from_text(name)] = from_tensor(tensor);
    return values;
  }

 private:
  // Null unless it is an array that the port takes as it lies.
  const ArrayView* read(PyObject* array, const Port& port) {
    const ArrayView* const view = find_view(array, ndarray_);
    return view != nullptr && view->device == Device::kCpu && port.takes(*view) ? view : nullptr;
  }

  // The first port that does not take its argument, or null.
  const Port* bind_arguments(std::span<PyObject* const> given) {
    if (given.size() != arguments_.size()) {
      fail(Code::kBadInput, "infer takes ", arguments_.size(), " inputs, but got ", given.size());
    }
    lacks_batch_axis_ = false;
    for (size_t i = 0; i < given.size(); ++i) {
      const Port& port = arguments_[i];
      const ArrayView* const view = read(given[i], port);
      if (view == nullptr) return &port;
      lacks_batch_axis_ |= view->layout.shape.size() != port.full.shape.size();
      inputs_[port.index] = view->data;
    }
    return nullptr;
  }

  nb::object new_results() {
    const auto make = [&](const Port& port) {
      nb::object bunch = new_bunch(lacks_batch_axis_ ? port.bare : port.full);
      outputs_[port.index] = bunch_view(bunch).data;
      return bunch;
    };
    if (results_.size() == 1) return make(results_[0]);
    if (results_.empty()) return nb::none();
    nb::object tuple = checked(PyTuple_New(std::ssize(results_)));
    for (const Port& port : results_) {
      PyTuple_SET_ITEM(tuple.ptr(), port.index, make(port).release().ptr());
    }
    return tuple;
  }

  nb::object bind_out(PyObject* out) {
    const std::span<PyObject* const> arrays =
        PyTuple_Check(out) ? items_of(out) : std::span(&out, 1);
    if (arrays.size() != results_.size()) {
      fail(Code::kBadInput, "out has ", arrays.size(), " arrays for ", results_.size(), " outputs");
    }
    for (const Port& port : results_) {
      const ArrayView* const view = read(arrays[port.index], port);
      if (view == nullptr || !view->writable) {
        fail(Code::kBadInput, "out for ", *port.name, " should be a dense, writable ", port.full,
             " on the CPU");
      }
      outputs_[port.index] = view->data;
    }
    return nb::borrow(out);
  }

  engines::ExtremeEngine engine_;
  std::vector<Port> arguments_;  // The inputs that are not carried.
  std::vector<Port> results_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  ArrayView ndarray_;
  bool releases_gil_;
  bool lacks_batch_axis_ = false;
  bool busy_ = false;
};

PyObject* infer(PyObject* self, PyObject* const* arguments, Py_ssize_t count, PyObject* keywords) {
  return guarded([&] {
    if (!nb::inst_ready(self)) fail(Code::kBadInput, "the engine has not been initialised");
    PyObject* out = Py_None;
    for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
      if (PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, i), "out") != 0) {
        fail(Code::kBadInput, "infer takes its inputs by position, and no keyword but out");
      }
      out = arguments[count + i];
    }
    return nb::inst_ptr<Extreme>(self)->infer(self, {arguments, static_cast<size_t>(count)}, out);
  });
}

PyMethodDef methods[] = {
    {"infer", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(infer)),
     METH_FASTCALL | METH_KEYWORDS,
     "infer($self, /, *inputs, out=None)\n--\n\nRuns the model on the inputs that are not "
     "carried."},
    {}};
PyType_Slot slots[] = {{Py_tp_methods, methods}, {}};

}  // namespace

void bind_extreme(nb::module_& module) {
  nb::class_<Extreme>(module, "Extreme", nb::type_slots(slots))
      .def(nb::init<const Model&, nb::handle, const nb::dict&, int>())
      .def("reset", &Extreme::reset, "Gives the state its first values again.")
      .def_prop_ro("state", &Extreme::state,
                   "A copy of each carried input, and of the model's own state.");
}

}  // namespace mind::python
