#include "ir/primitives.h"
#include "passes/passes.h"
#include "passes/use_aware_rewriter.h"

namespace mind::passes {
namespace {

using enum ScalarOp;

// Null unless it costs nothing at run time.
Value negated(Value x) {
  const auto number = uniform_value(x);
  return number ? prim::literal(x.builder(), Scalar::of(x.dtype(), -number->as<double>()))
                : Value();
}

// A recurrent cell has a loop of its own, which gains far more than an fma would.
bool is_gated(Value product) {
  return product.operand(0).node().is(kSigmoid) || product.operand(1).node().is(kSigmoid);
}

class Contract final : public UseAwareRewriter {
 public:
  using UseAwareRewriter::UseAwareRewriter;

 private:
  Value improve(const Node& node, List<Value> x) override {
    if (!node.is(kAdd) && !node.is(kSub)) return {};
    for (const int side : {0, 1}) {
      // A chain_mul stays: it guards the gradient of `where` against the untaken side.
      const Value product = x[side];
      if (!product.node().is(kMul) || product.count() != node.count() || !has_one_reader(product)) {
        continue;
      }
      if (is_gated(product)) continue;
      Value a = product.operand(0);
      Value b = product.operand(1);
      Value c = x[1 - side];
      if (uniform_value(a)) std::swap(a, b);
      if (node.is(kSub)) {
        Value& subtracted = side == 0 ? c : b;
        subtracted = negated(subtracted);
        if (!subtracted) continue;
      }
      return prim::elementwise(kFma, {a, b, c});
    }
    return {};
  }
};

}  // namespace

GraphPtr contract(const GraphPtr& graph, const Context& context) {
  return context.has_fma ? Contract(*graph).run() : graph;
}

}  // namespace mind::passes
