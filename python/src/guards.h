// Checks that what a trace read from outside its arguments is still the same.
#pragma once

#include "signature.h"

namespace mind::python {

// A list of steps, each of which fetches one object out of another and compares it.
// mindc/flow/_outside/place.py writes it. Everything here needs the interpreter's lock.
class Guards {
 public:
  // _core.pyi describes the arguments.
  Guards(const nb::tuple& objects, const nb::tuple& steps, const nb::tuple& formulas,
         const nb::tuple& distinct, const nb::tuple& predicates);

  // If they hold, the outside arrays and numbers that are inputs have joined the leaves.
  bool hold(Signature& signature);

  // The same with next to no work, for a function that read nothing but its own code. Else false.
  bool hold_at_a_glance() const {
    return only_function_ != nullptr && PyFunction_GET_CODE(only_function_) == only_code_;
  }

  int traverse(visitproc visit, void* arg) const;

 private:
  enum class Fetch : uint8_t { kSelf, kEntry, kItem, kCell, kDescriptor, kCode };
  enum class Check : uint8_t { kAbsent, kEqual, kType, kAlias, kLength, kKeys, kItems, kElements };

  struct Step {
    Fetch fetch;
    Check check;
    uint32_t holder;
    uint32_t target;
    Py_ssize_t position;  // Of an item, or where a dict's entry was last found.
    Py_ssize_t number;    // A length, or the index of the object that this one must be.
    PyObject* key;
    PyObject* expected;
    // A dict need not be searched or compared again while it has the version that it had then.
    uint64_t searched_version = 0;
    PyObject* entry = nullptr;
    uint64_t compared_version = 0;
  };
  // An outside array or number, or what a function makes of those and of earlier leaves.
  struct Formula {
    enum class From : uint8_t { kPlace, kLeaf, kConstant };
    struct Operand {
      From from;
      size_t index;
      PyObject* constant;
    };
    PyObject* function;  // Null for the only operand itself.
    std::vector<Operand> operands;
    std::vector<int64_t> key;  // Of the leaf that it gives.
    int truth;                 // For a condition, which gives no leaf. Otherwise -1.
  };

  PyObject* fetch(Step& step) const;
  bool check(Step& step, PyObject* found) const;
  bool are_distinct() const;
  bool add_leaves(Signature& signature) const;
  bool evaluate_formulas(Signature& signature) const;

  PyObject* only_function_ = nullptr;
  PyObject* only_code_ = nullptr;
  nb::tuple kept_;                  // Owns every object that is named below.
  std::vector<PyObject*> objects_;  // Borrowed. No Python code runs while they are in use.
  std::vector<Step> steps_;
  std::vector<Formula> formulas_;
  bool calls_functions_ = false;
  std::vector<size_t> replaceable_;  // Each of these must differ from the rest of `mutable_`.
  std::vector<size_t> mutable_;
  std::vector<PyObject*> predicates_;
};

}  // namespace mind::python
