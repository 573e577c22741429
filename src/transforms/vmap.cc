#include "transforms/vmap.h"

#include <unordered_map>

#include "ir/rules.h"
#include "ops/make.h"
#include "ops/shape.h"
#include "transforms/batching.h"

namespace mind {
namespace transforms {

Value with_row_rank(Value batched, int rank) {
  Shape shape = batched.shape();
  while (shape.size() <= rank) shape = shape.inserted(1, 1);
  return prim::reshape(batched, shape);
}

Value choose_rows(Value flags, Value taken, Value otherwise) {
  return ops::where(with_row_rank(flags, taken.rank() - 1), taken, otherwise);
}

Value BatchedNode::emit_broadcasting(const BatchedValues& inputs) const {
  Values values;
  for (const auto& [value, batched] : inputs) {
    values.push_back(batched ? with_row_rank(value, node.shape().size()) : value);
  }
  return batch.builder.emit_like(node, values);
}

Value Batch::stacked(const MaybeBatched& rows) const {
  if (rows.batched) return rows.value;
  return prim::broadcast(rows.value, rows.value.shape().inserted(0, size));
}

BatchedValues Batch::run(const Graph& graph, const BatchedValues& arguments) const {
  BatchedValues values(graph.size());
  for (size_t i = 0; i < arguments.size(); ++i) values[graph.params()[i]] = arguments[i];
  std::unordered_map<NodeId, BatchedValues> results;
  BatchedValues operands;
  Values shared;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.op == Op::kParam) continue;
    if (node.op == Op::kResult) {
      values[id] = results[node.operands[0]][node.as<attrs::Result>().index];
      continue;
    }
    const SiteScope scope(builder, node.site);
    operands.clear();
    shared.clear();
    for (const NodeId operand : node.operands) {
      operands.push_back(values[operand]);
      if (!values[operand].batched) shared.push_back(values[operand].value);
    }
    if (has_regions(node.op)) {
      results[id] = (node.op == Op::kIf ? batch_branch : batch_loop)(*this, node, operands);
    } else if (node.has_effects) {
      batch_effect(*this, node, operands);
    } else if (shared.size() == operands.size()) {
      values[id] = {builder.emit_like(node, shared)};
    } else {
      const BatchedNode rows{*this, node, operands};
      const auto rule = [&]<class Attrs>(std::type_identity<Attrs>) {
        return Rules<Attrs>::batch(rows);
      };
      values[id] = {visit_op(node.op, rule), true};
    }
  }
  BatchedValues outputs;
  for (const NodeId output : graph.outputs()) outputs.push_back(values[output]);
  return outputs;
}

}  // namespace transforms

namespace {

template <class T>
T entry_for(List<T> axes, size_t index, size_t count, std::string_view what) {
  if (axes.size() != 1 && axes.size() != count) {
    fail(Code::kArity, "vmap: ", axes.size(), " axes are given for ", count, ' ', what);
  }
  return axes[axes.size() == 1 ? 0 : index];
}

}  // namespace

Values vmap(FunctionRef<Values(List<Value>)> function, List<Value> arguments,
            List<MappedAxis> in_axes, List<int64_t> out_axes) {
  transforms::BatchedValues inputs;
  std::vector<size_t> mapped;
  std::vector<TensorType> row_types;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const MappedAxis axis = entry_for(in_axes, i, arguments.size(), "arguments");
    if (!axis) continue;
    const Value rows =
        ops::move_axis(arguments[i], normalize_axis("vmap", *axis, arguments[i].rank()), 0);
    if (!inputs.empty() && !must_equal(rows.shape()[0], inputs[0].value.shape()[0])) {
      fail(Code::kDimension, "vmap: the mapped axes of ", arguments[mapped[0]].shape(), " and ",
           arguments[i].shape(), " differ in length");
    }
    inputs.push_back({rows, true});
    mapped.push_back(i);
    row_types.push_back({rows.dtype(), rows.shape().from(1)});
  }
  if (inputs.empty()) fail(Code::kInvalidArgument, "vmap needs at least one mapped argument");

  const transforms::Batch batch{inputs[0].value.builder(), inputs[0].value.shape()[0]};
  const Region row = batch.builder.trace(row_types, [&](List<Value> params) {
    Values given(arguments.begin(), arguments.end());
    for (size_t i = 0; i < mapped.size(); ++i) given[mapped[i]] = params[i];
    return function(given);
  });
  for (const Value capture : row.captures) inputs.push_back({capture});

  Values outputs;
  // With an open extent the rules must do for no rows too.
  if (knowledge_of(batch.size) == Knowledge::kGiven && batch.size == 0) {
    for (const NodeId id : row.graph->outputs()) {
      const Node& output = (*row.graph)[id];
      outputs.push_back(ops::zeros(batch.builder, output.shape().inserted(0, 0), output.dtype()));
    }
  } else {
    for (const auto& output : batch.run(*row.graph, inputs))
      outputs.push_back(batch.stacked(output));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const int64_t axis = entry_for(out_axes, i, outputs.size(), "results");
    outputs[i] = ops::move_axis(outputs[i], 0, normalize_axis("vmap", axis, outputs[i].rank()));
  }
  return outputs;
}

}  // namespace mind
