#include <numbers>

#include "onnx/layout.h"
#include "onnx/operator.h"
#include "ops/ops.h"
#include "ops/support.h"

namespace mind::onnx {
namespace {

using namespace ops;

// Each of these reduces the axes, of which there is at least one, and keeps them.
using Reducer = Value (*)(Value x, const Dims& axes);

Value as_float(Value x) { return is_float(x.dtype()) ? x : cast(x, DType::kF64); }

Value total(Value x, const Dims& axes) { return sum(x, axes, true); }
Value product(Value x, const Dims& axes) { return prod(x, axes, true); }
Value average(Value x, const Dims& axes) { return mean(as_float(x), axes, true); }
Value absolute_total(Value x, const Dims& axes) { return total(abs(x), axes); }
Value squared_total(Value x, const Dims& axes) { return total(square(x), axes); }
Value length(Value x, const Dims& axes) {
  return root_of_squares(squared_total(as_float(x), axes));
}
Value log_total(Value x, const Dims& axes) { return log(total(as_float(x), axes)); }
Value log_total_exp(Value x, const Dims& axes) { return logsumexp(as_float(x), axes, true); }

Value largest(Value x, const Dims& axes) { return extreme(true, x, axes); }
Value least(Value x, const Dims& axes) { return extreme(false, x, axes); }

template <Reducer reducer>
Results reduce(const NodeView& node) {
  const Value x = node[0];
  Dims axes = node.dims("axes", 1);
  if (axes.empty() && !node.flag("noop_with_empty_axes")) axes = Dims::iota(x.rank());
  // The work on each element, such as squaring it, is done even where no axis is reduced.
  if (axes.empty()) {
    return cast(squeeze(reducer(expand_dims(widened(x), {0}), {0}), {0}), x.dtype());
  }
  const Arranged in(x);
  const Value wide = is_float(x.dtype()) ? widened(in.value) : in.value;
  const Value kept = in.restore(cast(reducer(wide, in.axes(axes)), x.dtype()));
  return node.flag("keepdims", true) ? kept : squeeze(kept, axes);
}

template <Value (*find)(Value, const Dims&, bool)>
Results position_of(const NodeView& node) {
  const Value x = node[0];
  const int axis = normalize_axis("axis", node.integer("axis", 0), x.rank());
  const bool keep = node.flag("keepdims", true);
  if (!node.flag("select_last_index")) return find(x, {axis}, keep);
  return (x.shape()[axis] - 1) - find(flip(x, {axis}), {axis}, keep);
}

// Each element moves one place along, and `first` fills the gap.
Value delayed(Value x, int axis, bool reverse, int first) {
  const Dims none = Dims::filled(x.rank(), 0);
  const Dims one = none.with(axis, 1);
  return reverse ? slice_axis(pad(x, none, one, first), axis, {1, {}})
                 : slice_axis(pad(x, one, none, first), axis, {0, -1});
}

Value running_product(Value x, int64_t axis, bool reverse) {
  const Value rows = move_axis(widened(x), axis, 0);
  const Value start = ones(x.builder(), rows.shape().from(1), rows.dtype());
  const auto step = [](List<Value> carried, List<Value> row) {
    const Value next = carried[0] * row[0];
    return Scanned{{next}, {next}};
  };
  return move_axis(scan(x.builder(), rows.shape()[0], {start}, {rows}, step, reverse).outputs[0], 0,
                   axis);
}

template <Value (*accumulate)(Value, int64_t, bool), int kIdentity>
Results cumulative(const NodeView& node) {
  const Value x = node[0];
  const int axis = normalize_axis("axis", node.known_scalar(1).as<int64_t>(), x.rank());
  const bool reverse = node.flag("reverse");
  const Value terms = node.flag("exclusive") ? delayed(x, axis, reverse, kIdentity) : x;
  return cast(accumulate(terms, axis, reverse), x.dtype());
}

// After each round, an element stands for twice as many of those up to it.
Results running_log_total(const NodeView& node) {
  Value x = node[0];
  const int axis = normalize_axis("axis", node.integer("axis", 0), x.rank());
  for (int64_t reach = 1; reach < x.shape()[axis]; reach *= 2) {
    const Value a = slice_axis(x, axis, {0, -reach});
    const Value b = slice_axis(x, axis, {reach, {}});
    // Equal infinities have no difference.
    const Value excess = where(eq(a, b), std::numbers::ln2, log1p(exp(-abs(a - b))));
    x = concat({slice_axis(x, axis, {0, reach}), maximum(a, b) + excess}, axis);
  }
  return x;
}

Results top(const NodeView& node) {
  const Dim k = node.has(1) ? node.extent_of(node[1]) : Dim(node.integer("k"));
  const TopK best = top_k(node[0], k, node.integer("axis", -1), node.flag("largest", true));
  return {best.values, best.indices};
}

Value hardmax(Value x, int64_t axis) {
  if (x.count() == 0) return x;
  const int along = normalize_axis("axis", axis, x.rank());
  return move_axis(one_hot(argmax(x, {along}), x.shape()[along], x.dtype()), -1, along);
}

Value precise_log_softmax(Value x, int64_t axis) { return log_softmax(x, axis, true); }

// Before opset 13 these work on all the axes from `axis` on, as one.
template <Value (*function)(Value, int64_t)>
Results along_axis(const NodeView& node) {
  const Value x = node[0];
  if (node.opset() >= 13) {
    const Arranged in(x);
    return in.restore(function(in.value, in.axis(node.integer("axis", -1))));
  }
  return prim::reshape(function(flatten(x, node.integer("axis", 1)), -1), x.shape());
}

constexpr Signature kReduction{"data axes>=18", "axes<18 keepdims noop_with_empty_axes>=18"};

constexpr Signature kPosition{"X", "axis keepdims select_last_index>=12"};

constexpr Operator kOperators[] = {
    {"ArgMax", 1, position_of<argmax>, kPosition},
    {"ArgMin", 1, position_of<argmin>, kPosition},
    {"CumProd", 26, cumulative<running_product, 1>, {"x axis", "exclusive reverse"}},
    {"CumSum", 11, cumulative<cumsum, 0>, {"x axis", "exclusive reverse"}},
    {"Hardmax", 1, along_axis<hardmax>, {"X", "axis"}},
    {"LogCumSumExp", 29, in_f32<running_log_total>, {"X", "axis"}},
    {"LogSoftmax", 1, along_axis<precise_log_softmax>, {"X", "axis"}},
    {"ReduceL1", 1, reduce<absolute_total>, kReduction},
    {"ReduceL2", 1, reduce<length>, kReduction},
    {"ReduceLogSum", 1, reduce<log_total>, kReduction},
    {"ReduceLogSumExp", 1, reduce<log_total_exp>, kReduction},
    {"ReduceMax", 1, reduce<largest>, kReduction},
    {"ReduceMean", 1, reduce<average>, kReduction},
    {"ReduceMin", 1, reduce<least>, kReduction},
    {"ReduceProd", 1, reduce<product>, kReduction},
    {"ReduceSum", 1, reduce<total>, {"data axes>=13", "axes<13 keepdims noop_with_empty_axes>=13"}},
    {"ReduceSumSquare", 1, reduce<squared_total>, kReduction},
    {"Softmax", 1, along_axis<softmax>, {"X", "axis"}},
    {"TopK", 1, top, {"X K>=10", "axis k<10 largest>=11 sorted>=11", "Values Indices"}},
};

}  // namespace

Family reduction_operators() { return {"reduction", kOperators}; }

}  // namespace mind::onnx
