#include "plan/node_lowering.h"

#include <algorithm>
#include <utility>

#include "ir/rules.h"
#include "plan/lowering.h"

namespace mind::plan {

namespace {

Scalar identity_of(ReduceKind kind, DType dtype) {
  if (kind == ReduceKind::kMax) return lowest_of(dtype);
  return kind == ReduceKind::kMin ? highest_of(dtype)
                                  : Scalar::of(dtype, kind == ReduceKind::kProd ? 1 : 0);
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
  if (role_of(first.op) == Role::kFused) {
    const bool has_terms = graph_[first.operands[0]].count() != 0;
    return has_terms ? lower_map(root)
                     : fill(root, identity_of(first.as<attrs::Reduce>().kind, node.dtype()));
  }
  writer_.site = first.site;
  NodeLowering lowering(*this, root);
  visit_op(first.op,
           [&]<class Attrs>(std::type_identity<Attrs>) { Rules<Attrs>::lower(lowering); });
}

void Lowering::fill(NodeId id, Scalar value) {
  const View source = writer_.literal(value);
  writer_.copy(source, place(id, id));
}

NodeLowering::NodeLowering(Lowering& lowering, NodeId root)
    : node(lowering.graph_[lowering.fusion_[root].first_member]),
      lowering_(lowering),
      root_(root) {}

const Node& NodeLowering::operand(size_t index) const {
  return lowering_.graph_[node.operands[index]];
}

bool NodeLowering::comes_from(ScalarOp function, size_t index) const {
  const Node* source = &operand(index);
  while (shares_memory(source->op)) source = &lowering_.graph_[source->operands[0]];
  return source->is(function);
}

const View& NodeLowering::strided(size_t index) { return lowering_.view_of(node.operands[index]); }

const View& NodeLowering::dense(size_t index) {
  return lowering_.dense_view_of(node.operands[index]);
}

const View& NodeLowering::result() { return lowering_.place(root_, root_); }

const View* NodeLowering::result_over(size_t index) {
  const BufferId donated = lowering_.take_over(root_, index);
  return donated != kNoBuffer ? &lowering_.occupy(root_, donated) : nullptr;
}

const View& NodeLowering::result_in_place_of(size_t index) {
  if (const View* const taken = result_over(index)) return *taken;
  const View& fresh = result();
  copy(strided(index), fresh);
  return fresh;
}

void NodeLowering::emit(Action action, List<Argument> arguments) {
  lowering_.writer_.emit(std::move(action), arguments);
}

void NodeLowering::copy(const View& source, const View& destination) {
  lowering_.writer_.copy(source, destination);
}

bool NodeLowering::zero_if_an_operand_is_empty() {
  const bool has_empty = std::ranges::any_of(
      node.operands, [&](NodeId id) { return lowering_.graph_[id].count() == 0; });
  if (has_empty) lowering_.fill(root_, {node.dtype()});
  return has_empty;
}

void NodeLowering::run_on_dense(Action action) {
  std::vector<Argument> arguments;
  arguments.reserve(node.operands.size() + 1);
  for (size_t i = 0; i < node.operands.size(); ++i) arguments.push_back(dense(i).argument());
  arguments.push_back(result().argument());
  emit(std::move(action), arguments);
}

Epilogue NodeLowering::finish_product(std::vector<Argument>& arguments) {
  const Fusion& fusion = lowering_.fusion_;
  const NodeId product = fusion[root_].first_member;
  Epilogue epilogue;
  Argument bias;
  for (NodeId id = fusion[product].next_member; id != kNoNode; id = fusion[id].next_member) {
    const Node& member = lowering_.graph_[id];
    if (member.is(ScalarOp::kRelu)) {
      epilogue.relu = true;
    } else {
      epilogue.add_bias = true;
      bias = lowering_.dense_view_of(member.operands[member.operands[0] == product ? 1 : 0])
                 .argument();
    }
  }
  arguments.push_back(result().argument());
  if (epilogue.add_bias) arguments.push_back(bias);
  return epilogue;
}

IntegerEpilogue NodeLowering::finish_integer_product(std::vector<Argument>& arguments) {
  const Fusion& fusion = lowering_.fusion_;
  IntegerEpilogue epilogue;
  std::vector<Argument> parameters;
  bool has_rounded = false;
  for (NodeId id = fusion[root_].first_member; fusion[id].next_member != kNoNode;
       id = fusion[id].next_member) {
    const Node& member = lowering_.graph_[fusion[id].next_member];
    epilogue.result = member.dtype();
    epilogue.relu |= member.is(ScalarOp::kRelu);
    has_rounded |= member.is(ScalarOp::kRound);
    if (member.operands.size() == 1) continue;
    Spread& spread = !is_float(member.dtype())   ? epilogue.offset
                     : member.is(ScalarOp::kMul) ? epilogue.scale
                     : has_rounded               ? epilogue.result_zero
                                                 : epilogue.bias;
    const View& values = lowering_.dense_view_of(member.operands[member.operands[0] == id ? 1 : 0]);
    spread = surely_equal(values.count(), 1) ? Spread::kOne : Spread::kByColumn;
    parameters.push_back(values.argument());
  }
  arguments.push_back(result().argument());
  arguments.insert(arguments.end(), parameters.begin(), parameters.end());
  return epilogue;
}

}  // namespace mind::plan
