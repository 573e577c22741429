#include "ir/primitives.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace mind::passes {
namespace {

// A smaller weight saves no memory to speak of, and is better off with the kernels for f32.
constexpr int64_t kLeastElements = 32 << 10;
// A weight that varies is packed in every call, which pays only where few rows share the work.
constexpr int64_t kMostRowsOfVaryingWeights = 16;

bool widens_large_half(const Graph& graph, const Node& node) {
  if (!node.is(ScalarOp::kCast) || node.dtype() != DType::kF32) return false;
  const DType from = graph[node.operands[0]].dtype();
  return (from == DType::kF16 || from == DType::kBF16) &&
         surely_at_most(kLeastElements, node.count());
}

// The 16-bit tensor of which x is the f32 form, or null.
Value before_widening(Value x) {
  const Node node = x.node();
  if (widens_large_half(x.builder().graph(), node)) return x.operand(0);
  if (node.op != Op::kTranspose && node.op != Op::kReshape && node.op != Op::kSlice) return {};
  const Value source = before_widening(x.operand(0));
  return source ? x.builder().emit_like(node, {source}) : Value();
}

class KeepWeightsNarrow final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value rewrite(const Graph& graph, NodeId id, List<Value> operands) override {
    const Node& node = graph[id];
    if (node.op == Op::kGather) {
      const Value table = before_widening(operands[0]);
      if (table) return prim::cast(builder.emit_like(node, {table, operands[1]}), DType::kF32);
    }
    const bool is_conv = node.op == Op::kConv;
    if (!is_conv && (node.op != Op::kMatMul || operands[1].rank() != 2))
      return copy(node, operands);
    const Value weights = before_widening(operands[1]);
    const Dim rows = node.shape().product(0, node.shape().size() - 1);
    if (!weights || !weights.shape().is_fixed() || weights.is_surely_empty() ||
        !(weights.node().is_constant || surely_at_most(rows, kMostRowsOfVaryingWeights)))
      return copy(node, operands);
    if (is_conv)
      return prim::emit(attrs::NarrowConv{node.as<attrs::Conv>()}, {operands[0], weights});
    return prim::emit(attrs::NarrowMatMul{16, weights.shape()[0]},
                      {operands[0], prim::transpose(weights, {1, 0})});
  }
};

}  // namespace

GraphPtr keep_weights_narrow(const GraphPtr& graph, const Context& context) {
  const bool applies =
      context.is_for_cpu && any_node(*graph, [](const Graph& owner, const Node& node) {
        return widens_large_half(owner, node);
      });
  return applies ? KeepWeightsNarrow(*graph).run() : graph;
}

}  // namespace mind::passes
