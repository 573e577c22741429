// Each file adds its own names to the module `mindc._core`. _core.pyi gives their types.
#pragma once

#include "host.h"

namespace mind::python {

// The tp_traverse of a bound class that holds Python objects, so that cycles through it are freed.
template <class Bound>
int traverse_bound(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  return nb::inst_ready(self) ? nb::inst_ptr<Bound>(self)->traverse(visit, arg) : 0;
}

void bind_host(nb::module_& module);
void bind_array(nb::module_& module);
void bind_devices(nb::module_& module);
void bind_trace(nb::module_& module);
void bind_extents(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_compiled(nb::module_& module);
void bind_function(nb::module_& module);
void bind_guards(nb::module_& module);
void bind_observer(nb::module_& module);
void bind_model(nb::module_& module);
void bind_extreme(nb::module_& module);
void bind_engines(nb::module_& module);
void bind_machine(nb::module_& module);
void bind_profile(nb::module_& module);

}  // namespace mind::python
