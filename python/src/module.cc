#include "bindings.h"
#include "cuda/install.h"

NB_MODULE(_core, module) {
  using namespace mind::python;
  // The ops' caches are meant to last until the process ends.
  nb::set_leak_warnings(false);
  mind::cuda::install();
  bind_host(module);
  bind_array(module);
  bind_devices(module);
  bind_trace(module);
  bind_extents(module);
  bind_ops(module);
  bind_compiled(module);
  bind_function(module);
  bind_guards(module);
  bind_observer(module);
  bind_model(module);
  bind_extreme(module);
  bind_engines(module);
  bind_machine(module);
  bind_profile(module);
}
