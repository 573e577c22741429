#include "ir/primitives.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace mind::passes {
namespace {

Value behind(Op view, Value x) { return x.node().op == view ? x.operand(0) : x; }

bool is_product(Value x) { return x.node().op == Op::kMatMul || x.node().op == Op::kNarrowMatMul; }

class SimplifyViews final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value rewrite(const Graph& graph, NodeId id, List<Value> operands) override {
    const Node& node = graph[id];
    if (is_view(node.op)) {
      if (const auto fill = uniform_value(operands[0])) {
        return prim::broadcast(prim::literal(builder, *fill), node.shape());
      }
    }
    switch (node.op) {
      case Op::kIdentity:
      case Op::kStopGradient: return operands[0];
      case Op::kReshape: return prim::reshape(behind(Op::kReshape, operands[0]), node.shape());
      case Op::kBroadcast:
        return prim::broadcast(behind(Op::kBroadcast, operands[0]), node.shape());
      case Op::kTranspose:
        return merge_transposes(node.as<attrs::Transpose>().permutation, operands[0]);
      case Op::kElementwise:
        if (const Value moved = reshape_afterwards(node, operands)) return moved;
        return broadcast_afterwards(node, operands);
      case Op::kGather: return slice_at_known_index(node, operands);
      default: return copy(node, operands);
    }
  }

  static Value merge_transposes(const Dims& permutation, Value x) {
    if (x.node().op != Op::kTranspose) return prim::transpose(x, permutation);
    return prim::transpose(x.operand(0),
                           x.node().as<attrs::Transpose>().permutation.permuted(permutation));
  }

  // An index that is out of range is left to fail when it is run.
  Value slice_at_known_index(const Node& node, List<Value> operands) {
    const Node index = operands[1].node();
    if (index.op != Op::kLiteral) return copy(node, operands);
    const int axis = node.as<attrs::Gather>().axis;
    const Shape& shape = operands[0].shape();
    const auto position = index.literal().as<int64_t>();
    if (position < 0 || position >= shape[axis]) return copy(node, operands);
    const Value row = prim::slice(operands[0], Shape::filled(shape.size(), 0).with(axis, position),
                                  shape.with(axis, 1), Dims::filled(shape.size(), 1));
    return prim::reshape(behind(Op::kReshape, row), node.shape());
  }

  // A vector's product is one row, squeezed, and vmap folds its batch into a product's rows. A bias
  // or a relu that comes before the reshape can join the matmul. Null where that does not apply.
  Value reshape_afterwards(const Node& node, List<Value> operands) {
    if (node.shape().empty() || !(node.is(ScalarOp::kAdd) || node.is(ScalarOp::kRelu))) return {};
    for (size_t i = 0; i < operands.size(); ++i) {
      const Value rows = behind(Op::kReshape, operands[i]);
      const bool is_biased = node.is(ScalarOp::kRelu) && rows.node().is(ScalarOp::kAdd) &&
                             (is_product(rows.operand(0)) || is_product(rows.operand(1)));
      if (rows.same_as(operands[i]) || !(is_product(rows) || is_biased) ||
          operands[i].shape() != node.shape() ||
          !surely_equal(rows.shape().back(), node.shape().back())) {
        continue;
      }
      Values before(operands.begin(), operands.end());
      before[i] = rows;
      if (node.is(ScalarOp::kAdd)) {
        Value& bias = before[1 - i];
        if (bias.rank() > 0 && !surely_equal(bias.shape().product(0, bias.rank() - 1), 1)) continue;
        if (bias.rank() > 1) bias = prim::reshape(bias, {bias.shape().back()});
      }
      return prim::reshape(builder.emit_like(node, before), node.shape());
    }
    return {};
  }

  // f(broadcast(x)) is broadcast(f(x)), and the op broadcasts its own operands anyway.
  Value broadcast_afterwards(const Node& node, List<Value> operands) {
    Value narrow[3];
    bool changed = false;
    for (size_t i = 0; i < operands.size(); ++i) {
      narrow[i] = behind(Op::kBroadcast, operands[i]);
      changed |= !narrow[i].same_as(operands[i]);
    }
    if (!changed) return copy(node, operands);
    return prim::broadcast(builder.emit_like(node, {narrow, operands.size()}), node.shape());
  }
};

}  // namespace

GraphPtr simplify_views(const GraphPtr& graph, const Context& /*context*/) {
  const bool applies = any_node(*graph, [](const Graph& owner, const Node& node) {
    return is_view(node.op) || node.op == Op::kIdentity || node.op == Op::kStopGradient ||
           (node.op == Op::kGather && owner[node.operands[1]].op == Op::kLiteral);
  });
  return applies ? SimplifyViews(*graph).run() : graph;
}

}  // namespace mind::passes
