#include "onnx_export/tensor_nodes.h"

#include <cmath>
#include <tuple>

#include "onnx_export/elements.h"

namespace mind::onnx_export {
namespace {

Attribute along(int axis) { return Attribute::integer("axis", axis); }

// A primitive with an expansion is gone by now. Any other needs an overload of its own.
template <class Attrs>
requires(has_expansion(op_of<Attrs>()) || !gives_tensor(op_of<Attrs>()) ||
         role_of(op_of<Attrs>()) == Role::kResult || op_of<Attrs>() == Op::kParam) Term
    write(const Attrs& /*attrs*/, const Operands& in) {
  fail_malformed(in.node.op);
}

template <class Attrs>
requires(role_of(op_of<Attrs>()) == Role::kAlias || op_of<Attrs>() == Op::kContiguous) Term
    write(const Attrs& /*attrs*/, const Operands& in) {
  return in[0];
}

Term write(const attrs::Literal& /*attrs*/, const Operands& in) {
  return in.scope.scalar(in.node.literal());
}

Term write(const attrs::Constant& /*attrs*/, const Operands& in) {
  return in.scope.constant(in.node.payload->constant);
}

Term write(const attrs::Iota& iota, const Operands& in) {
  const Term positions = range(in.scope, iota.shape.product());
  return iota.shape.size() == 1 ? positions : reshape(positions, iota.shape);
}

Term write(const attrs::Extent& extent, const Operands& in) {
  return cast(reshape(in.scope.extent(extent.value), Shape()), extent.dtype);
}

Term write(const attrs::Elementwise& /*attrs*/, const Operands& in) {
  return write_elementwise(in.graph, in.node, in.terms);
}

// In a dtype that every operator takes, and in the same order.
Term ordering_key(const Term& x) {
  const Term key = carried(x);
  return x.dtype == DType::kU64 ? key ^ like(key, INT64_MIN) : key;
}

// ONNX does not say where a NaN ranks. Here it wins.
Term write(const attrs::Reduce& how, const Operands& in) {
  const auto [kind, first, last] = how;
  const Shape axes = Shape::iota(last).from(first);
  const Term& x = in[0];
  if (!picks_element(kind)) {
    const Term total =
        reduce(kind == ReduceKind::kSum ? "ReduceSum" : "ReduceProd", carried(x), axes);
    return cast(total, x.dtype);
  }
  const bool is_max = kind == ReduceKind::kMax || kind == ReduceKind::kArgMax;
  const Shape& shape = in.shape(0);
  const auto position = [&, first = first, last = last](std::string_view name, const Term& keys) {
    const Shape merged =
        shape.range(0, first).append(shape.from(last)).inserted(first, shape.product(first, last));
    return op(name, {axes.size() == 1 ? keys : reshape(keys, merged)}, DType::kI64,
              {along(first), Attribute::integer("keepdims", 0)});
  };
  if (is_surely_empty(shape.range(first, last))) {
    const Scalar identity = gives_index(kind) ? Scalar::of(DType::kI64, 0)
                            : is_max          ? lowest_of(x.dtype)
                                              : highest_of(x.dtype);
    return expand(in.scope.scalar(identity), in.node.shape());
  }
  const Term keys = ordering_key(x);
  Term best = gives_index(kind) ? position(is_max ? "ArgMax" : "ArgMin", keys)
                                : reduce(is_max ? "ReduceMax" : "ReduceMin", keys, axes);
  if (!is_float(x.dtype)) {
    if (gives_index(kind)) return best;
    // Of no elements it is the key's limit, which a narrower dtype cannot hold.
    if (x.dtype == DType::kBool) return less(like(best, 0), best);
    if (x.dtype == DType::kU32)
      best = op("Clip", {best, like(best, 0), like(best, uint32_t{UINT32_MAX})});
    return cast(x.dtype == DType::kU64 ? best ^ like(best, INT64_MIN) : best, x.dtype);
  }
  const Term nans = carried(is_nan(keys));
  const Term has_nan = less(like(nans, 0), reduce("ReduceMax", nans, axes));
  const Term if_nan = gives_index(kind) ? position("ArgMax", nans) : like(best, NAN);
  return cast(where(has_nan, if_nan, best), in.node.dtype());
}

Term write(const attrs::CumSum& how, const Operands& in) {
  const Term axis = in.scope.scalar(Scalar::of(DType::kI64, how.axis));
  return cast(op("CumSum", {carried(in[0]), axis}, {Attribute::integer("reverse", how.reverse)}),
              in.node.dtype());
}

// TopK is stable. A second sort puts the NaNs, which the first took for infinities, in their place.
Term write(const attrs::ArgSort& how, const Operands& in) {
  const auto order_of = [&](const Term& keys) {
    return in.scope.node("TopK", {keys, in.scope.extent(in.shape(0)[how.axis])},
                         {keys.dtype, DType::kI64},
                         {along(how.axis), Attribute::integer("largest", how.descending)})[1];
  };
  const auto permuted = [&](const Term& x, const Term& order) {
    return op("GatherElements", {x, order}, {along(how.axis)});
  };
  const Term keys = ordering_key(in[0]);
  if (!is_float(keys.dtype)) return order_of(keys);
  const Term nans = is_nan(keys);
  const Term order = order_of(where(nans, like(keys, INFINITY), keys));
  return permuted(order, order_of(permuted(carried(nans), order)));
}

bool has_empty_factor(const Operands& in) {
  return is_surely_empty(in.shape(0)) || is_surely_empty(in.shape(1));
}

Term write(const attrs::MatMul& /*attrs*/, const Operands& in) {
  if (has_empty_factor(in)) return zeros(in.scope, *in.node.type);
  const Term a = carried(in[0]);
  return cast(op("MatMul", {a, carried(in[1])}), in.node.dtype());
}

// The positions, [windows, taps], that the windows along an axis read.
Term window_positions(Scope& scope, Dim windows, int64_t taps, int64_t stride, int64_t dilation) {
  const Term starts = reshape(range(scope, windows, 0, stride), {windows, 1});
  return starts + range(scope, taps, 0, dilation);
}

// [groups, images * rows * columns, taps * channels in a group], for an output of this shape.
Term patches(const Term& image, const Shape& filter, const Shape& output,
             const ConvGeometry& geometry) {
  const auto& [height, width, groups] = geometry;
  Term x = pad(image, like(image, 0), {0, height.pad_before, width.pad_before, 0},
               {0, height.pad_after, width.pad_after, 0});
  for (const int i : {1, 0}) {
    const WindowAxis& axis = i == 0 ? height : width;
    x = op("Gather",
           {x, window_positions(*x.scope, output[i + 1], filter[i], axis.stride, axis.dilation)},
           {along(i + 1)});
  }
  x = reshape(x, {output[0], output[1], filter[0], output[2], filter[1], groups, filter[2]});
  return reshape(transpose(x, {5, 0, 1, 3, 2, 4, 6}),
                 {groups, output.product(0, 3), filter.product(0, 3)});
}

// From [..., groups * n] to [groups, all the rest, n], and back.
Term split_groups(const Term& x, const Shape& shape, int64_t groups) {
  return transpose(reshape(x, {shape.product(0, 3), groups, shape[3] / groups}), {1, 0, 2});
}
Term join_groups(const Term& x, const Shape& shape) {
  return reshape(transpose(x, {1, 0, 2}), shape);
}

// For the dtypes that no convolution operator takes.
Term conv_as_product(const Term& image, const Term& filter, const Operands& in,
                     const ConvGeometry& geometry) {
  const Term rows = patches(image, in.shape(1), in.node.shape(), geometry);
  const Term product = op("MatMul", {rows, split_groups(filter, in.shape(1), geometry.groups)});
  return join_groups(product, in.node.shape());
}

// Runtimes cancel the transposes between one convolution and the next.
Term conv_operator(std::string_view name, Terms inputs, DType result,
                   const ConvGeometry& geometry) {
  const auto& [height, width, groups] = geometry;
  inputs[0] = transpose(inputs[0], {0, 3, 1, 2});
  inputs[1] = transpose(inputs[1], {3, 2, 0, 1});
  const Term output = op(name, inputs, result,
                         {Attribute::integers("strides", {height.stride, width.stride}),
                          Attribute::integers("dilations", {height.dilation, width.dilation}),
                          Attribute::integers("pads", {height.pad_before, width.pad_before,
                                                       height.pad_after, width.pad_after}),
                          Attribute::integer("group", groups)});
  return transpose(output, {0, 2, 3, 1});
}

Term write(const attrs::Conv& conv, const Operands& in) {
  if (has_empty_factor(in)) return zeros(in.scope, *in.node.type);
  if (in.node.dtype() != DType::kF32) return conv_as_product(in[0], in[1], in, conv.geometry);
  return conv_operator("Conv", {in[0], in[1]}, DType::kF32, conv.geometry);
}

Term write(const attrs::ConvFilterGrad& how, const Operands& in) {
  if (has_empty_factor(in)) return zeros(in.scope, *in.node.type);
  const ConvGeometry& geometry = how.conv.geometry;
  const Term rows = transpose(patches(in[0], in.node.shape(), in.shape(1), geometry), {0, 2, 1});
  return join_groups(op("MatMul", {rows, split_groups(in[1], in.shape(1), geometry.groups)}),
                     in.node.shape());
}

// ONNX Runtime's products of u8 by i8 saturate on some CPUs, and those of u8 by u8 do not.
Terms unsigned_bytes(List<Term> operands) {
  Terms bytes;
  for (const Term& x : operands) {
    const bool is_signed = x.dtype == DType::kI8;
    const Term same_bits = cast(x, DType::kU8);
    bytes.push_back(is_signed ? same_bits ^ like(same_bits, 128) : same_bits);
  }
  return bytes;
}

Term write(const attrs::IntegerMatMul& /*attrs*/, const Operands& in) {
  if (has_empty_factor(in)) return zeros(in.scope, *in.node.type);
  return op("MatMulInteger", unsigned_bytes(in.terms), DType::kI32);
}

// ONNX Runtime takes only one zero point for a filter.
Term write(const attrs::IntegerConv& how, const Operands& in) {
  if (has_empty_factor(in)) return zeros(in.scope, *in.node.type);
  if (in.shape(3).empty())
    return conv_operator("ConvInteger", unsigned_bytes(in.terms), DType::kI32, how.conv.geometry);
  const Term image = carried(in[0]) - carried(in[2]);
  return conv_as_product(image, carried(in[1]) - carried(in[3]), in, how.conv.geometry);
}

Term write(const attrs::Reshape& how, const Operands& in) { return reshape(in[0], how.shape); }

Term write(const attrs::Transpose& how, const Operands& in) {
  return transpose(in[0], how.permutation);
}

Term write(const attrs::Broadcast& how, const Operands& in) { return expand(in[0], how.shape); }

Term write(const attrs::Slice& how, const Operands& in) {
  Term x = in[0];
  Shape starts, ends, axes, steps;
  for (int axis = 0; axis < how.starts.size(); ++axis) {
    const auto [start, count, step] =
        std::tuple(how.starts[axis], how.counts[axis], how.steps[axis]);
    if (step.word() == 1 && surely_equal(count, in.shape(0)[axis])) continue;
    // Slice would count a negative end from the far side.
    if (!step.is_fixed() || step.word() < 1) {
      x = op("Gather", {x, range(in.scope, count, start, step)}, {along(axis)});
      continue;
    }
    starts.push_back(start);
    ends.push_back(start + count * step);
    axes.push_back(axis);
    steps.push_back(step);
  }
  if (axes.empty()) return x;
  Scope& scope = in.scope;
  return op("Slice",
            {x, scope.vector(starts), scope.vector(ends), scope.vector(axes), scope.vector(steps)});
}

Term write(const attrs::Windows& how, const Operands& in) {
  const Term positions =
      window_positions(in.scope, in.node.shape()[how.axis], how.taps, how.stride, how.dilation);
  return op("Gather", {in[0], positions}, {along(how.axis)});
}

Term write(const attrs::OverlapAdd& how, const Operands& in) {
  const Dim windows = in.shape(0)[how.axis];
  const int64_t taps = in.shape(0)[how.axis + 1];
  const Term positions = window_positions(in.scope, windows, taps, how.stride, how.dilation);
  return scatter(zeros(in.scope, *in.node.type), in.node.shape(), {{how.axis, 0}, true},
                 reshape(positions, {1, windows * taps}), in[0]);
}

Term write(const attrs::Pad& how, const Operands& in) {
  Shape shape = in.shape(0);
  if (is_surely_empty(shape)) return expand(in[1], in.node.shape());
  Term x = in[0];
  for (int axis = 0; axis < shape.size(); ++axis) {
    const Dim gap = how.between[axis];
    if (gap.word() == 0) continue;
    // A gap follows each element, and the last one is cut off.
    x = reshape(x, {shape.product(0, axis + 1), 1, shape.product(axis + 1, shape.size())});
    x = pad(x, in[1], {0, 0, 0}, {0, gap, 0});
    x = reshape(x, shape.with(axis, shape[axis] * (gap + 1)));
    shape[axis] = in.node.shape()[axis] - how.before[axis] - how.after[axis];
    x = part_of_axis(x, axis, 0, shape[axis]);
  }
  return pad(x, in[1], how.before, how.after);
}

Term write(const attrs::Concat& how, const Operands& in) { return concat(in.terms, how.axis); }

// A table as [batch, before, picked, after].
Shape around_picked_axis(const Shape& table, const attrs::Gather& picks) {
  return {table.product(0, picks.batch_axes), table.product(picks.batch_axes, picks.axis),
          table[picks.axis], table.product(picks.axis + 1, table.size())};
}

// From indices [batch, count], one for each element that they pick, and the shape of those.
std::pair<Term, Term> element_indices(const Term& indices, const Shape& table) {
  Scope& scope = *indices.scope;
  const Term count = op("Shape", {indices}, DType::kI64, {Attribute::integer("start", 1)});
  const Term shape = concat({scope.vector(table.range(0, 2)), count, scope.extent(table[3])}, 0);
  return {expand(op("Unsqueeze", {indices, scope.vector({1, 3})}), shape), shape};
}

Term flat_indices(const Operands& in, int batch_axes) {
  const Shape& shape = in.shape(1);
  return reshape(in[1], {shape.product(0, batch_axes), shape.product(batch_axes, shape.size())});
}

Term write(const attrs::Gather& picks, const Operands& in) {
  if (picks.batch_axes == 0) return op("Gather", in.terms, {along(picks.axis)});
  const Shape table = around_picked_axis(in.shape(0), picks);
  const Term indices = element_indices(flat_indices(in, picks.batch_axes), table).first;
  return reshape(op("GatherElements", {reshape(in[0], table), indices}, {along(2)}),
                 in.node.shape());
}

Term write(const attrs::Scatter& how, const Operands& in) {
  if (is_surely_empty(in.shape(1))) return in[0];
  return scatter(in[0], in.shape(0), how, flat_indices(in, how.picks.batch_axes), in[2]);
}

}  // namespace

// ScatterND would be shorter, but ONNX Runtime lets its threads race on a repeated index.
Term scatter(const Term& table, const Shape& shape, const attrs::Scatter& how, const Term& indices,
             const Term& updates) {
  const Shape merged = around_picked_axis(shape, how.picks);
  const auto [each_index, picked] = element_indices(indices, merged);
  const Term before = reshape(how.add ? carried(table) : table, merged);
  const Term after =
      op("ScatterElements", {before, each_index, reshape(cast(updates, before.dtype), picked)},
         {along(2), Attribute::text("reduction", how.add ? "add" : "none")});
  return cast(reshape(after, shape), table.dtype);
}

Term write_tensor_node(const Operands& operands) {
  const Node& node = operands.node;
  if (node.is_surely_empty()) return zeros(operands.scope, *node.type);
  return visit_op(node.op, [&]<class Attrs>(std::type_identity<Attrs>) {
    return write(node.as<Attrs>(), operands);
  });
}

}  // namespace mind::onnx_export
