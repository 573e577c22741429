#include "host.h"

#include "base/diagnostics.h"
#include "bindings.h"
#include "os/threads.h"

namespace mind::python {
namespace {

// A daemon thread that asks for the lock during shutdown is unwound by force. That would release
// Python objects without the lock, so it waits for the process to end instead.
template <class Acquire>
auto acquire_or_wait(const Acquire& acquire) {
  try {
    return acquire();
  } catch (...) {
    for (;;) os::sleep_for(std::chrono::minutes(1));
  }
}

void with_gil(FunctionRef<void()> work) {
  struct Release {
    PyGILState_STATE state;
    ~Release() { PyGILState_Release(state); }
  } const release{acquire_or_wait(PyGILState_Ensure)};
  work();
}

void raise_error(const Error& error) {
  std::string message;
  for (const Diagnostic& diagnostic : diagnostics_of(error)) {
    message += cat(message.empty() ? "" : "\n", diagnostic.describe());
  }
  const nb::object raised =
      call_python(package.make_error, nb::int_(static_cast<int>(error.code)), from_text(message));
  PyErr_SetObject(raised.type().ptr(), raised.ptr());
}

PyTypeObject* kept_type(nb::handle type) {
  return reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr());
}

void install(const nb::type_object& bunch, const nb::type_object& token, const nb::dict& by_name,
             nb::callable make_error) {
  nb::list dtypes;
  for (const DTypeTraits& dtype : kDTypeTraits) dtypes.append(by_name[dtype.name]);
  const nb::module_ numpy = nb::module_::import_("numpy");
  package = {kept_type(bunch),
             kept_type(token),
             kept_type(numpy.attr("ndarray")),
             kept_type(numpy.attr("dtype")),
             nb::tuple(dtypes).release().ptr(),
             make_error.release().ptr()};
}

}  // namespace

Package package;
int tracing_threads = 0;
thread_local bool thread_is_tracing = false;
int chosen_threads = 0;

PyObject* vectorcall(nb::handle callable, PyObject* const* arguments, size_t count,
                     PyObject* keywords) {
  return acquire_or_wait(
      [&] { return PyObject_Vectorcall(callable.ptr(), arguments, count, keywords); });
}

void raise_current_exception() {
  try {
    try {
      throw;
    } catch (const Error& error) {
      raise_error(error);
    }
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::bad_cast&) {
    PyErr_SetString(PyExc_TypeError, "an argument has the wrong type");
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

void without_gil(FunctionRef<void()> work) {
  PyThreadState* const state = PyEval_SaveThread();
  std::exception_ptr failure;
  try {
    work();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  acquire_or_wait([&] { PyEval_RestoreThread(state); });
  if (failure) std::rethrow_exception(failure);
}

void run_signal_handlers() {
  with_gil([] {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  });
}

void print_in_python(std::string_view line) {
  with_gil([&] { call_python(nb::module_::import_("builtins").attr("print"), from_text(line)); });
}

void connect_to_interpreter(Runner& runner) {
  runner.on_print = print_in_python;
  runner.on_poll = run_signal_handlers;
}

std::string to_text(nb::handle text) {
  const nb::object bytes =
      checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
  return {PyBytes_AS_STRING(bytes.ptr()), static_cast<size_t>(PyBytes_GET_SIZE(bytes.ptr()))};
}

nb::object from_text(std::string_view text) {
  const auto size = static_cast<Py_ssize_t>(text.size());
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size goes with it.
  return checked(PyUnicode_DecodeUTF8(text.data(), size, "surrogateescape"));
}

Dims to_dims(nb::handle sequence) {
  Dims dims;
  for (const nb::handle item : sequence) {
    dims.push_back(PyNumber_AsSsize_t(item.ptr(), PyExc_ValueError));
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
  }
  return dims;
}

nb::object from_dims(const Dims& dims) {
  nb::object tuple = checked(PyTuple_New(dims.size()));
  for (int axis = 0; axis < dims.size(); ++axis) {
    PyTuple_SET_ITEM(tuple.ptr(), axis, checked(PyLong_FromLongLong(dims[axis])).release().ptr());
  }
  return tuple;
}

DType to_dtype(nb::handle dtype) {
  for (int code = 0; code < kDTypeCount; ++code) {
    if (PyTuple_GET_ITEM(package.dtypes, code) == dtype.ptr()) return static_cast<DType>(code);
  }
  fail(Code::kDTypeNotAllowed, to_text(nb::repr(dtype)), " is not a dtype that mindc has");
}

nb::object from_dtype(DType dtype) {
  return nb::borrow(PyTuple_GET_ITEM(package.dtypes, static_cast<int>(dtype)));
}

CompileOptions to_options(nb::handle options) {
  const nb::object threads = options.attr("num_threads");
  return {.opt_level = nb::cast<int>(options.attr("opt_level")),
          .enable_fusion = nb::cast<bool>(options.attr("enable_fusion")),
          .check_nans = nb::cast<bool>(options.attr("check_nans")),
          .threads = threads.is_none() ? chosen_threads : nb::cast<int>(threads),
          .fast_math = nb::cast<bool>(options.attr("fast_math")),
          .device = device_from_name(to_text(options.attr("target"))).value()};
}

void bind_host(nb::module_& module) {
  nb::register_exception_translator([](const std::exception_ptr& exception, void*) {
    try {
      std::rethrow_exception(exception);
    } catch (const Error&) {
      raise_current_exception();
    }
  });
  module.def("install", install);
  module.def("set_tracing", [](bool tracing) {
    tracing_threads += static_cast<int>(tracing) - static_cast<int>(thread_is_tracing);
    thread_is_tracing = tracing;
  });
}

}  // namespace mind::python
