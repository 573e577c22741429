// Work along one axis, in the orders of docs/reference/numerics.md.
#include <bit>

#include "mlir/primitives.h"

namespace mind::mlir {
namespace {

using enum ScalarOp;

constexpr int64_t kChunk = 1024;
constexpr int64_t kLanes = 64;

// As [outer, extent, inner].
TensorValue around(TensorWriter& w, const TensorValue& x, int first, int last) {
  const Shape& shape = x.shape();
  return w.reshape(
      x, {shape.product(0, first), shape.product(first, last), shape.product(last, shape.size())});
}

// -0 is the one number that adding never changes another by.
Scalar identity_of(ScalarOp op, DType dtype) {
  if (op == kMin) return highest_of(dtype);
  return op == kMax ? lowest_of(dtype) : Scalar::of(dtype, op == kMul ? 1.0 : -0.0);
}

TensorValue pad_to(TensorWriter& w, const TensorValue& x, int64_t extent, Scalar fill) {
  if (x.shape()[1] == extent) return x;
  return w.pad(x, w.element.constant(fill), {0, 0, 0}, {0, extent - x.shape()[1], 0});
}

// Padding with the identity makes every chunk whole, and every level of the tree even.
TensorValue reduce_in_tree(TensorWriter& w, ScalarOp op, TensorValue x) {
  const Scalar identity = identity_of(op, x.dtype());
  const int64_t outer = x.shape()[0];
  const int64_t extent = x.shape()[1];
  const int64_t inner = x.shape()[2];
  const int64_t chunks = ceil_div(extent, kChunk);
  const int64_t lanes = std::min<int64_t>(kLanes, std::bit_ceil<uint64_t>(extent));
  const int64_t rows = ceil_div(std::min(extent, kChunk), lanes);
  x = pad_to(w, x, chunks * rows * lanes, identity);
  if (rows > 1) x = w.fold(op, w.reshape(x, {outer * chunks, rows, lanes, inner}), 1, identity);
  const auto combine_parts = [&](int64_t count, int64_t second, int64_t step) {
    const Box all = Box::whole(x.shape());
    const TensorValue first = w.slice(x, all.along(1, 0, count, step));
    x = w.combine(op, first, w.slice(x, all.along(1, second, count, step)));
  };
  for (int64_t half = lanes / 2; half >= 1; half /= 2) combine_parts(half, half, 1);
  x = w.reshape(x, {outer, chunks, inner});
  while (x.shape()[1] > 1) {
    x = pad_to(w, x, round_up(x.shape()[1], 2), identity);
    combine_parts(x.shape()[1] / 2, 1, 2);
  }
  return x;
}

// Whether `a` is below `b`, where NaN is the largest value or else the least.
Element is_below(ElementWriter& e, const Element& a, const Element& b, bool nan_is_largest) {
  Element is_less = e.apply(kLess, {a, b});
  if (!is_float(a.dtype)) return is_less;
  const Element only_that_nan = e.apply(
      kAnd, {e.is_nan(nan_is_largest ? b : a), e.apply(kNot, {e.is_nan(nan_is_largest ? a : b)})});
  return e.apply(kOr, {is_less, only_that_nan});
}

TensorValue find_best(TensorWriter& w, bool wants_largest, const TensorValue& x) {
  const Shape shape = x.shape().erased(1);
  const Indices at = loop_names(2);
  return w.generic(
      3, true, {{x, {"d0", "d2", "d1"}}},
      {{w.filled(shape, identity_of(wants_largest ? kMax : kMin, x.dtype())), at},
       {w.filled(shape, Scalar{DType::kI64, 0}), at}},
      [&](const Elements& in) {
        const Element is_better = wants_largest ? is_below(w.element, in[1], in[0], true)
                                                : is_below(w.element, in[0], in[1], false);
        return Elements{w.element.select(is_better, in[0], in[1]),
                        w.element.select(is_better, w.from_index(w.position(2)), in[2])};
      })[1];
}

// Whether the element at position `a` of a row goes before that at `b`. Ties keep their order, and
// positions past the end go last.
Element goes_before(TensorWriter& w, const TensorValue& x, Indices at, const Element& a,
                    const Element& b, bool descending) {
  ElementWriter& e = w.element;
  const Element last = e.constant(DType::kI64, x.shape()[1] - 1);
  const auto value_at = [&](const Element& position) {
    at[1] = w.to_index(e.apply(kMin, {position, last}));
    return w.extract(x, at);
  };
  const Element low = value_at(descending ? b : a);
  const Element high = value_at(descending ? a : b);
  const Element is_earlier = e.apply(kLess, {a, b});
  const Element by_value = e.apply(
      kSelect,
      {is_earlier, e.apply(kNot, {is_below(e, high, low, true)}), is_below(e, low, high, true)});
  return e.select(e.apply(kLess, {last, e.apply(kMax, {a, b})}), is_earlier, by_value);
}

}  // namespace

template <>
TensorValue write_node(const attrs::Reduce& attrs, TensorWriter& w, const Node& node,
                       const Tensors& in) {
  const TensorValue& x = in[0];
  constexpr ScalarOp kOps[] = {kAdd, kMul, kMin, kMax};
  const ReduceKind kind = attrs.kind;
  if (x.shape().product() == 0) {
    return w.filled(node.shape(), Scalar::of(x.dtype(), kind == ReduceKind::kProd ? 1 : 0));
  }
  const TensorValue rows = around(w, x, attrs.first, attrs.last);
  if (gives_index(kind)) {
    return w.reshape(find_best(w, kind == ReduceKind::kArgMax, rows), node.shape());
  }
  const ScalarOp op = kOps[static_cast<int>(kind)];
  const bool order_matters = is_float(x.dtype()) && (op == kAdd || op == kMul);
  return w.reshape(
      order_matters ? reduce_in_tree(w, op, rows) : w.fold(op, rows, 1, identity_of(op, x.dtype())),
      node.shape());
}

template <>
TensorValue write_node(const attrs::CumSum& attrs, TensorWriter& w, const Node& /*node*/,
                       const Tensors& in) {
  const TensorValue& x = in[0];
  const int axis = attrs.axis;
  const bool reverse = attrs.reverse;
  const int64_t last = x.shape()[axis] - 1;
  if (last == 0) return x;
  return w.walk(x.shape().with(axis, last), x, [&](const Indices& step, const TensorValue& sums) {
    Indices before = step;
    Indices here = step;
    if (reverse)
      before[axis] = w.out.value("arith.subi $0, $1 : index", {w.index(last), step[axis]});
    here[axis] =
        w.out.value("arith.addi $0, $1 : index", {before[axis], w.index(reverse ? -1 : 1)});
    return w.insert(sums, here,
                    w.element.apply(kAdd, {w.extract(sums, before), w.extract(sums, here)}));
  });
}

// A bitonic network, over positions padded to a power of two.
template <>
TensorValue write_node(const attrs::ArgSort& attrs, TensorWriter& w, const Node& node,
                       const Tensors& in) {
  const TensorValue& x = in[0];
  const int axis = attrs.axis;
  const TensorValue rows = around(w, x, axis, axis + 1);
  const int levels = std::bit_width<uint64_t>(x.shape()[axis] - 1);
  const TensorType type{DType::kI64, rows.shape().with(1, int64_t{1} << levels)};
  ElementWriter& e = w.element;
  const Element one = e.constant(DType::kI64, 1);

  const auto exchange = [&](const TensorValue& order, const Element& run, const Element& distance) {
    return w.map(type, {{order, loop_names(3)}}, [&](const Elements& own) {
      Indices at = w.positions(3);
      const Element place = w.from_index(at[1]);
      const auto has = [&](const Element& bit) {
        return e.cast(e.apply(kAnd, {place, bit}), DType::kBool);
      };
      at[1] = w.to_index(e.apply(kXor, {place, distance}));
      const Element other = w.extract(order, at);
      const Element wants_first = e.apply(kEqual, {has(run), has(distance)});
      const Element is_first = goes_before(w, rows, at, own[0], other, attrs.descending);
      return e.select(e.apply(kEqual, {wants_first, is_first}), own[0], other);
    });
  };
  const auto merge = [&](const std::string& level, const Tensors& order) {
    const Element top = w.from_index(level);
    const Element stages = e.apply(kAdd, {top, one});
    const Element run = e.apply(kShiftLeft, {one, stages});
    return w.repeat(w.to_index(stages), order, [&](const std::string& stage, const Tensors& now) {
      const Element distance =
          e.apply(kShiftLeft, {one, e.apply(kSub, {top, w.from_index(stage)})});
      return Tensors{exchange(now[0], run, distance)};
    });
  };
  const TensorValue unsorted =
      w.map(type, {}, [&](const Elements& /*in*/) { return w.from_index(w.position(1)); });
  const TensorValue sorted = w.repeat(w.index(levels), {unsorted}, merge)[0];
  return w.reshape(w.slice(sorted, Box::whole(rows.shape())), node.shape());
}

}  // namespace mind::mlir
