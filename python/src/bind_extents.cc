// Symbolic extents. flow/_traced_number.py wraps them, so that they behave as Python's integers.
#include "base/symbols.h"
#include "bindings.h"
#include "host.h"
#include "runtime/executable_cache.h"
#include "staging.h"

namespace mind::python {
namespace {

struct ExtentHandle {
  Dim value;
  std::shared_ptr<Symbols> symbols;
};

PyObject* make_traced_number = nullptr;

// Beyond this, Python's integers and ours could part ways.
constexpr int64_t kLargestResult = int64_t{1} << 60;

const ExtentHandle* handle_in(nb::handle number) {
  if (PyLong_Check(number.ptr())) return nullptr;
  const nb::object held = nb::getattr(number, "_extent", nb::none());
  return nb::isinstance<ExtentHandle>(held) ? nb::inst_ptr<ExtentHandle>(held) : nullptr;
}

// None if it takes the operands' values.
nb::object apply(const nb::str& python_name, nb::handle left, nb::handle right) {
  const std::string_view name = python_name.c_str();
  const Dim a = to_extent(left);
  const Dim b = to_extent(right);
  if (name == "eq" || name == "ne") return nb::bool_((a == b) == (name == "eq"));
  if (name == "lt" || name == "ge") return nb::bool_((a < b) == (name == "lt"));
  if (name == "gt" || name == "le") return nb::bool_((a > b) == (name == "gt"));
  Dim result;
  if (name == "add" || name == "sub" || name == "mul") {
    result = name == "add" ? a + b : name == "sub" ? a - b : a * b;
  } else if ((name == "floordiv" || name == "mod") && stays_within(b, 1, INT64_MAX)) {
    result = name == "mod" ? a - floor_quotient(a, b) * b : floor_quotient(a, b);
  } else {
    return nb::none();
  }
  return stays_within(result, -kLargestResult, kLargestResult) ? from_extent(result) : nb::none();
}

}  // namespace

bool is_open_extent(nb::handle number) { return handle_in(number) != nullptr; }

Dim to_extent(nb::handle number) {
  if (const ExtentHandle* handle = handle_in(number)) return handle->value;
  const Py_ssize_t value = PyNumber_AsSsize_t(number.ptr(), PyExc_ValueError);
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

Shape to_shape(nb::handle sequence) {
  Shape shape;
  for (const nb::handle item : sequence) shape.push_back(to_extent(item));
  return shape;
}

nb::object from_extent(Dim extent) {
  if (is_pinned(extent)) return nb::int_(low_bound(extent));
  return call_python(
      make_traced_number,
      nb::cast(ExtentHandle{extent, extent.expression()->table->shared_from_this()}));
}

void bind_extents(nb::module_& module) {
  nb::class_<ExtentHandle>(module, "Extent")
      .def_static("install", [](nb::callable make) { make_traced_number = make.release().ptr(); })
      .def_static("apply", apply)
      .def_static(
          "surely_equal",
          [](nb::handle a, nb::handle b) { return surely_equal(to_extent(a), to_extent(b)); })
      .def_prop_ro("hint", [](const ExtentHandle& self) { return hint_of(self.value); })
      .def("pin", [](const ExtentHandle& self) { return int64_t{self.value}; })
      .def("stays_within", [](const ExtentHandle& self, int64_t least,
                              int64_t most) { return stays_within(self.value, least, most); })
      .def("require_within", [](const ExtentHandle& self, int64_t least,
                                int64_t most) { return must_be_in(self.value, least, most); })
      .def("__str__", [](const ExtentHandle& self) {
        return from_text(knowledge_of(self.value) == Knowledge::kGiven ? cat(hint_of(self.value))
                                                                       : cat(self.value));
      });
  nb::class_<ExtentHistory>(module, "ExtentHistory")
      .def(nb::init<>())
      .def("generalize", [](ExtentHistory& self, nb::handle extents) {
        std::vector<int64_t> given;
        for (const nb::handle extent : extents) given.push_back(nb::cast<int64_t>(extent));
        nb::list pattern;
        for (const int64_t entry : self.generalize(given)) pattern.append(entry);
        return pattern;
      });
}

}  // namespace mind::python
