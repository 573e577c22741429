#include <algorithm>
#include <utility>

#include "ir/op_table.h"
#include "plan/lowering.h"

namespace mind::plan {
namespace {

AxisSplit split_at(const Shape& shape, int64_t axis) {
  return AxisSplit::around(shape, static_cast<int>(axis), static_cast<int>(axis) + 1);
}

// Against one shared matrix, the batch is just more rows: one large product packs it once.
void merge_batch_into_rows(MatMulSpec& spec) {
  const int batch_rank = spec.batch.size();
  if (batch_rank == 0) return;
  for (int axis = 0; axis < batch_rank; ++axis) {
    if (spec.batch[axis] != 1 && spec.b_strides[axis] != 0) return;
  }
  const Layout rows =
      Layout{spec.batch.inserted(batch_rank, spec.m), spec.a_strides.range(0, batch_rank + 1)}
          .collapsed();
  if (rows.shape.size() > 1) return;
  spec.m *= spec.batch.product();
  spec.batch = {};
  spec.a_strides = {rows.strides.empty() ? 0 : rows.strides[0], spec.a_strides.back()};
  spec.b_strides = spec.b_strides.from(batch_rank);
}

bool comes_from(ScalarOp op, const Graph& graph, NodeId id) {
  while (shares_memory(graph[id].op)) id = graph[id].operands[0];
  return graph[id].is(op);
}

// The part of `whole` that has this shape, starts at `start` along `axis`, and takes these steps.
View part_of(View whole, int axis, int64_t start, int64_t count, int64_t step = 1) {
  whole.offset += start * whole.layout.strides[axis];
  whole.layout.shape[axis] = count;
  if (count > 1) whole.layout.strides[axis] *= step;
  return whole;
}

}  // namespace

void Lowering::lower_kernel(NodeId root) {
  const Node& node = graph_[root];
  if (node.op == Op::kIf) return lower_branch(root);
  if (node.op == Op::kLoop) return lower_loop(root);
  if (!gives_tensor(node.op)) return lower_effect(node);
  if (node.count() == 0) {
    place(root, root);
    return;
  }
  const Node& first = graph_[fusion_[root].first_member];
  const Node& source = graph_[first.operands[0]];
  // A sum of no terms.
  if (source.count() == 0 && first.op != Op::kPad && first.op != Op::kConcat) {
    const bool is_product =
        first.op == Op::kReduce && static_cast<ReduceKind>(first.attrs[0]) == ReduceKind::kProd;
    return fill(root, root, is_product ? 1 : 0);
  }

  const auto emit_on_dense = [&](Action action) {
    Argument arguments[3];
    size_t count = 0;
    for (const NodeId operand : node.operands)
      arguments[count++] = dense_view_of(operand).argument();
    arguments[count++] = place(root, root).argument();
    writer_.emit(std::move(action), {arguments, count});
  };
  const auto attrs = node.attrs;
  switch (first.op) {
    case Op::kElementwise:
    case Op::kReduce: return lower_map(root);
    case Op::kMatMul:
    case Op::kConv: return lower_product(root);
    case Op::kPad: return lower_pad(root);
    case Op::kConcat: return lower_concat(root);
    case Op::kScatter: return lower_scatter(root);
    case Op::kGather: return emit_on_dense(GatherSpec{indexing_of(node)});
    case Op::kCumSum:
      return emit_on_dense(
          CumSumSpec{node.dtype(), split_at(node.shape(), attrs[0]), attrs[1] != 0});
    case Op::kArgSort:
      return emit_on_dense(
          ArgSortSpec{source.dtype(), split_at(node.shape(), attrs[0]), attrs[1] != 0});
    case Op::kOverlapAdd:
      return emit_on_dense(OverlapAddSpec{node.dtype(), split_at(node.shape(), attrs[0]),
                                          source.shape()[attrs[0]], source.shape()[attrs[0] + 1],
                                          attrs[2], attrs[3]});
    case Op::kConvFilterGrad: {
      const Node& output = graph_[node.operands[1]];
      if (output.count() == 0) return fill(root, root, 0);
      return emit_on_dense(ConvFilterGradSpec{
          {node.dtype(), source.shape(), node.shape(), output.shape(), conv_geometry(node)}});
    }
    default: {
      MIND_CHECK(node.op == Op::kContiguous);
      const View& view = view_of(node.operands[0]);
      return writer_.copy(view, place(root, root));
    }
  }
}

void Lowering::fill(NodeId id, NodeId position, double number) {
  const View value = writer_.literal(Scalar::of(graph_[id].dtype(), number));
  writer_.copy(value, place(id, position));
}

MatMulSpec Lowering::matmul_spec(const Node& node, std::vector<Argument>& arguments) {
  const int batch_rank = node.shape().size() - 2;
  MatMulSpec spec{node.dtype(), node.shape().range(0, batch_rank), node.shape()[batch_rank],
                  node.shape().back(), graph_[node.operands[0]].shape().back()};
  const auto strides_of = [&](NodeId operand, int64_t rows, int64_t columns) {
    const View& view = view_of(operand);
    arguments.push_back(view.argument());
    return broadcast_layout(view.layout, Dims(spec.batch).append(Dims{rows, columns})).strides;
  };
  spec.a_strides = strides_of(node.operands[0], spec.m, spec.k);
  spec.b_strides = strides_of(node.operands[1], spec.k, spec.n);
  spec.a_has_zeros = comes_from(ScalarOp::kRelu, graph_, node.operands[0]);
  merge_batch_into_rows(spec);
  return spec;
}

void Lowering::lower_product(NodeId root) {
  const NodeId product = fusion_[root].first_member;
  const Node& node = graph_[product];
  writer_.site = node.site;
  Epilogue epilogue;
  Argument bias;
  for (NodeId id = fusion_[product].next_member; id != kNoNode; id = fusion_[id].next_member) {
    const auto terms = graph_[id].operands;
    if (graph_[id].is(ScalarOp::kRelu)) {
      epilogue.relu = true;
    } else {
      epilogue.add_bias = true;
      bias = dense_view_of(terms[0] == product ? terms[1] : terms[0]).argument();
    }
  }

  std::vector<Argument> arguments;
  arguments.reserve(4);
  const auto emit = [&](auto spec) {
    spec.epilogue = epilogue;
    arguments.push_back(place(root, root).argument());
    if (epilogue.add_bias) arguments.push_back(bias);
    writer_.emit(spec, arguments);
  };
  if (node.op == Op::kMatMul) return emit(matmul_spec(node, arguments));
  for (const NodeId operand : node.operands) arguments.push_back(dense_view_of(operand).argument());
  emit(ConvSpec{{node.dtype(), graph_[node.operands[0]].shape(), graph_[node.operands[1]].shape(),
                 node.shape(), conv_geometry(node)},
                {},
                comes_from(ScalarOp::kRelu, graph_, node.operands[0]),
                comes_from(ScalarOp::kSelect, graph_, node.operands[0])});
}

void Lowering::lower_pad(NodeId id) {
  const Node& node = graph_[id];
  const View& source = view_of(node.operands[0]);
  const View& filler = view_of(node.operands[1]);
  View inside = place(id, id);
  const Shape& shape = source.layout.shape;
  // Peels off the borders axis by axis, so that each element is written once. Gaps between the
  // elements need a fill of the whole, which is also quicker than the borders of short rows.
  constexpr int64_t kShortRow = 32;
  bool fills_all = source.count() == 0;
  for (int axis = 0; axis < shape.size(); ++axis) fills_all |= node.attrs[3 * axis + 2] != 0;
  fills_all |= !shape.empty() && shape.back() != node.shape().back() && shape.back() < kShortRow;
  if (fills_all) writer_.copy(filler, inside);
  for (int axis = 0; axis < shape.size(); ++axis) {
    const int64_t before = node.attrs[3 * axis];
    if (!fills_all) {
      writer_.copy(filler, part_of(inside, axis, 0, before));
      writer_.copy(filler, part_of(inside, axis, before + shape[axis], node.attrs[3 * axis + 1]));
    }
    inside = part_of(inside, axis, before, shape[axis], node.attrs[3 * axis + 2] + 1);
  }
  writer_.copy(source, inside);
}

void Lowering::lower_concat(NodeId id) {
  const auto axis = static_cast<int>(graph_[id].attrs[0]);
  const View& whole = place(id, id);
  int64_t start = 0;
  for (const NodeId operand : graph_[id].operands) {
    const int64_t count = graph_[operand].shape()[axis];
    writer_.copy(view_of(operand), part_of(whole, axis, start, count));
    start += count;
  }
}

Indexing Lowering::indexing_of(const Node& node) const {
  const Shape& table = graph_[node.operands[0]].shape();
  const Node& indices = graph_[node.operands[1]];
  const auto batch_axes = static_cast<int>(node.attrs[1]);
  return {node.dtype(), indices.dtype(), table.product(0, batch_axes),
          split_at(table.from(batch_axes), node.attrs[0] - batch_axes),
          indices.shape().from(batch_axes).product()};
}

void Lowering::lower_scatter(NodeId id) {
  const Node& node = graph_[id];
  const Argument indices = dense_view_of(node.operands[1]).argument();
  const Argument updates = dense_view_of(node.operands[2]).argument();
  const BufferId donated = take_over(id, 0);
  const View& table = donated != kNoBuffer ? occupy(id, donated) : place(id, id);
  if (donated == kNoBuffer) writer_.copy(view_of(node.operands[0]), table);
  if (graph_[node.operands[2]].count() == 0) return;
  writer_.emit(ScatterSpec{indexing_of(node), node.attrs[2] != 0},
               {indices, updates, table.argument()});
}

}  // namespace mind::plan
