// One table row for each builtin of src/ops. The Python side has already applied NumPy's
// conventions, so the arguments are positional and complete.
#include "base/float_mode.h"
#include "bindings.h"
#include "ops/classification.h"
#include "ops/norm.h"
#include "ops/ops.h"
#include "ops/trigonometry.h"
#include "ops/unary_functions.h"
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

int64_t to_integer(nb::handle number) { return to_dims(nb::make_tuple(number))[0]; }

std::optional<int64_t> to_bound(const nb::object& bound) {
  return bound.is_none() ? std::nullopt : std::optional(to_integer(bound));
}

// The arguments of one op.
struct Args {
  Builder& builder;
  nb::tuple items;

  nb::object at(size_t i) const { return checked(PySequence_GetItem(items.ptr(), i)); }
  Value optional(size_t i) const { return to_value(builder, at(i)); }
  Value tensor(size_t i) const {
    if (!nb::isinstance<NodeHandle>(at(i))) {
      fail(Code::kTypeMismatch, "expected an array, not ", to_text(nb::repr(at(i))));
    }
    return optional(i);
  }
  Values tensors(size_t i) const { return to_values(builder, at(i)); }
  Scalar number(size_t i) const { return to_number(at(i)); }
  Operand operand(size_t i) const {
    return nb::isinstance<NodeHandle>(at(i)) ? Operand(tensor(i)) : Operand(number(i));
  }
  int64_t integer(size_t i) const { return to_integer(at(i)); }
  bool flag(size_t i) const { return nb::cast<bool>(at(i)); }
  Dims dims(size_t i) const { return to_dims(at(i)); }
  DType dtype(size_t i) const { return to_dtype(at(i)); }
  template <class Enum>
  Enum choice(size_t i) const {
    return static_cast<Enum>(integer(i));
  }

  std::vector<Index> subscript(size_t i) const {
    std::vector<Index> indices;
    for (const nb::handle item : at(i)) {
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
        indices.emplace_back(to_integer(item));
      }
    }
    return indices;
  }

  // From (stride, dilation, before, after).
  WindowAxis window(size_t i) const {
    const Dims parts = dims(i);
    return {parts[0], parts[1], parts[2], parts[3]};
  }
  ConvGeometry geometry(size_t i) const { return {window(i), window(i + 1), integer(i + 2)}; }
  std::vector<PoolAxis> pool_axes(size_t i) const {
    return {{dims(i)[0], window(i + 1)}, {dims(i)[1], window(i + 2)}};
  }
  ClassOptions class_options(size_t i) const {
    return {optional(i), integer(i + 1), number(i + 2).as<double>()};
  }
  RecurrentResult recurrent(decltype(gru) layer) const {
    return layer(tensor(0), {tensor(1), tensor(2), optional(3), optional(4)},
                 {optional(5), optional(6), flag(7), flag(8), flag(9)});
  }
};

template <class Function>
struct Row {
  std::string_view name;
  Function* function;
};

// clang-format off
#define MIND_SAME(name) {#name, ops::name}
constexpr Row<Value(Value)> kUnary[] = {
    MIND_SAME(neg), MIND_SAME(gelu), MIND_SAME(gelu_tanh), MIND_SAME(bit_not),
    MIND_SAME(contiguous), MIND_SAME(stop_gradient), MIND_SAME(root_of_squares), MIND_SAME(asin),
    MIND_SAME(acos), MIND_SAME(sinh), MIND_SAME(cosh), MIND_SAME(asinh), MIND_SAME(acosh),
    MIND_SAME(atanh), {"identity", prim::identity}};

constexpr Row<Value(Operand, Operand)> kBinary[] = {
    MIND_SAME(add), MIND_SAME(sub), MIND_SAME(mul), MIND_SAME(div), MIND_SAME(rem),
    MIND_SAME(floor_div), MIND_SAME(mod), MIND_SAME(pow), MIND_SAME(minimum), MIND_SAME(maximum),
    MIND_SAME(eq), MIND_SAME(ne), MIND_SAME(lt), MIND_SAME(le), MIND_SAME(gt), MIND_SAME(ge),
    MIND_SAME(bit_and), MIND_SAME(bit_or), MIND_SAME(bit_xor), MIND_SAME(shift_left),
    MIND_SAME(shift_right)};

constexpr Row<Value(Value, const Dims&, bool)> kReductions[] = {
    MIND_SAME(sum), MIND_SAME(prod), MIND_SAME(max), MIND_SAME(min), MIND_SAME(any), MIND_SAME(all),
    MIND_SAME(argmax), MIND_SAME(argmin), MIND_SAME(mean), MIND_SAME(logsumexp)};

constexpr Row<Value(Value, const Dims&)> kWithDims[] = {
    MIND_SAME(reshape), MIND_SAME(expand_dims), MIND_SAME(squeeze), MIND_SAME(broadcast_to),
    MIND_SAME(transpose), MIND_SAME(flip), MIND_SAME(tile)};

constexpr Row<Value(Value, int64_t)> kWithInteger[] = {
    MIND_SAME(softmax), MIND_SAME(log_softmax), MIND_SAME(tril), MIND_SAME(triu),
    MIND_SAME(random_permutation)};
#undef MIND_SAME

#define MIND_OP(name, ...) {#name, [](const Args& a) { return ops::name(__VA_ARGS__); }}
constexpr Row<Value(const Args&)> kOthers[] = {
    MIND_OP(cast, a.tensor(0), a.dtype(1)),
    MIND_OP(leaky_relu, a.tensor(0), a.operand(1)),
    MIND_OP(clamp, a.tensor(0), a.operand(1), a.operand(2)),
    MIND_OP(fma, a.operand(0), a.operand(1), a.operand(2)),
    MIND_OP(lerp, a.operand(0), a.operand(1), a.operand(2)),
    MIND_OP(where, a.tensor(0), a.operand(1), a.operand(2)),

    MIND_OP(full, a.builder, a.dims(0), a.operand(1), a.dtype(2)),
    MIND_OP(eye, a.builder, a.integer(0), a.integer(1), a.dtype(2), a.integer(3)),
    MIND_OP(arange, a.builder, a.number(0), a.number(1), a.number(2), a.dtype(3)),
    MIND_OP(linspace, a.builder, a.operand(0), a.operand(1), a.integer(2), a.dtype(3)),
    MIND_OP(one_hot, a.tensor(0), a.integer(1), a.dtype(2)),

    MIND_OP(flatten, a.tensor(0), a.integer(1), a.integer(2)),
    MIND_OP(swap_axes, a.tensor(0), a.integer(1), a.integer(2)),
    MIND_OP(move_axis, a.tensor(0), a.integer(1), a.integer(2)),
    MIND_OP(concat, a.tensors(0), a.integer(1)),
    MIND_OP(stack, a.tensors(0), a.integer(1)),
    MIND_OP(pad, a.tensor(0), a.dims(1), a.dims(2), a.operand(3), a.choice<PadMode>(4)),

    MIND_OP(index, a.tensor(0), a.subscript(1)),
    MIND_OP(index_set, a.tensor(0), a.subscript(1), a.operand(2)),
    MIND_OP(index_add, a.tensor(0), a.subscript(1), a.operand(2)),
    MIND_OP(slice, a.tensor(0), a.dims(1), a.dims(2), a.dims(3)),
    MIND_OP(gather, a.tensor(0), a.tensor(1), a.integer(2)),
    MIND_OP(take_along_axis, a.tensor(0), a.tensor(1), a.integer(2)),

    MIND_OP(variance, a.tensor(0), a.dims(1), a.flag(2), a.integer(3)),
    MIND_OP(cumsum, a.tensor(0), a.integer(1), a.flag(2)),
    MIND_OP(argsort, a.tensor(0), a.integer(1), a.flag(2)),
    MIND_OP(sort, a.tensor(0), a.integer(1), a.flag(2)),
    MIND_OP(matmul, a.tensor(0), a.tensor(1)),
    MIND_OP(dot, a.tensor(0), a.tensor(1)),

    MIND_OP(fold_in, a.tensor(0), a.operand(1)),
    MIND_OP(random_uniform, a.tensor(0), a.dims(1), a.operand(2), a.operand(3), a.dtype(4)),
    MIND_OP(random_normal, a.tensor(0), a.dims(1), a.dtype(2)),
    MIND_OP(random_integers, a.tensor(0), a.dims(1), a.integer(2), a.integer(3), a.dtype(4)),
    MIND_OP(dropout, a.tensor(0), a.operand(1), a.tensor(2)),

    MIND_OP(conv2d, a.tensor(0), a.tensor(1), a.geometry(2), a.choice<Padding>(5)),
    MIND_OP(max_pool, a.tensor(0), a.pool_axes(1), a.choice<Padding>(4)),
    MIND_OP(avg_pool, a.tensor(0), a.pool_axes(1), a.choice<Padding>(4), a.flag(5)),
    MIND_OP(layer_norm, a.tensor(0), a.optional(1), a.optional(2), a.operand(3), a.integer(4)),
    MIND_OP(rms_norm, a.tensor(0), a.optional(1), a.operand(2), a.integer(3)),
    MIND_OP(batch_norm, a.tensor(0), a.optional(1), a.optional(2), a.optional(3), a.optional(4),
            a.operand(5), a.integer(6)),
    MIND_OP(attention, a.tensor(0), a.tensor(1), a.tensor(2),
            {a.optional(3), a.flag(4),
             a.at(5).is_none() ? std::nullopt : std::optional(a.operand(5))}),
    MIND_OP(cross_entropy, a.tensor(0), a.tensor(1), a.choice<Reduction>(2), a.class_options(3)),
    MIND_OP(nll_loss, a.tensor(0), a.tensor(1), a.choice<Reduction>(2), a.class_options(3)),
    MIND_OP(total_label_weight, a.tensor(0), a.tensor(1), a.class_options(2)),
    MIND_OP(mse, a.tensor(0), a.tensor(1), a.choice<Reduction>(2))};
#undef MIND_OP
// clang-format on

constexpr Row<Values(const Args&)> kWithSeveralResults[] = {
    {"top_k",
     [](const Args& a) {
       const TopK top = top_k(a.tensor(0), a.integer(1), a.integer(2), a.flag(3));
       return Values{top.values, top.indices};
     }},
    {"gru",
     [](const Args& a) {
       const RecurrentResult result = a.recurrent(gru);
       return Values{result.outputs, result.hidden};
     }},
    {"lstm", [](const Args& a) {
       const RecurrentResult result = a.recurrent(lstm);
       return Values{result.outputs, result.hidden, result.cell};
     }}};

template <class Function, size_t kCount>
Function* find(const Row<Function> (&table)[kCount], std::string_view name) {
  for (const Row<Function>& row : table) {
    if (row.name == name) return row.function;
  }
  return nullptr;
}

nb::object emit(Builder& builder, const char* name, nb::tuple arguments) {
  const DefaultFloatMode float_mode;
  const Args a{builder, std::move(arguments)};
  if (auto* op = find(kBinary, name)) return from_value(op(a.operand(0), a.operand(1)));
  for (const UnaryFunction& row : kUnaryFunctions) {
    if (row.name == name) return from_value(row.stage(a.tensor(0)));
  }
  if (auto* op = find(kUnary, name)) return from_value(op(a.tensor(0)));
  if (auto* op = find(kReductions, name)) return from_value(op(a.tensor(0), a.dims(1), a.flag(2)));
  if (auto* op = find(kWithDims, name)) return from_value(op(a.tensor(0), a.dims(1)));
  if (auto* op = find(kWithInteger, name)) return from_value(op(a.tensor(0), a.integer(1)));
  if (auto* op = find(kOthers, name)) return from_value(op(a));
  if (auto* op = find(kWithSeveralResults, name)) return from_values(op(a));
  fail(Code::kUndefinedName, "there is no op named ", name);
}

}  // namespace

void bind_ops(nb::module_& module) { module.def("emit", emit); }

}  // namespace mind::python
