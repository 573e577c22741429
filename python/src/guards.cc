#include "guards.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "bindings.h"

namespace mind::python {
namespace {

// Whether no program could tell them apart, but by `is`. It runs no Python code.
bool same_value(PyObject* a, PyObject* b) {
  if (a == b) return true;
  if (Py_TYPE(a) != Py_TYPE(b)) return false;
  if (PyFloat_CheckExact(a)) {
    return std::bit_cast<int64_t>(PyFloat_AS_DOUBLE(a)) ==
           std::bit_cast<int64_t>(PyFloat_AS_DOUBLE(b));
  }
  if (PyLong_CheckExact(a) || PyUnicode_CheckExact(a) || PyBytes_CheckExact(a)) {
    return PyObject_RichCompareBool(a, b, Py_EQ) == 1;
  }
  return false;
}

// No two states of any dicts share one. It is 0 for other objects, and from Python 3.12 on.
uint64_t version_of([[maybe_unused]] PyObject* dict) {
#if PY_VERSION_HEX < 0x030C0000
  if (PyDict_Check(dict)) return reinterpret_cast<PyDictObject*>(dict)->ma_version_tag;
#endif
  return 0;
}

PyObject* find_entry(PyObject* dict, PyObject* key, Py_ssize_t& position) {
  PyObject* name = nullptr;
  PyObject* value = nullptr;
  Py_ssize_t next = position;
  if (PyDict_Next(dict, &next, &name, &value) != 0 && same_value(name, key)) return value;
  if (PyUnicode_CheckExact(key) && PyDict_GetItem(dict, key) == nullptr) return nullptr;
  for (next = 0; PyDict_Next(dict, &next, &name, &value) != 0;) {
    if (!same_value(name, key)) continue;
    position = next - 1;
    return value;
  }
  return nullptr;
}

// For a result that its holder keeps alive. An error means that there is none.
PyObject* borrowed(PyObject* result) {
  if (result == nullptr) PyErr_Clear();
  Py_XDECREF(result);
  return result;
}

// Of a list, a tuple or a deque, whose length an earlier step has checked.
PyObject* item_at(PyObject* sequence, Py_ssize_t position) {
  if (PyList_Check(sequence)) return PyList_GET_ITEM(sequence, position);
  if (PyTuple_Check(sequence)) return PyTuple_GET_ITEM(sequence, position);
  return borrowed(PySequence_GetItem(sequence, position));
}

Py_ssize_t length_of(PyObject* container) {
  if (PyDict_Check(container)) return PyDict_GET_SIZE(container);
  if (PyList_Check(container) || PyTuple_Check(container)) return Py_SIZE(container);
  return PySequence_Size(container);
}

// Compares a dict's keys, or any container's items, with a tuple.
bool has_parts(PyObject* container, PyObject* expected, bool keys) {
  const Py_ssize_t count = PyTuple_GET_SIZE(expected);
  if (length_of(container) != count) return false;
  Py_ssize_t next = 0;
  for (Py_ssize_t i = 0; i < count; ++i) {
    PyObject* part = nullptr;
    if (PyDict_Check(container)) {
      PyDict_Next(container, &next, keys ? &part : nullptr, keys ? nullptr : &part);
    } else {
      part = item_at(container, i);
    }
    if (!same_value(part, PyTuple_GET_ITEM(expected, i))) return false;
  }
  return true;
}

bool has_elements(PyObject* array, const ArrayView& expected) {
  ArrayView spare;
  const ArrayView* const view = find_view(array, spare);
  if (view != nullptr && view->dense && view->device != Device::kCpu)
    return has_elements(copy_to_bunch(*view, Device::kCpu).ptr(), expected);
  return view != nullptr && view->dense && view->type() == expected.type() &&
         (view->byte_count() == 0 ||
          std::memcmp(view->data, expected.data, view->byte_count()) == 0);
}

std::vector<size_t> to_indices(nb::handle sequence) {
  std::vector<size_t> indices;
  for (const nb::handle index : sequence) indices.push_back(nb::cast<size_t>(index));
  return indices;
}

}  // namespace

Guards::Guards(const nb::tuple& objects, const nb::tuple& steps, const nb::tuple& formulas,
               const nb::tuple& distinct, const nb::tuple& predicates)
    : kept_(nb::make_tuple(objects, steps, formulas, predicates)),
      replaceable_(to_indices(distinct[0])),
      mutable_(to_indices(distinct[1])) {
  for (const nb::handle object : objects) objects_.push_back(object.ptr());
  for (const nb::handle predicate : predicates) predicates_.push_back(predicate.ptr());
  for (const nb::handle fields : steps) {
    const auto step = nb::borrow<nb::tuple>(fields);
    const auto check = static_cast<Check>(nb::cast<int>(step[5]));
    const bool takes_number = check == Check::kAlias || check == Check::kLength;
    steps_.push_back({.fetch = static_cast<Fetch>(nb::cast<int>(step[1])),
                      .check = check,
                      .holder = nb::cast<uint32_t>(step[0]),
                      .target = nb::cast<uint32_t>(step[4]),
                      .position = nb::cast<Py_ssize_t>(step[3]),
                      .number = takes_number ? nb::cast<Py_ssize_t>(step[6]) : 0,
                      .key = step[2].ptr(),
                      .expected = step[6].ptr()});
    MIND_CHECK(std::max(steps_.back().holder, steps_.back().target) < objects_.size());
  }
  for (const nb::handle fields : formulas) {
    const auto given = nb::borrow<nb::tuple>(fields);
    Formula& formula = formulas_.emplace_back();
    formula.function = given[0].is_none() ? nullptr : given[0].ptr();
    calls_functions_ |= formula.function != nullptr;
    for (const nb::handle pair : nb::tuple(given[1])) {
      const auto operand = nb::borrow<nb::tuple>(pair);
      const auto from = static_cast<Formula::From>(nb::cast<int>(operand[0]));
      const size_t index = from == Formula::From::kConstant ? 0 : nb::cast<size_t>(operand[1]);
      formula.operands.push_back({from, index, operand[1].ptr()});
    }
    formula.truth = PyBool_Check(given[2].ptr()) ? nb::cast<bool>(given[2]) : -1;
    if (formula.truth >= 0) continue;
    for (const nb::handle word : given[2]) formula.key.push_back(nb::cast<int64_t>(word));
  }
  if (steps_.size() == 1 && steps_[0].fetch == Fetch::kCode && steps_[0].check == Check::kEqual &&
      formulas_.empty() && predicates_.empty() && replaceable_.empty()) {
    only_function_ = objects_[steps_[0].holder];
    only_code_ = steps_[0].expected;
  }
}

bool Guards::hold(Signature& signature) {
  for (PyObject* const predicate : predicates_) {
    if (call_python(predicate).ptr() != Py_True) return false;
  }
  for (Step& step : steps_) {
    PyObject* const found = fetch(step);
    if (found == nullptr ? step.check != Check::kAbsent : !check(step, found)) return false;
    objects_[step.target] = found;
  }
  return are_distinct() &&
         (calls_functions_ ? evaluate_formulas(signature) : add_leaves(signature));
}

inline PyObject* Guards::fetch(Step& step) const {
  PyObject* const holder = objects_[step.holder];
  switch (step.fetch) {
    case Fetch::kSelf: return holder;
    case Fetch::kEntry:
      if (const uint64_t version = version_of(holder);
          version == 0 || version != step.searched_version) {
        step.entry = find_entry(holder, step.key, step.position);
        step.searched_version = version;
      }
      return step.entry;
    case Fetch::kItem: return item_at(holder, step.position);
    case Fetch::kCell: return PyCell_GET(holder);
    case Fetch::kDescriptor:
      return borrowed(Py_TYPE(step.key)->tp_descr_get(step.key, holder, nullptr));
    case Fetch::kCode: return PyFunction_GET_CODE(holder);
  }
  return nullptr;
}

inline bool Guards::check(Step& step, PyObject* found) const {
  switch (step.check) {
    case Check::kAbsent: return false;
    case Check::kEqual: return found == step.expected || same_value(found, step.expected);
    case Check::kType: return Py_TYPE(found) == reinterpret_cast<PyTypeObject*>(step.expected);
    case Check::kAlias: return found == objects_[step.number];
    case Check::kLength: return length_of(found) == step.number;
    case Check::kKeys:
    case Check::kItems: {
      const uint64_t version = version_of(found);
      if (version != 0 && version == step.compared_version) return true;
      if (!has_parts(found, step.expected, step.check == Check::kKeys)) return false;
      step.compared_version = version;
      return true;
    }
    case Check::kElements: return has_elements(found, bunch_view(step.expected));
  }
  return false;
}

bool Guards::are_distinct() const {
  for (const size_t one : replaceable_) {
    for (const size_t other : mutable_) {
      if (objects_[one] == objects_[other] && one != other) return false;
    }
  }
  return true;
}

bool Guards::add_leaves(Signature& signature) const {
  return std::ranges::all_of(formulas_, [&](const Formula& formula) {
    return signature.add_leaf(objects_[formula.operands[0].index], formula.key);
  });
}

bool Guards::evaluate_formulas(Signature& signature) const {
  using enum Formula::From;
  // A function may warn, which runs Python code, so the places' objects are owned first.
  std::vector<nb::object> found;
  for (const Formula& formula : formulas_) {
    for (const auto& operand : formula.operands) {
      if (operand.from == kPlace) found.push_back(nb::borrow(objects_[operand.index]));
    }
  }
  auto next = found.begin();
  std::vector<PyObject*> arguments;
  for (const Formula& formula : formulas_) {
    arguments.clear();
    for (const auto& [from, index, constant] : formula.operands) {
      arguments.push_back(from == kPlace  ? (next++)->ptr()
                          : from == kLeaf ? signature.leaves.at(index).object
                                          : constant);
    }
    const nb::object value =
        formula.function == nullptr
            ? nb::borrow(arguments[0])
            : nb::steal(vectorcall(formula.function, arguments.data(), arguments.size(), nullptr));
    if (!value) {
      // A new trace raises it again, at the user's line.
      if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
      PyErr_Clear();
      return false;
    }
    const bool fits = formula.truth >= 0 ? PyObject_IsTrue(value.ptr()) == formula.truth
                                         : signature.add_leaf(value.ptr(), formula.key);
    if (!fits) return false;
  }
  return true;
}

int Guards::traverse(visitproc visit, void* arg) const {
  Py_VISIT(kept_.ptr());
  return 0;
}

void bind_guards(nb::module_& module) {
  static PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(traverse_bound<Guards>)},
                                {}};
  nb::class_<Guards>(module, "Guards", nb::type_slots(slots))
      .def(nb::init<const nb::tuple&, const nb::tuple&, const nb::tuple&, const nb::tuple&,
                    const nb::tuple&>());
  module.def("same_elements", [](nb::handle array, nb::handle saved, bool may_copy) {
    const bool copies = may_copy && !view_of(array).dense;
    const nb::object dense = copies ? copy_to_bunch(view_of(array)) : nb::borrow(array);
    return has_elements(dense.ptr(), bunch_view(saved));
  });
  module.def("leaf_key", [](nb::handle leaf) {
    Signature signature;
    PyObject* const item = leaf.ptr();
    nb::list words;
    if (signature.read(&item, 1, nullptr, {}) && signature.leaves.size() == 1) {
      for (const int64_t word : signature.key) words.append(word);
    }
    return words;
  });
}

}  // namespace mind::python
