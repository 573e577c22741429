// A max pool reads its windows through a transpose, which brings their taps together. Its gradient
// compares each tap with the best, counts the ties, and shares the cotangent out. Here all three
// move in front of the transpose, where the taps lie in the order of the image. Without this
// pass, a training step of LeNet-5 took 9% longer on Zen 5.
#include <algorithm>

#include "ir/primitives.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace mind::passes {
namespace {

using enum ScalarOp;

// An f32 holds every count up to this, so the order of counting changes nothing.
constexpr int64_t kMostTaps = int64_t{1} << 24;
constexpr int64_t kFewChannels = 16;

bool is_transposed(Value x, bool (*source_suits)(Value)) {
  return x.node().op == Op::kTranspose && source_suits(x.operand(0));
}

bool is_windows(Value x) { return x.node().op == Op::kWindows; }

bool compares_windows(Value x) {
  return x.node().is(kLess) && (is_windows(x.operand(0)) || is_windows(x.operand(1)));
}

bool is_one_a_window(Value x, Value taps) {
  const auto fits = [](Dim own, Dim whole) { return own == whole || own == 1; };
  return x.count() < taps.count() && std::ranges::equal(x.shape(), taps.shape(), fits);
}

Dims order_of(Value transposed) { return transposed.node().as<attrs::Transpose>().permutation; }

// `x` has one value for each window of `taps`. It is given the axes from before their transpose.
Value untransposed(Value x, Value taps) {
  x = prim::transpose(x, order_of(taps).inverse());
  // Short runs are slow to repeat, so that is done once for all the rows of a window.
  const int across = x.rank() - 2;
  if (x.rank() < 6 || taps.shape().back() > kFewChannels) return x;
  return prim::contiguous(
      prim::broadcast(x, x.shape().with(across, taps.operand(0).shape()[across])));
}

Value transposed_like(Value x, Value taps) { return prim::transpose(x, order_of(taps)); }

Value compare(List<Value> operands) {
  for (const int side : {0, 1}) {
    const Value taps = operands[side];
    const Value best = operands[1 - side];
    if (!is_transposed(taps, is_windows) || !is_one_a_window(best, taps)) continue;
    Value pair[2];
    pair[side] = taps.operand(0);
    pair[1 - side] = untransposed(best, taps);
    return transposed_like(prim::elementwise(kLess, {pair[0], pair[1]}), taps);
  }
  return {};
}

Value count_ties(const Node& sum, Value x) {
  const auto [kind, first, last] = sum.as<attrs::Reduce>();
  if (kind != ReduceKind::kSum || !x.node().is(kCast) || !x.operand(0).node().is(kNot) ||
      x.count() > sum.count() * kMostTaps) {
    return {};
  }
  const Value lost = x.operand(0).operand(0);
  if (!is_transposed(lost, compares_windows)) return {};
  Value ties = prim::cast(prim::elementwise(kNot, {lost.operand(0)}), x.dtype());
  for (const int64_t tap_axis : order_of(lost).range(first, last)) {
    const auto axis = static_cast<int>(tap_axis);
    ties = prim::reshape(prim::reduce(ReduceKind::kSum, ties, axis, axis + 1),
                         ties.shape().with(axis, 1));
  }
  return prim::reshape(transposed_like(ties, lost), sum.shape());
}

Value share_out(List<Value> operands) {
  const Value lost = operands[0];
  if (!is_transposed(lost, compares_windows) || operands[1].rank() != 0 ||
      !is_one_a_window(operands[2], lost)) {
    return {};
  }
  const Value share = untransposed(operands[2], lost);
  return transposed_like(prim::elementwise(kSelect, {lost.operand(0), operands[1], share}), lost);
}

class ReorderPoolGradients final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value rewrite(const Graph& graph, NodeId id, List<Value> operands) override {
    const Node& node = graph[id];
    Value better;
    if (node.count() == 0) return copy(node, operands);
    if (node.is(kLess)) better = compare(operands);
    if (node.op == Op::kReduce) better = count_ties(node, operands[0]);
    if (node.is(kSelect)) better = share_out(operands);
    return better ? better : copy(node, operands);
  }
};

}  // namespace

GraphPtr reorder_pool_gradients(const GraphPtr& graph, const Context& /*context*/) {
  const bool applies = any_node(*graph, [](const Graph& owner, const Node& node) {
    return node.is(kLess) && std::ranges::any_of(node.operands, [&](NodeId operand) {
             return owner[operand].op == Op::kTranspose &&
                    owner[owner[operand].operands[0]].op == Op::kWindows;
           });
  });
  return applies ? ReorderPoolGradients(*graph).run() : graph;
}

}  // namespace mind::passes
