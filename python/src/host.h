// The interpreter as the bindings see it: its errors, its lock, and the package's own classes.
#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <string>

#include "base/function_ref.h"
#include "runtime/executable.h"

namespace mind::python {

namespace nb = nanobind;

// What the package hands over as it is imported. These live as long as the process.
struct Package {
  PyTypeObject* bunch_type = nullptr;
  PyTypeObject* token_type = nullptr;  // Its instances enter a signature by identity.
  PyTypeObject* ndarray_type = nullptr;
  PyTypeObject* numpy_dtype_type = nullptr;
  PyObject* dtypes = nullptr;  // A tuple in the order of DType.
  PyObject* make_error = nullptr;
};
extern Package package;

// Turns the exception that is being handled into Python's.
void raise_current_exception();

// For a raw CPython slot, which no exception may leave.
template <class Body>
PyObject* guarded(const Body& body) {
  try {
    return body().release().ptr();
  } catch (const std::exception&) {
    raise_current_exception();
    return nullptr;
  }
}

// Takes over a new reference, or throws the error that a null one stands for.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// Of a list or a tuple.
inline std::span<PyObject* const> items_of(PyObject* sequence) {
  return {PySequence_Fast_ITEMS(sequence), static_cast<size_t>(Py_SIZE(sequence))};
}

// `PyObject_Vectorcall`. Python code gives up the lock at any moment, and a daemon thread that does
// so during shutdown then waits for the process to end.
PyObject* vectorcall(nb::handle callable, PyObject* const* arguments, size_t count,
                     PyObject* keywords = nullptr);
template <class... Handles>
nb::object call_python(nb::handle callable, const Handles&... arguments) {
  const std::array<PyObject*, sizeof...(Handles)> items = {nb::handle(arguments).ptr()...};
  return checked(vectorcall(callable, items.data(), items.size()));
}

// Lets other Python threads run meanwhile.
void without_gil(FunctionRef<void()> work);

// With or without the interpreter's lock. It throws what a handler raises, as for Ctrl-C.
void run_signal_handlers();

// To sys.stdout, with or without the interpreter's lock.
void print_in_python(std::string_view line);

// Keeps a second call out of an object that serves one at a time.
class Turn {
 public:
  Turn(bool& busy, std::string_view kind) : busy_(busy) {
    if (busy_)
      throw_error(Code::kInterrupted, cat("this ", kind, " is in use by another call"),
                  "give each thread one of its own");
    busy_ = true;
  }
  ~Turn() { busy_ = false; }

 private:
  bool& busy_;
};

// Sends the runner's printed lines to sys.stdout, and lets Ctrl-C stop it.
void connect_to_interpreter(Runner& runner);

// Whether this thread is inside a function that is being traced.
extern int tracing_threads;
extern thread_local bool thread_is_tracing;
inline bool is_tracing() { return tracing_threads != 0 && thread_is_tracing; }

// What `flow.set_num_threads` chose, or 0 for the default.
extern int chosen_threads;

// Bytes that are not UTF-8 survive both ways, as they do in os.fsdecode.
std::string to_text(nb::handle text);
nb::object from_text(std::string_view text);

Dims to_dims(nb::handle sequence);
nb::object from_dims(const Dims& dims);
DType to_dtype(nb::handle dtype);
nb::object from_dtype(DType dtype);
// From a mindc.flow.Options.
CompileOptions to_options(nb::handle options);

}  // namespace mind::python
