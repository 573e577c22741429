// Tells Python which functions run while a function is traced. It uses the interpreter's profiling
// hook, which debuggers and coverage tools leave free, and passes each event on to any profiler.
#include "observer.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "bindings.h"

namespace mind::python {
namespace {

// As in mindc/flow/_outside/policy.py.
enum class Role : uint8_t { kOwn, kFollowed, kReflective, kLibrary, kMuted };

class Observer {
 public:
  explicit Observer(nb::handle listener) : listener_(listener) {}

  nb::object run(nb::handle function) {
    PyThreadState* const thread = PyThreadState_Get();
    next_hook_ = thread->c_profilefunc;
    next_object_ = nb::borrow(thread->c_profileobj);
    const nb::capsule self(this);
    PyEval_SetProfile(hook, self.ptr());
    nb::object result;
    std::exception_ptr failure;
    try {
      result = call_python(function);
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    const bool was_replaced = thread->c_profileobj != self.ptr();
    PyEval_SetProfile(next_hook_, next_object_.ptr());
    if (failure) std::rethrow_exception(failure);
    if (was_replaced) call_python(listener_.attr("on_interrupted"));
    return result;
  }

  // Whether no debugger or profiler wants the thread's events as well.
  static bool listens_alone(const PyThreadState& thread) {
    if (thread.c_profilefunc != hook || thread.c_tracefunc != nullptr) return false;
    const Observer* last = &of(thread.c_profileobj);
    while (last->next_hook_ == hook) last = &of(last->next_object_.ptr());
    return last->next_hook_ == nullptr;
  }

 private:
  static Observer& of(PyObject* capsule) {
    return *static_cast<Observer*>(PyCapsule_GetPointer(capsule, nullptr));
  }

  struct Running {
    PyFrameObject* frame;
    Role role;
    PyObject* builtin;  // Set for a built-in function that is muted.
  };
  struct Known {
    nb::object code;
    Role role;
  };

  static int hook(PyObject* capsule, PyFrameObject* frame, int event, PyObject* argument) {
    Observer& self = of(capsule);
    if (self.next_hook_ != nullptr &&
        self.next_hook_(self.next_object_.ptr(), frame, event, argument) != 0) {
      return -1;
    }
    try {
      self.handle(frame, event, argument);
      return 0;
    } catch (const std::exception&) {
      raise_current_exception();
      return -1;
    }
  }

  void handle(PyFrameObject* frame, int event, PyObject* argument) {
    const Role present = stack_.empty() ? Role::kOwn : stack_.back().role;
    if (event == PyTrace_CALL) {
      stack_.push_back({frame, present == Role::kMuted ? present : enter(frame, present), nullptr});
    } else if (event == PyTrace_C_CALL) {
      if (present == Role::kOwn || present == Role::kMuted) return;
      call_builtin(frame, argument);
    } else if (!stack_.empty() && stack_.back().frame == frame &&
               (stack_.back().builtin == nullptr) == (event == PyTrace_RETURN)) {
      stack_.pop_back();
      if (event != PyTrace_RETURN || argument == nullptr || stack_.empty()) return;
      if (stack_.back().role != Role::kReflective) return;
      call_python(listener_.attr("on_result"),
                  nb::handle(reinterpret_cast<PyObject*>(stack_.back().frame)),
                  nb::handle(argument));
    }
  }

  void call_builtin(PyFrameObject* frame, PyObject* function) {
    if (!PyCFunction_Check(function)) return;
    const PyMethodDef* const definition = reinterpret_cast<PyCFunctionObject*>(function)->m_ml;
    if (harmless_.contains(definition)) return;
    const auto role = static_cast<Role>(
        nb::cast<int>(call_python(listener_.attr("on_builtin"), nb::handle(function))));
    if (role == Role::kOwn) harmless_.insert(definition);
    if (role == Role::kMuted) stack_.push_back({frame, role, function});
  }

  Role enter(PyFrameObject* frame, Role caller) {
    const nb::handle frame_object(reinterpret_cast<PyObject*>(frame));
    const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
    auto known = known_.find(code.ptr());
    if (known == known_.end()) {
      const auto role =
          static_cast<Role>(nb::cast<int>(call_python(listener_.attr("on_code"), frame_object)));
      known = known_.emplace(code.ptr(), Known{code, role}).first;
    }
    const Role role = known->second.role;
    if (role == Role::kLibrary && caller == Role::kOwn) return Role::kOwn;
    if (role == Role::kReflective) call_python(listener_.attr("on_reflection"), frame_object);
    if (role == Role::kLibrary && caller != Role::kLibrary) {
      call_python(listener_.attr("on_library"), frame_object);
    }
    return role;
  }

  nb::handle listener_;
  Py_tracefunc next_hook_ = nullptr;
  nb::object next_object_;
  std::vector<Running> stack_;
  std::unordered_map<PyObject*, Known> known_;
  std::unordered_set<const PyMethodDef*> harmless_;
};

bool is_plain(PyObject* value, int depth) {
  if (PyTuple_CheckExact(value) || PyList_CheckExact(value)) {
    return depth < 2 && std::ranges::all_of(items_of(value), [&](PyObject* item) {
             return is_plain(item, depth + 1);
           });
  }
  // Bunch's second base is that of all the package's arrays.
  auto* const array_type =
      reinterpret_cast<PyTypeObject*>(PyTuple_GET_ITEM(package.bunch_type->tp_bases, 1));
  return value == Py_None || PyFloat_CheckExact(value) || PyLong_CheckExact(value) ||
         PyBool_Check(value) || PyUnicode_CheckExact(value) || PySlice_Check(value) ||
         Py_TYPE(value) == package.ndarray_type || PyObject_TypeCheck(value, array_type) != 0 ||
         PyObject_TypeCheck(value, package.numpy_dtype_type) != 0;
}

}  // namespace

Unobserved::Unobserved(bool is_op, std::span<PyObject* const> arguments) {
  if (!is_op) return;
  PyThreadState* const thread = PyThreadState_Get();
  if (thread->tracing > 0 || !Observer::listens_alone(*thread)) return;
  if (!std::ranges::all_of(arguments, [](PyObject* item) { return is_plain(item, 0); })) return;
  PyThreadState_EnterTracing(paused_ = thread);
}

Unobserved::~Unobserved() {
  if (paused_ != nullptr) PyThreadState_LeaveTracing(paused_);
}

void bind_observer(nb::module_& module) {
  module.def("observe", [](nb::handle listener, nb::handle function) {
    return Observer(listener).run(function);
  });
  module.def("is_inside_hook", [] { return PyThreadState_Get()->tracing > 0; });
}

}  // namespace mind::python
