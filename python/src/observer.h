// Spares the package's own code the cost of being observed while a function is traced.
#pragma once

#include <span>

#include "host.h"

namespace mind::python {

// Turns the interpreter's hooks off for a call of an op, if no code of the user's can run in it.
class Unobserved {
 public:
  Unobserved(bool is_op, std::span<PyObject* const> arguments);
  ~Unobserved();
  Unobserved(const Unobserved&) = delete;
  Unobserved& operator=(const Unobserved&) = delete;

 private:
  PyThreadState* paused_ = nullptr;
};

}  // namespace mind::python
