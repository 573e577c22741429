// How each primitive runs on a batch. No rule changes the order of a sum, so the bits stay.
#include "ir/op_table.h"
#include "ops/ops.h"
#include "transforms/batching.h"

namespace mind::transforms {
namespace {

using namespace ops;
using Attrs = std::vector<int64_t>;

Attrs with_prefix(Attrs prefix, const Node& node) {
  prefix.insert(prefix.end(), node.attrs.begin(), node.attrs.end());
  return prefix;
}

// The attributes, with those in [first, last) moved past the batch axis.
Attrs with_axes_shifted(const Node& node, size_t first, size_t last) {
  Attrs attrs = with_prefix({}, node);
  for (size_t i = first; i < last; ++i) ++attrs[i];
  return attrs;
}

Values all_stacked(const Batch& batch, const RowsList& operands) {
  Values values;
  for (const Rows& operand : operands) values.push_back(batch.stacked(operand));
  return values;
}

// Broadcasting does the rest.
Value emit_aligned(const Batch& batch, const Node& node, const RowsList& operands) {
  Values values;
  for (const auto& [value, batched] : operands) {
    values.push_back(batched ? with_row_rank(value, node.shape().size()) : value);
  }
  return batch.builder.emit_like(node, values);
}

// A row that a branch or a loop has left out must not fail the check for division by zero.
Value elementwise_rule(const Batch& batch, const Node& node, const RowsList& operands) {
  const bool divides =
      (node.is(ScalarOp::kDiv) || node.is(ScalarOp::kRem)) && !is_float(node.dtype());
  if (!divides || !batch.live) return emit_aligned(batch, node, operands);
  const Value divisor = batch.stacked(operands[1]);
  return emit_aligned(
      batch, node,
      {operands[0], {choose_rows(batch.live, divisor, zeros_like(divisor) + 1), true}});
}

// A shared matrix meets all the rows in one product.
Value matmul_rule(const Batch& batch, const Node& node, const RowsList& operands) {
  const auto [a, a_batched] = operands[0];
  const auto [b, b_batched] = operands[1];
  const Shape shape = node.shape().inserted(0, batch.size);
  if (!b_batched && b.rank() == 2) return prim::reshape(prim::matmul(flatten(a, 0, -2), b), shape);
  if (!a_batched && a.rank() == 2 && b.shape().back() == 1) {
    const Value vectors = flatten(squeeze(b, {-1}), 0, -2);
    return prim::reshape(prim::matmul(vectors, matrix_transpose(a)), shape);
  }
  return emit_aligned(batch, node, operands);
}

Value conv_rule(const Batch& batch, const Node& node, const RowsList& operands) {
  const Shape& result = node.shape();
  if (node.op == Op::kConv && !operands[1].batched) {
    const Value images = flatten(operands[0].value, 0, 1);
    return prim::reshape(batch.builder.emit_like(node, {images, operands[1].value}),
                         result.inserted(0, batch.size));
  }
  // Each row becomes its own groups of channels.
  Values values = all_stacked(batch, operands);
  for (Value& value : values) value = flatten(move_axis(value, 0, 3), 3, 4);
  Attrs attrs = with_prefix({}, node);
  attrs[kGeometryAttrs - 1] = element_count({conv_geometry(node).groups, batch.size});
  const Value grouped = batch.builder.emit(node.op, values, attrs);
  return move_axis(prim::reshape(grouped, result.inserted(3, batch.size)), 3, 0);
}

Value pad_rule(const Batch& batch, const Node& node, const RowsList& operands) {
  Builder& builder = batch.builder;
  const Attrs attrs = with_prefix({0, 0, 0}, node);
  const Value x = batch.stacked(operands[0]);
  const auto [fill, fill_batched] = operands[1];
  if (!fill_batched) return builder.emit(Op::kPad, {x, fill}, attrs);
  const Value is_fill = builder.emit_like(
      node, {zeros(builder, x.shape().from(1), DType::kBool), ones(builder, {}, DType::kBool)});
  return where(is_fill, with_row_rank(fill, is_fill.rank()),
               builder.emit(Op::kPad, {x, zeros(builder, {}, x.dtype())}, attrs));
}

// For gather and scatter.
Value indexed_rule(const Batch& batch, const Node& node, RowsList operands) {
  Rows& indices = operands[1];
  if (indices.batched && batch.live) {
    indices.value = choose_rows(batch.live, indices.value, zeros_like(indices.value));
  }
  const bool has_batch_axes = node.attrs[1] != 0;
  if (node.op == Op::kGather && !operands[0].batched && !has_batch_axes) {
    const Value picked = batch.builder.emit_like(node, {operands[0].value, indices.value});
    return move_axis(picked, node.attrs[0], 0);
  }
  Values values = all_stacked(batch, operands);
  const bool shares_indices = !indices.batched && !has_batch_axes;
  if (shares_indices) values[1] = indices.value;
  return batch.builder.emit(node.op, values, with_axes_shifted(node, 0, shares_indices ? 1 : 2));
}

}  // namespace

Value with_row_rank(Value batched, int rank) {
  Shape shape = batched.shape();
  while (shape.size() <= rank) shape = shape.inserted(1, 1);
  return prim::reshape(batched, shape);
}

Value choose_rows(Value flags, Value taken, Value otherwise) {
  return ops::where(with_row_rank(flags, taken.rank() - 1), taken, otherwise);
}

Value batch_node(const Batch& batch, const Node& node, const RowsList& operands) {
  const Value x = operands[0].value;
  const auto emit = [&](const Attrs& attrs) {
    return batch.builder.emit(node.op, all_stacked(batch, operands), attrs);
  };
  switch (node.op) {
    case Op::kElementwise: return elementwise_rule(batch, node, operands);
    case Op::kReduce: return emit(with_axes_shifted(node, 1, 3));
    case Op::kCumSum:
    case Op::kArgSort:
    case Op::kWindows:
    case Op::kOverlapAdd:
    case Op::kConcat: return emit(with_axes_shifted(node, 0, 1));
    case Op::kMatMul: return matmul_rule(batch, node, operands);
    case Op::kConv:
    case Op::kConvFilterGrad: return conv_rule(batch, node, operands);
    case Op::kReshape: return emit(with_prefix({batch.size}, node));
    case Op::kTranspose: {
      const Attrs shifted = with_axes_shifted(node, 0, node.attrs.size());
      return prim::transpose(x, Dims(shifted).inserted(0, 0));
    }
    case Op::kBroadcast:
      return prim::broadcast(with_row_rank(x, node.shape().size()),
                             node.shape().inserted(0, batch.size));
    case Op::kSlice: return emit(with_prefix({0, batch.size, 1}, node));
    case Op::kPad: return pad_rule(batch, node, operands);
    case Op::kGather:
    case Op::kScatter: return indexed_rule(batch, node, operands);
    case Op::kContiguous:
    case Op::kIdentity:
    case Op::kStopGradient: return emit({});
    default: fail(Code::kInternal, name_of(node.op), " has no batching rule");
  }
}

}  // namespace mind::transforms
