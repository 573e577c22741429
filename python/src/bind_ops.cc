// The table of ops, for Python. flow/_table.py has already applied NumPy's conventions, so the
// arguments are positional and of the types that the signatures name.
#include "base/float_mode.h"
#include "bindings.h"
#include "ops/indexing.h"
#include "ops/losses.h"
#include "ops/reduce.h"
#include "ops/schema.h"
#include "staging.h"

namespace mind::python {
namespace {

using namespace ops;

Scalar to_number(nb::handle number) {
  PyObject* const object = number.ptr();
  if (PyBool_Check(object)) return {DType::kBool, static_cast<uint64_t>(object == Py_True)};
  if (int64_t value = 0; PyLong_Check(object) && nb::try_cast(number, value)) {
    return Scalar::of(DType::kI64, value);
  }
  if (uint64_t value = 0; PyLong_Check(object) && nb::try_cast(number, value)) {
    return Scalar::of(DType::kU64, value);
  }
  const double value = PyFloat_AsDouble(object);
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return Scalar::of(DType::kF64, value);
}

Argument to_number_or_extent(nb::handle number) {
  return is_open_extent(number) ? Argument(to_extent(number)) : to_number(number);
}

std::optional<Dim> to_bound(const nb::object& bound) {
  return bound.is_none() ? std::nullopt : std::optional(to_extent(bound));
}

Value to_tensor(Builder& builder, nb::handle given) {
  if (!nb::isinstance<NodeHandle>(given))
    fail(Code::kTypeMismatch, "expected an array, not ", to_text(nb::repr(given)));
  return to_value(builder, given);
}

Argument to_argument(Builder& builder, std::string_view op, const Parameter& parameter,
                     nb::handle given) {
  if (given.is_none() && parameter.fallback == "none") return default_of(parameter);
  switch (parameter.type) {
    case Type::kOperand:
    case Type::kFloat:
    case Type::kScalar:
      if (!nb::isinstance<NodeHandle>(given)) return to_number_or_extent(given);
      [[fallthrough]];
    case Type::kTensor:
    case Type::kData:
    case Type::kIndices:
    case Type::kBools:
    case Type::kSeed: return to_tensor(builder, given);
    case Type::kTensors: return to_values(builder, given);
    case Type::kNumber: return to_number_or_extent(given);
    case Type::kInt:
    case Type::kExtent: return to_extent(given);
    case Type::kInts:
    case Type::kExtents:
    case Type::kShape: return to_shape(given);
    case Type::kBool: return Scalar::of(DType::kBool, nb::cast<bool>(given));
    case Type::kDType: return to_dtype(given);
    case Type::kText: return to_text(given);
    case Type::kChoice: return choice_of(op, parameter, to_text(given));
    case Type::kPadding: break;
  }
  if (nb::isinstance<nb::str>(given)) return named_padding(op, to_text(given));
  return Amounts{Padding::kAsGiven, to_shape(nb::object(given[0])), to_shape(nb::object(given[1])),
                 nb::cast<bool>(given[2])};
}

Value label_weight(Value scores, Value labels, Value weights, int64_t ignore_index) {
  return total_label_weight(scores, labels, {weights, ignore_index});
}

Value require(Value condition, std::string_view why) {
  prim::assert_that(all(condition), std::string(why));
  return condition;
}

// The package stages these itself, and offers them to nobody.
constexpr Schema kPrivateOps[] = {
    define<prim::identity>("identity(x: tensor)", ""),
    define<require>("require(condition: bools, why: text)", ""),
    define<label_weight>(
        "label_weight(scores: data, labels: indices, weight: data = none, ignore_index: int)", ""),
};

// Arguments at the end may be left to their defaults.
nb::object emit(Builder& builder, const Schema& op, const nb::tuple& given) {
  const DefaultFloatMode float_mode;
  const ops::Signature signature(op.signature);
  MIND_CHECK(given.size() <= signature.count);
  Argument arguments[ops::Signature::kMaxParameters];
  for (size_t i = 0; i < signature.count; ++i) {
    const Parameter& parameter = signature.parameters[i];
    arguments[i] = i < given.size() ? to_argument(builder, signature.name, parameter, given[i])
                                    : default_of(parameter);
  }
  return from_values(op.build(builder, arguments));
}

std::vector<Index> to_subscript(Builder& builder, nb::handle items) {
  std::vector<Index> indices;
  for (const nb::handle item : items) {
    if (item.is_none()) {
      indices.emplace_back(NewAxis{});
    } else if (item.ptr() == Py_Ellipsis) {
      indices.emplace_back(Ellipsis{});
    } else if (PySlice_Check(item.ptr())) {
      indices.emplace_back(Slice{to_bound(item.attr("start")), to_bound(item.attr("stop")),
                                 to_bound(item.attr("step")).value_or(1)});
    } else if (nb::isinstance<NodeHandle>(item)) {
      indices.emplace_back(to_value(builder, item));
    } else {
      indices.emplace_back(to_extent(item));
    }
  }
  return indices;
}

// x[items], or with a value the copy of x in which that is assigned or added to x[items].
nb::object subscript(Builder& builder, nb::handle x, nb::handle items, nb::handle value,
                     bool adds) {
  const std::vector<Index> indices = to_subscript(builder, items);
  const Value table = to_tensor(builder, x);
  if (value.is_none()) return from_value(ops::index(table, indices));
  return from_value((adds ? index_add : index_set)(table, indices, to_tensor(builder, value)));
}

nb::list describe_ops() {
  nb::list rows;
  const auto add = [&](const Family& family) {
    for (const Schema& op : family.ops) {
      rows.append(nb::make_tuple(nb::cast(&op, nb::rv_policy::reference), from_text(family.title),
                                 from_text(op.signature), from_text(op.doc)));
    }
  };
  for (const auto family : families()) add(family());
  add({"", kPrivateOps});
  return rows;
}

}  // namespace

void bind_ops(nb::module_& module) {
  const nb::class_<Schema> handle(module, "OpHandle");
  module.attr("max_rank") = kMaxRank;
  module.def("describe_ops", describe_ops);
  module.def("emit", emit);
  module.def("subscript", subscript, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
}

}  // namespace mind::python
