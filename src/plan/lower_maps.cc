#include <utility>

#include "ir/evaluate.h"
#include "plan/lowering.h"

namespace mind::plan {

// Writes the program of one element-wise group.
class Lowering::MapWriter {
 public:
  MapWriter(Lowering& lowering, NodeId root, Dim count)
      : lowering_(lowering), root_(root), count_(count) {
    spec.count = count.word();
    spec.code.reserve(8);
    spec.inputs.reserve(2);
    arguments.reserve(4);
  }

  // Narrow operands are widened and the result is narrowed, so that kernels know few dtypes.
  void compute(NodeId id) {
    const Node& node = lowering_.graph_[id];
    uint16_t& result = lowering_.slots_[id].map_value;
    if (node.is(ScalarOp::kCast)) {
      result = cast(read(node.operands[0], node.shape()), node.dtype());
      return;
    }
    Instruction instruction{.op = node.scalar_op(), .dtype = compute_dtype(node.dtype())};
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const uint16_t operand = read(node.operands[i], node.shape());
      instruction.operands[i] = cast(operand, compute_dtype(spec.code[operand].dtype));
    }
    result = cast(add(instruction), node.dtype());
  }

  // The operand's element at each position of `shape`.
  uint16_t read(NodeId id, const Shape& shape) {
    const Graph& graph = lowering_.graph_;
    const DType dtype = graph[id].dtype();
    if (const auto fill = uniform_value(graph, id)) {
      return add_once({Instruction::Kind::kLiteral, {}, dtype, {}, fill->bits});
    }
    if (graph[id].count() != count_) {
      const View& view = lowering_.view_of(id);
      return load(view, broadcast_layout(view.layout, shape));
    }
    const NodeId source = behind_reshapes(graph, id);
    if (lowering_.fusion_[source].root == root_) return lowering_.slots_[source].map_value;
    if (graph[source].op == Op::kIota) return add_once({Instruction::Kind::kIndex, {}, dtype});
    const View& view = lowering_.view_of(source);
    return load(view, view.layout);
  }

  void store(NodeId id) {
    spec.outputs.push_back(lowering_.slots_[id].map_value);
    const BufferId buffer = choose_buffer(id);
    lowering_.occupy(id, buffer);
    arguments.push_back({buffer});
  }

  MapSpec spec;
  std::vector<Argument> arguments;

 private:
  uint16_t add(const Instruction& instruction) {
    spec.code.push_back(instruction);
    return static_cast<uint16_t>(spec.code.size() - 1);
  }

  uint16_t add_once(const Instruction& leaf) {
    for (size_t i = 0; i < spec.code.size(); ++i) {
      const Instruction& other = spec.code[i];
      if (other.kind == leaf.kind && other.dtype == leaf.dtype &&
          other.immediate == leaf.immediate) {
        return static_cast<uint16_t>(i);
      }
    }
    return add(leaf);
  }

  uint16_t cast(uint16_t value, DType to) {
    if (spec.code[value].dtype == to) return value;
    return add({.op = ScalarOp::kCast, .dtype = to, .operands = {value}});
  }

  uint16_t load(const View& view, const SymbolicLayout& walk) {
    const SymbolicLayout runs = walk.collapsed();
    const MapSpec::Input input{view.dtype, {words_of(runs.shape), words_of(runs.strides)}};
    const Argument argument = view.argument();
    size_t index = 0;
    while (index < arguments.size() &&
           !(arguments[index] == argument && spec.inputs[index].dtype == input.dtype &&
             spec.inputs[index].layout == input.layout)) {
      ++index;
    }
    if (index == arguments.size()) {
      spec.inputs.push_back(input);
      arguments.push_back(argument);
    }
    return add_once({Instruction::Kind::kLoad, {}, view.dtype, {}, index});
  }

  static bool is_one_dense_run(const Layout& collapsed) {
    return collapsed.strides.empty() || collapsed.strides == Dims{1};
  }

  // Whether this kernel is the buffer's last reader, and reads it only where it would write.
  bool can_write_over(BufferId buffer, const Node& node) const {
    const PlanWriter::Tenancy& tenancy = lowering_.writer_.tenancy(buffer);
    if (tenancy.region != &lowering_ || tenancy.last_read > root_ ||
        !surely_equal(lowering_.writer_.bytes_of(buffer), node.type->byte_count())) {
      return false;
    }
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i].buffer != buffer) continue;
      if (i >= spec.inputs.size() || arguments[i].byte_offset != 0 ||
          !is_one_dense_run(spec.inputs[i].layout) ||
          size_of(spec.inputs[i].dtype) != size_of(node.dtype())) {
        return false;
      }
    }
    return true;
  }

  BufferId choose_buffer(NodeId id) {
    const Node& node = lowering_.graph_[id];
    const BufferId wanted = lowering_.slots_[id].wanted;
    if (wanted != kNoBuffer && can_write_over(wanted, node)) return wanted;
    for (size_t i = 0; i < spec.inputs.size(); ++i) {
      const BufferId buffer = arguments[i].buffer;
      if (!lowering_.writer_.tenancy(buffer).reserved && can_write_over(buffer, node))
        return buffer;
    }
    return lowering_.writer_.temporary(*node.type).buffer;
  }

  Lowering& lowering_;
  NodeId root_;
  Dim count_;
};

void Lowering::lower_map(NodeId root) {
  const Node& last = graph_[root];
  const bool reduces = last.op == Op::kReduce;
  const Shape& shape = reduces ? graph_[last.operands[0]].shape() : last.shape();
  MapWriter map(*this, root, shape.product());
  const NodeId end = reduces ? root : kNoNode;
  const NodeId first = fusion_[root].first_member;
  for (NodeId id = first; id != end; id = fusion_[id].next_member) map.compute(id);
  const uint16_t reduced = reduces ? map.read(last.operands[0], shape) : 0;
  for (NodeId id = first; id != end; id = fusion_[id].next_member) {
    if (fusion_[id].stored) map.store(id);
  }
  if (!reduces) {
    writer_.emit(std::move(map.spec), map.arguments);
    return;
  }
  map.arguments.push_back(place(root, root).argument());
  const auto [kind, first_axis, last_axis] = last.as<attrs::Reduce>();
  const auto split = split_words(shape, first_axis, last_axis);
  writer_.emit(ReduceSpec{kind, split, std::move(map.spec), reduced}, map.arguments);
}

void Lowering::lower_iota(const View& destination) {
  if (destination.count() == 0) return;
  const Instruction index{Instruction::Kind::kIndex, {}, DType::kI64};
  writer_.emit(MapSpec{destination.count().word(), {}, {index}, {0}}, {destination.argument()});
}

}  // namespace mind::plan
